#include "flow/coordinator/signing/receipts.h"

#include <stdlib.h>

#include "audit/history.h"
#include "base/memory.h"
#include "state/clients.h"

/* What is recorded is our own receipt for the result, with the site's salt, budget and signature.
 * So the signature holds only if the site signed just that, and it can put nothing else in the
 * state. */
static enum fl_code put_expected_receipt(struct fl_buffer *line, struct fl_site_receipt ours,
					 const struct fl_statement *theirs, struct fl_error *err)
{
	const char *signature = fl_record_get(&theirs->record, "signature");
	struct fl_digest unused;

	ours.salt = fl_statement_get(theirs, "salt");
	ours.update = ours.update ? ours.update : fl_statement_get(theirs, "update");
	ours.epsilon = fl_stored_real(fl_statement_get(theirs, "epsilon"));
	ours.delta = fl_stored_real(fl_statement_get(theirs, "delta"));
	if (!fl_parse_digest(ours.salt, &unused) || !fl_parse_digest(ours.update, &unused))
		return fl_fail(err, FL_EDATA, "its salt= or update= is not a SHA-256");
	fl_site_receipt_put(line, &ours);
	fl_put(line, "certificate", fl_statement_get(theirs, "certificate"));
	fl_put(line, "signature", signature);
	return FL_OK;
}

static enum fl_code compare(const struct fl_statement *ours, const struct fl_statement *theirs,
			    struct fl_error *err)
{
	for (size_t i = 0; i < ours->record.count; i++) {
		const struct fl_field *field = &ours->record.fields[i];

		if (!fl_text_is(fl_record_get(&theirs->record, field->key), field->value))
			return fl_fail(err, FL_EDATA, "its %s= is not that of the result",
				       field->key);
	}
	return fl_text_is(ours->sha256, theirs->sha256) ?
		       FL_OK :
		       fl_fail(err, FL_EDATA, "it has fields that no receipt has");
}

static enum fl_code check_signed(struct fl_buffer *line, struct fl_signed_history *history,
				 const struct fl_site_receipt *expected, const char *sent,
				 struct fl_error *err)
{
	struct fl_statement ours = { 0 }, theirs;
	const struct fl_signer *signer;
	enum fl_code code = fl_statement_parse(&theirs, sent, &fl_receipt_format, err);

	if (code == FL_OK)
		code = fl_statement_verify_now(&theirs, &history->signers, &history->kit,
					       FL_ROLE_SITE, &signer, err);
	if (code == FL_OK && !fl_text_is(signer->holder.name, expected->site))
		code = fl_fail(err, FL_EDATA, "it is signed by %s", signer->holder.name);
	if (code == FL_OK)
		code = put_expected_receipt(line, *expected, &theirs, err);
	if (code == FL_OK)
		code = fl_statement_parse(&ours, line->data, &fl_receipt_format, err);
	if (code == FL_OK)
		code = compare(&ours, &theirs, err);
	fl_statement_free(&ours);
	fl_statement_free(&theirs);
	return code == FL_OK ? FL_OK : fl_fail_at(err, "its receipt");
}

enum fl_code fl_receipt_accept(struct fl_run *run, const struct fl_task *task,
			       const struct fl_result *result, struct fl_turn *turn,
			       struct fl_error *err)
{
	struct fl_signed_history *history = &run->history;
	struct fl_model_digest base, update;
	char salt[FL_DIGEST_TEXT_SIZE];
	struct fl_buffer line = { 0 };
	enum fl_code code = FL_OK;

	if (!run->plan->signs || task->action != FL_TRAIN)
		return FL_OK;

	/* A swarm's updates go from site to site, and are fetched only to be kept. */
	const bool has_update =
		task->audience != FL_FOR_AGGREGATORS || fl_store_has(&run->store, &turn->model);
	const struct fl_site_receipt ours = { task->run,
					      task->token,
					      task->name.round,
					      task->site,
					      fl_turn_model(turn).weight,
					      base.sha256,
					      has_update ? update.sha256 : NULL,
					      history->entry.sha256,
					      fl_print_salt(salt) };

	FL_TRY(fl_digest_stored(&history->digests, &run->store, &task->inputs[0].model, &base,
				err));
	if (has_update)
		FL_TRY(fl_digest_stored(&history->digests, &run->store, &turn->model, &update,
					err));
	if (!fl_plan_is_remote(run->plan))
		fl_site_receipt_put(&line, &ours);
	else if (!result->receipt)
		code = fl_fail(err, FL_EDATA, "it sent no receipt");
	else
		code = check_signed(&line, history, &ours, result->receipt, err);
	free(turn->receipt);
	turn->receipt = line.data;
	return code;
}

