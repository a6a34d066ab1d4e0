#include "flow/coordinator/signing/entries.h"

#include <math.h>
#include <stdlib.h>

#include "audit/history.h"
#include "base/checksum.h"
#include "base/clock.h"
#include "base/memory.h"
#include "flow/coordinator/checkpoint.h"
#include "flow/coordinator/privacy/budget.h"
#include "flow/coordinator/signing/receipts.h"
#include "flow/workflow/workflow.h"
#include "keys/certificate.h"
#include "keys/seal.h"
#include "state/entry.h"
#include "state/notes.h"

enum fl_code fl_entries_load_kit(struct fl_run *run, struct fl_error *err)
{
	struct fl_signed_history *history = &run->history;

	if (!run->plan->signs)
		return FL_OK;
	FL_TRY(fl_kit_load(&history->kit, run->plan->kit, err));
	history->signers.authority = history->kit.authority;

	char *card = fl_card_of(history->kit.certificate);
	const enum fl_code code = fl_signers_add(&history->signers, card, err);

	free(card);
	FL_TRY(code);
	if (history->signers.items[0].holder.role != FL_ROLE_ADMIN)
		return fl_fail(err, FL_EDENIED, "%s: --sign needs an admin's kit", run->plan->kit);
	return fl_kit_verify(&history->kit, history->kit.certificate, err) == FL_OK ?
		       FL_OK :
		       fl_fail_at(err, "%s", run->plan->kit);
}

void fl_entries_close(struct fl_run *run)
{
	fl_kit_free(&run->history.kit);
	fl_signers_free(&run->history.signers);
	fl_statement_free(&run->history.entry);
	free(run->context.entry);
}

/* Make the entry in `line` the newest, which the sites get. This takes over the line. */
static enum fl_code set_newest(struct fl_run *run, char *line, struct fl_error *err)
{
	free(run->context.entry);
	run->context.entry = line;
	fl_statement_free(&run->history.entry);
	return fl_statement_parse(&run->history.entry, line, &fl_entry_format, err);
}

/* The time never falls, even if the clock is set back, since an audit goes by it. */
static enum fl_code put_common(struct fl_buffer *line, struct fl_run *run, struct fl_error *err)
{
	struct fl_signed_history *history = &run->history;
	const struct fl_run_record *record = &run->record;
	const double before = fl_stored_real(fl_statement_get(&history->entry, "time"));
	struct fl_model_digest result;

	FL_TRY(fl_digest_stored(&history->digests, &run->store, &record->model.label, &result,
				err));
	fl_put_format(line, &fl_entry_format);
	fl_put(line, "run", run->plan->name);
	fl_put_checksum(line, "token", record->token);
	fl_put_u64(line, "round", record->done);
	fl_put_real(line, "time", fmax(fl_wall_clock(), before));
	fl_put(line, "rule", run->recipe.data);
	fl_put(line, "result", result.sha256);
	return FL_OK;
}

/* The state gets the certificate once, and the list of receipts, which the sites do not need. */
static enum fl_code sign(struct fl_run *run, struct fl_buffer *line, const char *receipts,
			 struct fl_error *err)
{
	struct fl_signed_history *history = &run->history;
	struct fl_buffer *notes = &run->round_lines;

	if (fl_certificate_expired(history->kit.certificate))
		return fl_kit_verify(&history->kit, history->kit.certificate, err);
	FL_TRY(fl_statement_sign(line, &fl_entry_format, &history->kit, err));
	FL_TRY(set_newest(run, fl_strdup(line->data), err));
	fl_record_remove(&history->entry.record, "card");
	fl_put_certificate_note(notes, &run->state->tables, &history->signers.items[0]);
	fl_put_history_note(notes, FL_ENTRY_NOTE, run->plan->name);
	fl_put_record(notes, &history->entry.record);
	fl_put_given(notes, "receipts", receipts);
	fl_put_end(notes);
	return FL_OK;
}

static enum fl_code store_plan(struct fl_run *run, struct fl_error *err)
{
	const struct fl_plan *plan = run->plan;
	struct fl_buffer line = { 0 };
	enum fl_code code = put_common(&line, run, err);

