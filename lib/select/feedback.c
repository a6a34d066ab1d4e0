#include "select/feedback.h"

#include <stdlib.h>

#include "base/maths.h"
#include "base/text.h"
#include "select/settings.h"
#include "select/timing.h"

void fl_put_report_line(struct fl_buffer *lines, uint32_t round, const struct fl_member *member,
			double reward, enum fl_outcome was)
{
	fl_put(lines, "@", "report");
	fl_put_report(lines, round, member);
	if (!isnan(reward))
		fl_put_real(lines, "@reward", reward);
	if (was != FL_NO_REPORT)
		fl_put(lines, "@was", fl_outcome_names[was]);
	fl_put_end(lines);
}

static enum fl_code fail_unknown(const struct fl_report *report, struct fl_error *err)
{
	return fl_fail(err, FL_EDATA, "%s: unknown client %s", report->place, report->member.id);
}

static enum fl_code identify(struct fl_tables *tables, struct fl_report *report,
			     struct fl_error *err)
{
	report->client = fl_client_find_any(tables, report->member.id);
	if (report->client == FL_NO_CLIENT)
		return fail_unknown(report, err);
	if (!report->round)
		report->round = fl_history_of(tables, report->client)->last_chosen;
	if (!report->round)
		return fl_fail(err, FL_EDATA, "%s: no round chose %s; give round= or --round",
			       report->place, report->member.id);
	return FL_OK;
}

static int compare_reports(const void *a, const void *b)
{
	const struct fl_report *x = a, *y = b;

	if (x->round != y->round)
		return x->round < y->round ? -1 : 1;

	const int order = fl_natural_compare(x->member.id, y->member.id);

	return order ? order : (x->arrival > y->arrival) - (x->arrival < y->arrival);
}

/* The log lines being made from one round's reports. */
struct batch {
	struct fl_tables *tables;
	const struct fl_observer *observer;
	struct fl_timing timing;
	struct fl_round round;
	double late_reward; /* The closed round's mean reward, or NaN while it is open. */
	struct fl_buffer lines;
};

/* Compute a reward for a report that gives none. NaN leaves the client's reward unchanged. */
static double implied_reward(const struct batch *batch, const struct fl_report *report,
			     enum fl_outcome was)
{
	const struct fl_member *member = &report->member;
	const double samples =
		fl_if_nan(member->samples, fl_client_samples(batch->tables, report->client));

	if (!isnan(member->reward))
		return NAN;
	if (member->outcome == FL_REPORT_FAILED)
		return 0;

	const double trained = fl_samples_trained(batch->timing, samples);
	const double reward = fl_if_nan(fabs(member->loss) * trained, batch->late_reward);

	if (!isnan(reward) || member->outcome != FL_REPORT_OK)
		return reward;

	/* An ok report clears the 0 left by a failure, or a client that never gives a figure would
	 * keep it for ever. */
	const struct fl_history *history = fl_history_of(batch->tables, report->client);
	const bool replaces_last = history->last_reported == report->round;
	const double before = replaces_last ? history->earlier.reward : history->last.reward;

	return history->failed > (was == FL_REPORT_FAILED) && before == 0 ? trained : NAN;
}

static enum fl_code put_report(struct batch *batch, const struct fl_report *report,
			       struct fl_error *err)
{
	const struct fl_member *old = fl_round_member(&batch->round, report->member.id);
	const enum fl_outcome was = old ? old->outcome : FL_NO_REPORT;
	struct fl_member member = report->member;

	/* A client that was removed in mid-round may still report for that round. */
	if (!old && fl_client_flags(batch->tables, report->client) & FL_CLIENT_REMOVED)
		return fail_unknown(report, err);
	if (was != FL_NO_REPORT && batch->round.is_closed) {
		/* Closing may have made an ok report late, so its repeat gets no warning. */
		if (!fl_text_is(old->report, member.report) ||
		    (was != member.outcome &&
		     !(was == FL_REPORT_LATE && member.outcome == FL_REPORT_OK)))
			fl_warn(batch->observer,
				"%s: round %u is closed, and keeps another report from %s",
				report->place, report->round, member.id);
		return FL_OK;
	}
	if (old && was == member.outcome && fl_text_is(old->report, member.report))
		return FL_OK;
	if (batch->round.is_closed && member.outcome == FL_REPORT_OK)
		member.outcome = FL_REPORT_LATE;
	fl_put_report_line(&batch->lines, report->round, &member,
			   implied_reward(batch, report, was), was);
	return FL_OK;
}

