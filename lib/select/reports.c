#include "select/reports.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "base/text.h"
#include "record/samples.h"
#include "select/values.h"
#include "state/entry.h"

enum {
	SAMPLES,
	REWARD,
	LOSS,
	METRIC,
	DURATION,
	WEIGHT,
	NUMBER_COUNT
};

const struct fl_key fl_report_keys[] = {
	[SAMPLES] = { "samples", FL_SAMPLES_ALIASES, true },
	[REWARD] = { "reward", NULL, true },
	[LOSS] = { "loss", NULL, true },
	[METRIC] = { "metric", NULL, true },
	[DURATION] = { "duration", NULL, true },
	[WEIGHT] = { "weight", NULL, true },
	{ "id", FL_ID_ALIASES, .is_required = true },
	{ "round", NULL, true },
	{ "status", .has_fixed_form = true },
	{ "model" },
	{ "xxh3", .has_fixed_form = true },
	{ 0 },
};

static const enum fl_value_kind kinds[NUMBER_COUNT] = {
	[SAMPLES] = FL_VALUE_COUNT, [REWARD] = FL_VALUE_REAL,	   [LOSS] = FL_VALUE_REAL,
	[METRIC] = FL_VALUE_REAL,   [DURATION] = FL_VALUE_SECONDS, [WEIGHT] = FL_VALUE_NOT_NEGATIVE,
};

static enum fl_code take_round(struct fl_report *report, const char *text, struct fl_error *err)
{
	uint64_t number;

	if (!fl_parse_count(text, &number) || number < 1 || number > FL_ROUND_MAX)
		return fl_fail(err, FL_EDATA, "round: \"%.40s\" is not a whole number from 1 to %d",
			       text, FL_ROUND_MAX);
	report->round = (uint32_t)number;
	return FL_OK;
}

static enum fl_code take_status(struct fl_report *report, const char *text, struct fl_error *err)
{
	for (enum fl_outcome outcome = FL_REPORT_OK; outcome < FL_OUTCOME_COUNT; outcome++)
		if (strcasecmp(text, fl_outcome_names[outcome]) == 0) {
			report->member.outcome = outcome;
			return FL_OK;
		}
	return fl_fail(err, FL_EDATA, "status: \"%.40s\" is not ok, failed or late", text);
}

static enum fl_code take_field(struct fl_report *report, struct fl_field field,
			       struct fl_buffer *own, double figures[NUMBER_COUNT],
			       struct fl_error *err)
{
	char room[FL_NUMBER_SIZE];
	uint64_t checksum;

	if (fl_text_is(field.key, "id") || fl_text_is(field.key, "of"))
		return FL_OK;
	if (fl_text_is(field.key, "round"))
		return take_round(report, field.value, err);
	if (fl_text_is(field.key, "status"))
		return take_status(report, field.value, err);
	if (fl_text_is(field.key, "xxh3") && !fl_parse_checksum(field.value, &checksum))
		return fl_fail(err, FL_EDATA, "xxh3: \"%.40s\" is not 16 hexadecimal digits",
			       field.value);
	for (size_t i = 0; i < NUMBER_COUNT; i++)
		if (fl_text_is(field.key, fl_report_keys[i].name)) {
			FL_TRY(fl_value_check(&field, kinds[i], room, err));
			figures[i] = fl_stored_real(field.value);
		}
	fl_put(own, field.key, field.value);
	return FL_OK;
}

enum fl_code fl_reports_add(struct fl_reports *reports, const struct fl_record *record,
			    const char *place, struct fl_error *err)
{
	struct fl_report report = { { .outcome = FL_REPORT_OK }, reports->round };
	double figures[NUMBER_COUNT] = { NAN, NAN, NAN, NAN, NAN, NAN };
	struct fl_buffer own = { 0 };
	const char *id;
	enum fl_code code = fl_record_check_id(record, &id, err);

	for (size_t i = 0; i < record->count && code == FL_OK; i++)
		code = take_field(&report, record->fields[i], &own, figures, err);
	if (code != FL_OK) {
		fl_buffer_free(&own);
		return fl_fail_at(err, "%s", place);
	}
	report.member.id = fl_strdup(id);
	report.member.report = own.data ? own.data : fl_strdup("");
	report.member.reward = figures[REWARD];
	report.member.samples = figures[SAMPLES];
	report.member.loss = figures[LOSS];
	report.place = fl_strdup(place);
	report.arrival = reports->count;
	reports->items =
		fl_grow(reports->items, &reports->capacity, reports->count + 1, sizeof(report));
	reports->items[reports->count++] = report;
	return FL_OK;
}

static bool is_nan(const char *value)
{
	return value && strcasecmp(value + (*value == '-'), "nan") == 0;
}

void fl_report_drop_empty_metric(struct fl_record *report)
{
	const char *samples = fl_record_get(report, "samples");
	uint64_t count;

	if (is_nan(fl_record_get(report, "metric")) ||
	    (samples && fl_parse_count(samples, &count) && !count))
		fl_record_remove(report, "metric");
}

/* A client that failed has no figures, and programs write NaN in their place. */
static void drop_missing_figures(struct fl_record *report)
{
	const char *status = fl_record_get(report, "status");

	if (!status || strcasecmp(status, "failed") != 0)
		return;
	for (const struct fl_key *key = fl_report_keys; key->name; key++) {
		if ((key->is_number || key->has_fixed_form) &&
		    is_nan(fl_record_get(report, key->name)))
			fl_record_remove(report, key->name);
	}
}

enum fl_code fl_reports_read(struct fl_reports *reports, const struct fl_input *input,
			     struct fl_error *err)
{
	const struct fl_observer *observer = input->observer;
	struct fl_reader *reader = fl_reader_new(input);
	struct fl_record *record;
	enum fl_code code;

	while ((code = fl_reader_next(reader, &record, err)) == FL_OK && record) {
		drop_missing_figures(record);

		const char *ignored = fl_samples_settle(record);

		if (ignored) {
			fl_warn(observer, "%s: " FL_NOT_THE_WEIGHT, fl_reader_place(reader),
				ignored);
			observer = NULL; /* The next rows are likely the same. */
		}
		fl_report_drop_empty_metric(record);
		if ((code = fl_reports_add(reports, record, fl_reader_place(reader), err)) != FL_OK)
			break;
		reports->items[reports->count - 1].file = fl_reader_file(reader);
	}
	fl_reader_free(reader);
	return code;
}

void fl_reports_free(struct fl_reports *reports)
{
	for (size_t i = 0; i < reports->count; i++) {
		free(reports->items[i].member.id);
		free(reports->items[i].member.report);
		free(reports->items[i].place);
	}
	free(reports->items);
	*reports = (struct fl_reports){ 0 };
}