	fl_put(&line, "workflow", plan->workflow->name);
	fl_put(&line, "venue", fl_venue_names[plan->venue]);
	fl_put(&line, "extension", fl_label_extension(&run->record.model.label));
	fl_put_given(&line, "secure", plan->is_secure ? "yes" : NULL);
	fl_put_given(&line, "reduce", plan->hooks[FL_HOOK_REDUCE] ? "hook" : NULL);
	if (plan->budget.ledger) {
		fl_put_real(&line, "budget", plan->budget.epsilon);
		fl_put_real(&line, "delta", plan->budget.delta);
	}
	if (code == FL_OK)
		code = sign(run, &line, NULL, err);
	fl_buffer_free(&line);
	return code == FL_OK ? fl_run_save(run, err) : code;
}

/* The entry as the sites get it: with its certificate, and without its list. */
static char *line_for_sites(struct fl_tables *tables, struct fl_record *note)
{
	struct fl_buffer line = { 0 };

	fl_record_remove(note, "name");
	fl_record_remove(note, "receipts");
	fl_put_record(&line, note);
	fl_put_given(&line, "card", fl_history_card(tables, fl_record_get(note, "certificate")));
	return line.data;
}

enum fl_code fl_entries_open(struct fl_run *run, struct fl_error *err)
{
	struct fl_tables *tables = &run->state->tables;
	char token[FL_CHECKSUM_SIZE];
	struct fl_record note;

	if (!run->plan->signs || run->context.entry)
		return FL_OK;
	fl_entry_load(tables, fl_note_about(tables, FL_ENTRY_NOTE, run->plan->name), &note);
	if (fl_text_is(fl_record_get(&note, "token"),
		       fl_print_checksum(token, run->record.token)) &&
	    fl_record_real(&note, "round") == run->record.done &&
	    fl_record_get(&note, "certificate"))
		return set_newest(run, line_for_sites(tables, &note), err);
	if (!run->record.done)
		return store_plan(run, err);
	return fl_fail(err, FL_EDATA, "%s: the history of run %s lacks the entry of round %u",
		       run->state->log.path, run->plan->name, run->record.done);
}

static enum fl_code put_moments(struct fl_buffer *line, const struct fl_run *run,
				struct fl_error *err)
{
	char *path = fl_moments_path(&run->store, run->record.done);
	char sha256[FL_DIGEST_TEXT_SIZE];
	const enum fl_code code = fl_print_sha256_path(sha256, path, err);

	if (code == FL_OK)
		fl_put(line, "moments", sha256);
	free(path);
	return code;
}

static enum fl_code add(struct fl_run *run, struct fl_buffer *line, struct fl_buffer *receipts,
			struct fl_error *err)
{
	const struct fl_statement *previous = &run->history.entry;
	char sha256[FL_DIGEST_TEXT_SIZE];

	FL_TRY(fl_receipts_list(run, receipts, err));
	FL_TRY(put_common(line, run, err));
	fl_put(line, "base", fl_statement_get(previous, "result"));
	fl_put(line, "previous", previous->sha256);
	fl_put(line, "list", fl_print_sha256(sha256, receipts->data, receipts->size));
	fl_put_given(line, "params", run->plan->params.data);
	fl_put_given(line, "kept", run->plan->keeps_updates ? "yes" : NULL);
	if (fl_plan_saves(run->plan, run->record.done))
		fl_put(line, "saved", "yes");
	if (run->plan->recipe.optimizer)
		FL_TRY(put_moments(line, run, err));
	if (run->ledger) {
		const struct fl_charge charge = fl_run_release(run).charge;

		fl_put_checksum(line, "ledger", run->record.ledger);
		fl_put_real(line, "sample_rate", charge.sample_rate);
		fl_put_real(line, "noise", charge.noise);
		fl_put_real(line, "epsilon", fl_ledger_spent(run->ledger));
	}
	return sign(run, line, receipts->data, err);
}

enum fl_code fl_entries_add(struct fl_run *run, struct fl_error *err)
{
	struct fl_buffer line = { 0 }, receipts = { 0 };
	const enum fl_code code = run->plan->signs ? add(run, &line, &receipts, err) : FL_OK;

	fl_buffer_free(&line);
	fl_buffer_free(&receipts);
	return code;
}
