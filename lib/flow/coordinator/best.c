#include "flow/coordinator/best.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "flow/task/report.h"
#include "select/metrics.h"
#include "state/entry.h"

static const char *metric_of(const struct fl_plan *plan)
{
	return plan->metric ? plan->metric : "metric";
}

double fl_figure_as_shown(const char *fields, const char *key)
{
	struct fl_buffer copy = { 0 };
	struct fl_record record;

	fl_report_split(&record, &copy, fields);

	const double figure = fl_record_real(&record, key);

	fl_buffer_free(&copy);
	return figure;
}

/* A report's key may be named as fl-status shows it, with report_ before it. */
double fl_run_mean_metric(const struct fl_run *run, const struct fl_run_view *view)
{
	const char *key = metric_of(run->plan);
	struct fl_mean mean = { 0 };

	key += fl_text_starts(key, "report_") ? strlen("report_") : 0;
	for (const struct fl_turn *turn = view->turns; turn < view->turns + view->count; turn++)
		if (turn->outcome == FL_REPORT_OK)
			fl_mean_add(&mean, fl_figure_as_shown(turn->report, key),
				    fl_report_figure(turn->report, "samples"));
	return fl_mean_value(mean);
}

void fl_run_update_best(struct fl_run *run, double metric)
{
	struct fl_run_record *record = &run->record;
	const double gain =
		(metric - record->best_metric) * (run->plan->best == FL_BEST_MIN ? -1 : 1);

	if (!isfinite(metric) || (*record->best.label.text && gain <= 0))
		return;
	record->best = record->model;
	record->best_metric = metric;
	record->best_round = record->done;
}

/* A key that was named may be mistyped, so its absence is told at once, not after the run. */
void fl_run_judge(struct fl_run *run, double metric)
{
	const struct fl_plan *plan = run->plan;
	struct fl_run_record *record = &run->record;

	fl_run_update_best(run, metric);
	if (!*record->best.label.text && plan->metric && !run->has_missed_metric) {
		fl_warn(run->observer, "--metric: round %u has no number for %s", run->view.round,
			plan->metric);
		run->has_missed_metric = true;
	}
	if (plan->patience && !record->ended && *record->best.label.text &&
	    record->done - record->best_round >= plan->patience)
		record->ended = FL_ENDED_BY_PATIENCE;
}

/* A model is scored by the sites of the next round, and the last model by those of its own round.
 * Under a metric of --after, the sites that count are those that made the model. */
void fl_run_warn_of_best(struct fl_run *run)
{
	const struct fl_run_record *record = &run->record;
	struct fl_tables *tables = &run->state->tables;

	if (!*record->best.label.text) {
		fl_warn(run->observer, "--best: no %s had a %s%s, so there is no best model",
			fl_plan_has_global_metric(run->plan) ? "round" : "report",
			run->plan->metric ? "number for " : "", metric_of(run->plan));
		return;
	}

	const uint32_t number =
		FL_MIN(record->best_round + !fl_plan_has_global_metric(run->plan), record->done);
	const struct fl_round_row *best = fl_run_round_find(tables, run->plan->name, number);
	const double sites = fl_entry_real(tables, best ? best->entry : 0, "ok");
	char *prefix = fl_format("%s/", run->plan->name);
	uint32_t larger = 0;

	for (uint32_t i = 0; i < fl_round_count(tables); i++) {
		const uint64_t entry = fl_round_at(tables, i)->entry;
		const char *key = fl_entry_get(tables, entry, "key");

		larger += key && fl_text_starts(key, prefix) &&
			  fl_entry_real(tables, entry, "ok") > sites;
	}
	if (larger > 0 && 2 * larger >= record->done - 1)
		fl_warn(run->observer,
			"--best: round %u gave the best %s, but with %g site%s, fewer than most rounds had",
			number, metric_of(run->plan), sites, sites == 1 ? "" : "s");
	free(prefix);
}
