#include "flow/task/report.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/maths.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "record/columns.h"
#include "record/samples.h"
#include "select/feedback.h"
#include "select/metrics.h"
#include "state/entry.h"

#define REPORT_KEYS_MAX 200 /* Leaves room for the coordinator's. */

static bool is_reserved(const char *key)
{
	static const char *const reserved[] = {
		"id",	"round", "status", "model",	"xxh3",	       "of",	     "term",
		"turn", "name",	 "site",   "side_xxh3", "kept_before", "kept_after", "packed_update"
	};

	for (size_t i = 0; i < FL_COUNT(reserved); i++)
		if (fl_text_is(key, reserved[i]))
			return true;
	return *key == '@';
}

/* Of several keys for the count of samples, the one with the highest fl_samples_rank counts. */
static enum fl_code take_fields(struct fl_record *kept, const struct fl_record *record,
				struct fl_error *err)
{
	const char *reason = fl_record_get(record, "reason");
	size_t best_rank = 0;

	for (const struct fl_field *field = record->fields; field < record->fields + record->count;
	     field++) {
		const struct fl_key *known = fl_key_find(fl_report_keys, field->key);
		const char *key = known ? known->name : field->key;
		const size_t rank = fl_samples_rank(field->key);
		uint64_t count;

		if (fl_text_is(key, "status") && strcasecmp(field->value, "ok") != 0)
			return fl_fail(err, FL_EDATA, "the report says status=%.40s%s%s",
				       field->value, reason ? ": " : "", reason ? reason : "");
		if (!*field->value || is_reserved(key))
			continue;
		if (rank > best_rank && (known || fl_parse_count(field->value, &count))) {
			best_rank = rank;
			fl_record_set(kept, "samples", field->value);
		}
		if (!rank || !known)
			fl_record_set(kept, key, field->value);
	}
	fl_report_drop_empty_metric(kept);
	return FL_OK;
}

/* Check the figures as fl-feedback will, so that a bad one fails its task and not the run. */
static enum fl_code check_figures(struct fl_record *kept, struct fl_error *err)
{
	struct fl_reports trial = { 0 };

	fl_record_set(kept, "id", "-");

	const enum fl_code code = fl_reports_add(&trial, kept, "the report", err);

	fl_record_remove(kept, "id");
	fl_reports_free(&trial);
	return code;
}

static enum fl_code put_within(struct fl_buffer *fields, const char *report, size_t bytes,
			       size_t keys, struct fl_error *err)
{
	struct fl_record record, kept = { 0 };

	if (strlen(report) > bytes)
		return fl_fail(err, FL_EDATA, "the report is over %zu bytes long", bytes);
	if (!fl_utf8_valid(report, strlen(report)))
		return fl_fail(err, FL_EDATA, "the report is not UTF-8");

	char *text = fl_strdup(report);
	enum fl_code code = fl_record_parse(&record, text, keys, err);

	if (code != FL_OK)
		fl_error_prefix(err, "the report");
	else if ((code = take_fields(&kept, &record, err)) == FL_OK &&
		 (code = check_figures(&kept, err)) == FL_OK)
		fl_put_record(fields, &kept);
	free(text);
	return code;
}

enum fl_code fl_report_put(struct fl_buffer *fields, const char *report, struct fl_error *err)
{
	return put_within(fields, report, FL_REPORT_MAX, REPORT_KEYS_MAX, err);
}

/* The limits are wider, since a duration and samples may have been added, and each byte may have
 * become an escape of six. */
enum fl_code fl_report_put_received(struct fl_buffer *fields, const char *report,
				    struct fl_error *err)
{
	return put_within(fields, report, (size_t)7 * FL_REPORT_MAX, REPORT_KEYS_MAX + 2, err);
}

double fl_report_figure(const char *fields, const char *key)
{
	char *text = fl_strdup(fields ? fields : "");
	struct fl_record record;
	struct fl_error unused;
	const double figure = fl_record_parse(&record, text, FL_FIELDS_MAX, &unused) == FL_OK ?
				      fl_record_real(&record, key) :
				      NAN;

	free(text);
	return figure;
}

double fl_report_weight(const char *fields)
{
	return fl_if_nan(fl_report_figure(fields, "weight"), fl_report_figure(fields, "samples"));
}

double fl_report_work(const char *fields)
{
	struct fl_buffer copy = { 0 };
	struct fl_record record;

	fl_report_split(&record, &copy, fields);

	const double work = fl_record_get(&record, "work") ? fl_record_real(&record, "work") : 1;

	fl_buffer_free(&copy);
	return work > 0 && work <= 1 ? work : NAN;
}
