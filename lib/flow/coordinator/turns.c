#include "flow/coordinator/turns.h"

#include <math.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "flow/task/report.h"
#include "select/feedback.h"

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
	uint64_t checksum = 0;
	const char *digits = fl_record_parse(&record, text, FL_FIELDS_MAX, &unused) == FL_OK ?
				     fl_record_get(&record, "xxh3") :
				     NULL;

	if (member->outcome == FL_REPORT_OK && digits && fl_parse_checksum(digits, &checksum)) {
		turn->outcome = FL_REPORT_OK;
		turn->report = fl_strdup(member->report);
		turn->model = fl_label_of(checksum, fl_label_extension(&view->base.model));
		turn->place = (uint32_t)fmin(fmax(fl_report_figure(turn->report, "turn"), 0), 1e9);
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

static enum fl_code add_report(struct fl_reports *reports, uint32_t term,
			       const struct fl_turn *turn, struct fl_error *err)
{
	struct fl_buffer line = { 0 };
	struct fl_record record;

	fl_put(&line, "id", turn->site);
	fl_put(&line, "status", fl_outcome_names[turn->outcome]);
	if (turn->outcome == FL_REPORT_OK) {
		fl_buffer_printf(&line, " %s", turn->report ? turn->report : "");
		fl_put_checksum(&line, "xxh3", fl_label_checksum(&turn->model));
		if (turn->place)
			fl_put_u64(&line, "turn", turn->place);
	}
	fl_put_u64(&line, "term", term);
	fl_put_given(&line, "reason", turn->reason);

	enum fl_code code = fl_record_parse(&record, line.data, FL_KEYS_MAX, err);

	if (code == FL_OK)
		code = fl_reports_add(reports, &record, turn->site, err);
	fl_buffer_free(&line);
	return code;
}

enum fl_code fl_turns_report(struct fl_run_view *view, struct fl_state *state, uint32_t number,
			     double time, struct fl_error *err)
{
	struct fl_reports reports = { .round = number };
	enum fl_code code = FL_OK;

	for (size_t i = 0; i < view->count && code == FL_OK; i++) {
		if (view->turns[i].is_unrecorded)
			code = add_report(&reports, view->term, &view->turns[i], err);
		view->turns[i].is_unrecorded = false;
	}
	if (code == FL_OK)
		code = fl_feedback(state, &reports, time, err);
	fl_reports_free(&reports);
	return code;
}
