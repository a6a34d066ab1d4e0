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

struct fl_task_input fl_turn_model(const struct fl_turn *turn)
{
	return (struct fl_task_input){ turn->model, turn->site,
				       fl_if_nan(fl_report_weight(turn->report), 1),
				       .base = turn->base, .staleness = turn->staleness };
}
