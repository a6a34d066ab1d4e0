#include "flow/workflow/view.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/maths.h"
#include "base/memory.h"
#include "base/name_summary.h"
#include "base/random.h"
#include "flow/task/report.h"

void fl_run_view_set_sites(struct fl_run_view *view, const struct fl_names *sites)
{
	fl_run_view_free(view);
	view->turns = fl_alloc(sites->count + 1, sizeof(*view->turns));
	view->count = sites->count;
	for (size_t i = 0; i < sites->count; i++)
		view->turns[i].site = fl_strdup(sites->items[i]);
}

void fl_run_view_free(struct fl_run_view *view)
{
	for (size_t i = 0; view->turns && i <= view->count; i++) {
		fl_task_free(view->turns[i].task);
		free(view->turns[i].site);
		free(view->turns[i].report);
		free(view->turns[i].reason);
		free(view->turns[i].receipt);
	}
	free(view->turns);
	view->turns = NULL;
	view->count = 0;
}

size_t fl_run_view_count(const struct fl_run_view *view, enum fl_outcome outcome)
{
	size_t count = 0;

	for (size_t i = 0; i < view->count; i++)
		count += view->turns[i].outcome == outcome;
	return count;
}

bool fl_run_view_has_news(const struct fl_run_view *view)
{
	for (size_t i = 0; i < view->count; i++)
		if (view->turns[i].is_unrecorded)
			return true;
	return false;
}

size_t fl_run_view_quorum(const struct fl_run_view *view, const struct fl_plan *plan)
{
	const struct fl_transcript *transcript = view->transcript;
	size_t cohort = 0;

	if (transcript && transcript->lists > FL_SECURE_BOX)
		return fl_transcript_count(transcript, FL_SECURE_BOX);
	if (transcript)
		return FL_MAX(transcript->threshold, plan->close.quorum);
	for (size_t i = 0; i < view->count; i++)
		cohort += !view->turns[i].is_withdrawn;
	return fl_plan_quorum(plan, cohort);
}

void fl_run_view_put_sites(struct fl_buffer *text, const struct fl_run_view *view,
			   enum fl_outcome outcome)
{
	struct fl_name_summary summary = { text };

	for (size_t i = 0; i < view->count; i++)
		if (view->turns[i].outcome == outcome && !view->turns[i].is_withdrawn)
			fl_name_summary_add(&summary, view->turns[i].site);
	fl_name_summary_end(&summary);
}

void fl_run_view_put_shortfall(struct fl_buffer *text, const struct fl_run_view *view,
			       size_t quorum)
{
	fl_buffer_printf(text, "%zu ok of the %zu needed", fl_run_view_count(view, FL_REPORT_OK),
			 quorum);
	if (fl_run_view_count(view, FL_REPORT_FAILED)) {
		fl_buffer_add_text(text, "; failed: ");
		fl_run_view_put_sites(text, view, FL_REPORT_FAILED);
	}
}

uint64_t fl_run_view_draw(const struct fl_run_view *view, const char *site)
{
	return fl_checksum(site, strlen(site), fl_random_stream(view->seed, view->round).state);
}

void fl_turn_forget(struct fl_turn *turn)
{
	free(turn->report);
	free(turn->reason);
	free(turn->receipt);
	*turn = (struct fl_turn){ turn->site, .kept_round = turn->kept_round };
}

void fl_turn_fail(struct fl_turn *turn, const char *reason)
{
	free(turn->reason);
	turn->reason = fl_strdup(reason);
	turn->outcome = FL_REPORT_FAILED;
	turn->is_unrecorded = true;
}

enum fl_code fl_turn_accept(struct fl_turn *turn, const struct fl_result *result,
			    struct fl_error *err)
{
	struct fl_buffer report = { 0 };

	if (turn->task->seconds && isnan(fl_report_work(result->report)))
		return fl_fail(err, FL_EDATA, "the report: work must be above 0 and at most 1");
	FL_TRY(fl_report_put_received(&report, result->report ? result->report : "", err));
	free(turn->report);
	turn->report = report.data;
	turn->model = result->model;
	turn->has_kept = result->has_kept;
	return FL_OK;
}

struct fl_task_input fl_turn_model(const struct fl_turn *turn)
{
	return (struct fl_task_input){ turn->model, turn->site,
				       fl_if_nan(fl_report_weight(turn->report), 1),
				       .base = turn->base, .staleness = turn->staleness };
}
