#include "flow/coordinator/turns.h"

#include <math.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "base/text.h"
#include "flow/coordinator/run_record.h"
#include "flow/task/boxes.h"
#include "flow/task/report.h"
#include "record/field.h"
#include "reduce/pack/pack.h"
#include "select/feedback.h"
#include "state/clients.h"
#include "state/history.h"

static void set_cohort(struct fl_run_view *view, const struct fl_round *round)
{
	struct fl_names cohort = { fl_alloc(round->count, sizeof(char *)) };

	for (size_t i = 0; i < round->count; i++)
		if (round->members[i].chosen)
			cohort.items[cohort.count++] = round->members[i].id;
	fl_run_view_set_sites(view, &cohort);
	free(cohort.items);
}

static void load_turn(struct fl_turn *turn, const struct fl_member *member,
		      const struct fl_run_view *view)
{
	char *text = fl_strdup(member->report ? member->report : "");
	struct fl_record record;
	struct fl_error unused;
	uint64_t checksum = 0, side = 0;
	const char *digits = fl_record_parse(&record, text, FL_FIELDS_MAX, &unused) == FL_OK ?
				     fl_record_get(&record, "xxh3") :
				     NULL;

	if (member->outcome == FL_REPORT_OK && digits && fl_parse_checksum(digits, &checksum)) {
		turn->outcome = FL_REPORT_OK;
		turn->report = fl_strdup(member->report);
		if (fl_record_get(&record, "side_xxh3"))
			fl_parse_checksum(fl_record_get(&record, "side_xxh3"), &side);
		turn->model = fl_label_of(checksum, side,
					  view->is_secure ? FL_BOX_EXTENSION :
					  fl_field_yes(&record, "packed_update") ?
							    FL_PACK_EXTENSION :
							    fl_label_extension(&view->base.model));
		turn->place = (uint32_t)fmin(fmax(fl_record_real(&record, "turn"), 0), 1e9);
		if (view->is_asynchronous && fl_record_get(&record, "base") &&
		    fl_label_parse(&turn->base, fl_record_get(&record, "base")))
			turn->staleness =
				FL_MIN(fl_stored_count(&record, "staleness"), view->round - 1);
	} else if (view->is_closed || fl_report_figure(member->report, "term") >= view->term) {
		turn->outcome = FL_REPORT_FAILED;
	}
	free(text);
}

void fl_turns_load(struct fl_run_view *view, const struct fl_round *round)
{
	set_cohort(view, round);
	view->is_closed = round->is_closed;
	for (size_t i = 0; i < view->count; i++)
		load_turn(&view->turns[i], fl_round_member(round, view->turns[i].site), view);
}

/* An ok report from the round in hand is being made again, so its state does not count. */
static uint32_t kept_round_of(const struct fl_member *member, uint32_t round)
{
	const double after = fl_report_figure(member->report, "kept_after");
	const double kept = member->outcome == FL_REPORT_OK && after < round ?
				    after :
				    fl_report_figure(member->report, "kept_before");

	return kept >= 1 && kept < round ? (uint32_t)kept : 0;
}

enum fl_code fl_turns_find_kept(struct fl_run_view *view, struct fl_state *state, const char *run,
				struct fl_error *err)
{
	struct fl_tables *tables = &state->tables;
	char *prefix = fl_format("%s/", run);
	struct fl_round round = { 0 };
	enum fl_code code = FL_OK;

	for (struct fl_turn *turn = view->turns; turn < view->turns + view->count && code == FL_OK;
	     turn++) {
		const uint32_t client = fl_client_find_any(tables, turn->site);
		const uint32_t last =
			client == FL_NO_CLIENT ? 0 : fl_history_of(tables, client)->last_reported;
		const struct fl_round_row *row = last ? fl_round_find(tables, last) : NULL;
		const char *key =
			row && !row->is_compacted ? fl_entry_get(tables, row->entry, "key") : NULL;
		const struct fl_member *member;

		if (!key || !fl_text_starts(key, prefix))
			continue;
		if (round.number != last) {
			fl_round_free(&round);
			code = fl_round_load(&round, state, last, err);
		}
		if (code == FL_OK && (member = fl_round_member(&round, turn->site)))
			turn->kept_round = kept_round_of(member, view->round);
	}
	fl_round_free(&round);
	free(prefix);
	return code;
}

static enum fl_code add_report(struct fl_reports *reports, const struct fl_run_view *view,
			       const struct fl_turn *turn, struct fl_error *err)
{
	struct fl_buffer line = { 0 };
	struct fl_record record;

	fl_put(&line, "id", turn->site);
	fl_put(&line, "status", fl_outcome_names[turn->outcome]);
	if (turn->outcome == FL_REPORT_OK) {
		fl_buffer_printf(&line, " %s", turn->report ? turn->report : "");
		fl_put_checksum(&line, "xxh3", fl_label_checksum(&turn->model));
		if (fl_label_side(&turn->model))
			fl_put_checksum(&line, "side_xxh3", fl_label_side(&turn->model));
		fl_put_given(&line, "packed_update", fl_label_is_pack(&turn->model) ? "yes" : NULL);
		if (turn->place)
			fl_put_u64(&line, "turn", turn->place);
		if (turn->has_kept)
			fl_put_u64(&line, "kept_after", view->round - turn->staleness);
	}
	if (turn->kept_round)
		fl_put_u64(&line, "kept_before", turn->kept_round);
	if (!view->is_asynchronous || !turn->is_silent) /* Without a term, it may be drawn again. */
		fl_put_u64(&line, "term", view->term);
	fl_put_given(&line, "reason", turn->reason);

	enum fl_code code = fl_record_parse(&record, line.data, FL_KEYS_MAX, err);

	if (code == FL_OK)
		code = fl_reports_add(reports, &record, turn->site, err);
	fl_buffer_free(&line);
	return code;
}

enum fl_code fl_turns_report(struct fl_run_view *view, struct fl_state *state, uint32_t number,
			     bool only_ok, double time, struct fl_error *err)
{
	struct fl_reports reports = { .round = number, .amends = true };
	enum fl_code code = FL_OK;

	for (struct fl_turn *turn = view->turns; turn < view->turns + view->count && code == FL_OK;
	     turn++) {
		if (!turn->is_unrecorded || (only_ok && turn->outcome != FL_REPORT_OK))
			continue;
		turn->is_unrecorded = false;
		/* A client that was erased meanwhile must leave no new trace. */
		if (fl_client_find_any(&state->tables, turn->site) != FL_NO_CLIENT)
			code = add_report(&reports, view, turn, err);
	}
	if (code == FL_OK)
		code = fl_feedback(state, &reports, time, err);
	fl_reports_free(&reports);
	return code;
}
