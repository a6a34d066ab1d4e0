#include "select/close.h"

#include <stddef.h>
#include <stdlib.h>

#include "base/maths.h"
#include "base/memory.h"
#include "select/feedback.h"
#include "select/settings.h"
#include "select/shortlist.h"
#include "select/timing.h"

#define FIGURE(name) offsetof(struct fl_member, name)

void fl_mean_add(struct fl_mean *mean, double value, double samples)
{
	if (isnan(value))
		return;
	mean->sum += value;
	mean->count++;
	mean->weighted_sum += value * samples;
	mean->samples += samples;
}

double fl_mean_value(struct fl_mean mean)
{
	if (mean.samples > 0)
		return mean.weighted_sum / mean.samples;
	return mean.count ? mean.sum / mean.count : NAN;
}

/* The mean of a figure over the ok reports. `figure` is its offset in struct fl_member. */
static double mean_of(const struct fl_round *round, size_t figure, bool by_samples)
{
	struct fl_mean mean = { 0 };

	for (const struct fl_member *one = round->members; one < round->members + round->count;
	     one++)
		if (one->outcome == FL_REPORT_OK)
			fl_mean_add(&mean, *(const double *)((const char *)one + figure),
				    by_samples ? one->samples : NAN);
	return fl_mean_value(mean);
}

static void put_known(struct fl_buffer *line, const char *key, double value)
{
	if (!isnan(value))
		fl_put_real(line, key, value);
}

static void put_summary(struct fl_buffer *line, const struct fl_round *round)
{
	const struct fl_tally tally = fl_round_tally(round);
	double samples = NAN;

	for (size_t i = 0; i < round->count; i++)
		if (round->members[i].outcome == FL_REPORT_OK && !isnan(round->members[i].samples))
			samples = fl_if_nan(samples, 0) + round->members[i].samples;
	for (size_t i = 1; i <= FL_OUTCOME_COUNT; i++)
		fl_put_u64(line, fl_outcome_names[i % FL_OUTCOME_COUNT],
			   tally.outcomes[i % FL_OUTCOME_COUNT]);
	put_known(line, "samples", samples);
	put_known(line, "loss", mean_of(round, FIGURE(loss), true));
	put_known(line, "metric", mean_of(round, FIGURE(metric), true));
	put_known(line, "reward", mean_of(round, FIGURE(reward), false));
}

void fl_round_put_recounted(struct fl_buffer *line, struct fl_record *fields,
			    const struct fl_round *round)
{
	static const char *const keys[] = { "ok",      "failed", "late",   "missing",
					    "samples", "loss",	 "metric", "reward" };

	for (size_t i = 0; i < FL_COUNT(keys); i++)
		fl_record_remove(fields, keys[i]);
	fl_put_record(line, fields);
	put_summary(line, round);
}

void fl_round_put_results(struct fl_buffer *lines, const struct fl_round *round)
{
	const size_t count = fl_round_tally(round).outcomes[FL_REPORT_OK];

	for (size_t i = 0; i < round->count; i++)
		if (round->members[i].outcome == FL_REPORT_OK) {
			fl_put_report(lines, round->number, &round->members[i]);
			fl_put_u64(lines, "of", count);
			fl_put_end(lines);
		}
}

static enum fl_code fail_naming_absent(const struct fl_round *round, struct fl_error *err)
{
	static const enum fl_outcome absent[] = { FL_NO_REPORT, FL_REPORT_FAILED, FL_REPORT_LATE };
	const struct fl_tally tally = fl_round_tally(round);
	struct fl_buffer text = { 0 };

	fl_buffer_add_text(&text, err->message);
	for (size_t i = 0; i < FL_COUNT(absent); i++)
		if (tally.outcomes[absent[i]]) {
			fl_buffer_printf(&text, "; %s: ", fl_outcome_names[absent[i]]);
			fl_round_put_names(&text, round, absent[i]);
		}
	fl_error_set(err, FL_ELATER, "round %u: %s", round->number, text.data);
	fl_buffer_free(&text);
	return fl_failure(err);
}

static enum fl_code check_ready(const struct fl_round *round,
				const struct fl_close_options *options, double time,
				struct fl_error *err)
{
	const struct fl_tally tally = fl_round_tally(round);
	const double left = round->opened + options->deadline - time;
	const bool needs_cohort = !options->has_quorum && !options->fastest && tally.cohort;
	const size_t ok = needs_cohort ? tally.chosen_and_ok : tally.outcomes[FL_REPORT_OK];
	const size_t quorum = options->has_quorum ? options->quorum :
			      needs_cohort	  ? tally.cohort :
						    FL_MAX(options->fastest, 1);