/* Record the sorted reports of one round. Of several from one client, the last counts. */
static enum fl_code record_round(struct fl_state *state, const struct fl_reports *all,
				 const struct fl_report *reports, size_t count, double time,
				 struct fl_error *err)
{
	const struct fl_round_row *row = fl_round_find(&state->tables, reports->round);
	struct batch batch = { &state->tables, all->observer };
	struct fl_settings settings;
	enum fl_code code = FL_OK;

	FL_TRY(fl_settings_load(&settings, &state->tables, NULL, err));
	FL_TRY(fl_round_load(&batch.round, state, reports->round, err));
	batch.timing = fl_timing_of(&settings);
	batch.round.is_closed &= !all->amends;
	batch.late_reward =
		fl_entry_real(&state->tables, row && !all->amends ? row->entry : 0, "reward");
	if (!row) {
		fl_warn_of_far_round(&state->tables, reports->round, all->observer);
		fl_put(&batch.lines, "@", "round");
		fl_put_u64(&batch.lines, "round", reports->round);
		fl_put_real(&batch.lines, "opened", time);
		fl_put_end(&batch.lines);
	}
	for (size_t i = 0; i < count && code == FL_OK; i++)
		if (i + 1 == count || reports[i + 1].client != reports[i].client)
			code = put_report(&batch, &reports[i], err);
	if (code == FL_OK)
		code = fl_state_add(state, fl_buffer_text(&batch.lines), batch.lines.size, err);
	fl_round_free(&batch.round);
	fl_buffer_free(&batch.lines);
	return code;
}

/* A later file may correct a report, but a table with two for one round may have a row an epoch. */
static void warn_if_repeated(const struct fl_reports *sorted)
{
	for (size_t i = 1; i < sorted->count; i++) {
		const struct fl_report *a = &sorted->items[i - 1], *b = a + 1;

		if (b->file && a->file == b->file && a->round == b->round &&
		    a->client == b->client) {
			fl_warn(sorted->observer,
				"%s: the id %s is repeated in round %u, and only its last report counts",
				b->place, b->member.id, b->round);
			return;
		}
	}
}

enum fl_code fl_feedback(struct fl_state *state, struct fl_reports *reports, double time,
			 struct fl_error *err)
{
	struct fl_report *items = reports->items;

	if (!reports->count)
		return FL_OK;
	for (size_t i = 0; i < reports->count; i++)
		FL_TRY(identify(&state->tables, &items[i], err));
	/* Sort, so that the log depends on what was reported and not on who finished first. */
	qsort(items, reports->count, sizeof(*items), compare_reports);
	warn_if_repeated(reports);
	for (size_t first = 0, end = 0; first < reports->count; first = end) {
		while (end < reports->count && items[end].round == items[first].round)
			end++;
		FL_TRY(record_round(state, reports, items + first, end - first, time, err));
	}
	return FL_OK;
}

enum fl_code fl_reports_round(const struct fl_reports *reports, struct fl_state *state,
			      uint32_t *round, struct fl_error *err)
{
	if (reports->round || !reports->count) {
		*round = reports->round ? reports->round :
					  (uint32_t)fl_totals(&state->tables)->last_round;
		return *round ? FL_OK :
				fl_fail(err, FL_ELATER, "%s: no round to close", state->log.path);
	}

	const uint32_t last = reports->items[reports->count - 1].round;

	*round = reports->items[0].round;
	if (*round != last)
		return fl_fail(
			err, FL_EUSAGE,
			"--close: the reports are for rounds %u to %u; choose one with --round",
			*round, last);
	return FL_OK;
}