static void put_receipt(struct fl_buffer *lines, const struct fl_run *run,
			const struct fl_turn *turn)
{
	const struct fl_signers *signers = &run->history.signers;

	for (const struct fl_signer *signer = signers->items;
	     signer && signer < signers->items + signers->count; signer++)
		if (fl_text_is(signer->holder.name, turn->site))
			fl_put_certificate_note(lines, &run->state->tables, signer);
	fl_put_history_note(lines, FL_RECEIPT_NOTE, run->plan->name);
	fl_buffer_printf(lines, " %s\n", turn->receipt);
}

enum fl_code fl_receipts_record(struct fl_run *run, struct fl_error *err)
{
	struct fl_buffer lines = { 0 };

	/* A client that was erased meanwhile must leave no new trace. */
	for (const struct fl_turn *turn = run->view.turns; turn < run->view.turns + run->view.count;
	     turn++)
		if (turn->receipt && turn->is_unrecorded && turn->outcome == FL_REPORT_OK &&
		    fl_client_find_any(&run->state->tables, turn->site) != FL_NO_CLIENT)
			put_receipt(&lines, run, turn);

	const enum fl_code code =
		lines.size ? fl_state_add(run->state, lines.data, lines.size, err) : FL_OK;

	fl_buffer_free(&lines);
	return code;
}

struct listed {
	const struct fl_turn *turn;
	char sha256[FL_DIGEST_TEXT_SIZE];
};

struct search {
	const struct fl_run *run;
	struct fl_buffer start; /* What the lines of the run's receipts begin with. */
	struct listed *items; /* The ok turns, in the order of their ids. */
	size_t count;
};

static int compare_site(const void *site, const void *item)
{
	return fl_natural_compare(site, ((const struct listed *)item)->turn->site);
}

/* A turn that was taken again has several receipts, and its last goes with its last report. */
static enum fl_code search_line(void *context, const struct fl_log_line *line, struct fl_error *err)
{
	const struct search *search = context;
	struct fl_statement receipt;
	struct fl_error unused;

	if (!fl_text_starts(line->text, search->start.data))
		return FL_OK;
	if (fl_statement_parse(&receipt, line->text, &fl_receipt_format, &unused) == FL_OK &&
	    fl_statement_has(&receipt, "seen", search->run->history.entry.sha256)) {
		struct listed *item = bsearch(fl_statement_get(&receipt, "id"), search->items,
					      search->count, sizeof(*item), compare_site);

		if (item)
			memcpy(item->sha256, receipt.sha256, sizeof(item->sha256));
	}
	fl_statement_free(&receipt);
	return FL_OK;
}

static int compare_places(const void *a, const void *b)
{
	const struct fl_turn *x = ((const struct listed *)a)->turn,
			     *y = ((const struct listed *)b)->turn;

	return x->place != y->place ? (x->place > y->place) - (x->place < y->place) :
				      (x > y) - (x < y);
}

/* A client that was erased after the round closed has no receipt, and gets a random digest. */
static enum fl_code list_found(struct fl_run *run, struct search *search, struct fl_buffer *list,
			       struct fl_error *err)
{
	struct fl_state *state = run->state;
	const struct fl_round_row *row = fl_round_find(&state->tables, run->state_round);

	FL_TRY(fl_log_scan(&state->log, row ? row->from : state->log.end, state->log.end.offset,
			   search_line, search, err));
	qsort(search->items, search->count, sizeof(*search->items), compare_places);
	for (struct listed *item = search->items; item < search->items + search->count; item++) {
		if (!*item->sha256)
			fl_put_erased_receipt(&run->round_lines, run->plan->name,
					      fl_print_salt(item->sha256));
		fl_buffer_printf(list, "%s,", item->sha256);
	}
	return FL_OK;
}

enum fl_code fl_receipts_list(struct fl_run *run, struct fl_buffer *list, struct fl_error *err)
{
	const struct fl_run_view *view = &run->view;

	FL_TRY(fl_state_begin(run->state, FL_STATE_READ, err));

	struct search search = { run, .items = fl_alloc(view->count, sizeof(*search.items)) };

	fl_put_history_note(&search.start, FL_RECEIPT_NOTE, run->plan->name);
	for (size_t i = 0; i < view->count; i++)
		if (view->turns[i].outcome == FL_REPORT_OK)
			search.items[search.count++].turn = &view->turns[i];

	const enum fl_code code = list_found(run, &search, list, err);

	fl_buffer_free(&search.start);
	free(search.items);
	return fl_state_end(run->state, code, err);
}