	if (options->has_deadline && tally.outcomes[FL_NO_REPORT] && left > 0)
		fl_error_set(err, FL_ELATER, "%.0fs left until the deadline", ceil(left));
	else if (ok < quorum)
		fl_error_set(err, FL_ELATER, "%zu ok of the %zu needed", ok, quorum);
	else
		return FL_OK;
	return fail_naming_absent(round, err);
}

/* A report without a duration is taken to have needed what was expected of its client. */
static void expect_durations(struct fl_round *round, struct fl_tables *tables,
			     const struct fl_settings *settings)
{
	for (struct fl_member *one = round->members; one < round->members + round->count; one++) {
		if (one->outcome != FL_REPORT_OK || !isnan(one->duration))
			continue;

		const uint32_t client = fl_client_find_any(tables, one->id);

		if (client != FL_NO_CLIENT)
			one->duration = fl_client_expected_duration(tables, settings, client);
	}
}

/* Make all but the fastest late, and give the stragglers the mean reward of the rest. */
static void put_stragglers(struct fl_buffer *lines, struct fl_round *round, uint32_t fastest)
{
	struct fl_shortlist list =
		fl_shortlist_new(fastest ? FL_MIN(fastest, round->count) : round->count);
	bool *was_ok = fl_alloc(round->count, sizeof(bool));

	for (uint32_t i = 0; i < round->count; i++) {
		struct fl_member *one = &round->members[i];

		was_ok[i] = one->outcome == FL_REPORT_OK;
		if (was_ok[i]) {
			fl_shortlist_offer(
				&list,
				(struct fl_entrant){ fl_if_nan(one->duration, INFINITY), i, i });
			one->outcome = FL_REPORT_LATE;
		}
	}
	for (uint32_t i = 0; i < list.count; i++)
		round->members[list.entrants[i].client].outcome = FL_REPORT_OK;

	const double reward = mean_of(round, FIGURE(reward), false);

	for (size_t i = 0; i < round->count; i++) {
		const struct fl_member *one = &round->members[i];

		if (one->outcome == FL_REPORT_LATE &&
		    (was_ok[i] || (isnan(one->reward) && !isnan(reward))))
			fl_put_report_line(lines, round->number, one,
					   fl_if_nan(reward, one->reward),
					   was_ok[i] ? FL_REPORT_OK : FL_REPORT_LATE);
	}
	free(was_ok);
	free(list.entrants);
}

double fl_add_seconds(double a, double b)
{
	return floor((a + b) * 1e6 + 0.5) / 1e6;
}

/* The round's duration by its ok reports: their sum or their longest. NaN if none gives one. */
static double duration_of(const struct fl_round *round, bool is_serial)
{
	double total = NAN;

	for (const struct fl_member *one = round->members; one < round->members + round->count;
	     one++)
		if (one->outcome == FL_REPORT_OK && !isnan(one->duration))
			total = is_serial ? fl_add_seconds(fl_if_nan(total, 0), one->duration) :
					    fmax(total, one->duration);
	return total;
}

/* Without durations, a round lasts as long as it was open. */
static void put_close_line(struct fl_buffer *lines, const struct fl_round *round,
			   const struct fl_close_options *options, double time)
{
	fl_put(lines, "@", "close");
	fl_put_u64(lines, "round", round->number);
	fl_put_real(lines, "closed", time);
	put_summary(lines, round);
	fl_put_real(
		lines, "duration",
		fl_if_nan(options->is_asynchronous ? NAN : duration_of(round, options->is_serial),
			  floor(FL_MAX(time - round->opened, 0) * 1000 + 0.5) / 1000));
	if (options->more_fields)
		fl_buffer_printf(lines, " %s", options->more_fields);
	fl_put_end(lines);
}

enum fl_code fl_round_close(struct fl_state *state, uint32_t number,
			    const struct fl_close_options *options, double time,
			    struct fl_round *round, struct fl_error *err)
{
	struct fl_settings settings;
	struct fl_buffer lines = { 0 };

	FL_TRY(fl_round_load(round, state, number, err));
	if (round->is_closed && !options->amends)
		return FL_OK;
	if (isnan(round->opened))
		return fl_fail(err, FL_ELATER, "round %u: it has no cohort and no reports", number);
	FL_TRY(check_ready(round, options, time, err));
	FL_TRY(fl_settings_load(&settings, &state->tables, NULL, err));
	expect_durations(round, &state->tables, &settings);
	put_stragglers(&lines, round, options->fastest);
	put_close_line(&lines, round, options, time);
	round->is_closed = true;

	const enum fl_code code = fl_state_add(state, lines.data, lines.size, err);

	fl_buffer_free(&lines);
	return code;
}
