#include "select/metrics.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "record/columns.h"
#include "select/close.h"
#include "state/entry.h"

#define ADDED_KEYS 10 /* The summary's keys, `means` and `sums`. */

struct metrics {
	size_t count;
	char *keys[FL_KEYS_MAX];
	struct fl_mean means[FL_KEYS_MAX];
};

static bool is_among(const char *key, const char *const *keys)
{
	while (*keys && (**keys != *key || !fl_text_is(*keys, key)))
		keys++;
	return *keys;
}

/* Commands fold the keys that they read, but a trainer's are stored as it spelt them. */
void fl_report_split(struct fl_record *record, struct fl_buffer *copy, const char *report)
{
	struct fl_error unused;

	fl_buffer_resize(copy, 0);
	fl_buffer_add_text(copy, report ? report : "");
	if (fl_record_parse(record, copy->data, FL_KEYS_MAX, &unused) != FL_OK)
		record->count = 0;

	const size_t count = record->count;

	record->count = 0;
	for (size_t i = 0; i < count; i++) {
		const struct fl_field field = record->fields[i];
		const char *at = field.key;

		while ((*at >= 'a' && *at <= 'z') || (*at >= '0' && *at <= '9') || *at == '_')
			at++;
		if (*at)
			fl_key_fold((char *)field.key);
		if (!*at || fl_key_valid(field.key))
			fl_record_set(record, field.key, field.value);
	}
}

/* The key's mean, or NULL if there is no room for another. Reports mostly have their keys in one
 * order, so the search starts at *next, which is after the last key found. */
static struct fl_mean *mean_for(struct metrics *metrics, const char *key, size_t *next)
{
	for (size_t i = 0; i < metrics->count; i++, ++*next) {
		if (*next >= metrics->count)
			*next = 0;
		if (fl_text_is(metrics->keys[*next], key))
			return &metrics->means[(*next)++];
	}
	if (metrics->count == FL_KEYS_MAX || strlen(key) > FL_METRIC_KEY_MAX)
		return NULL;
	metrics->keys[metrics->count] = fl_strdup(key);
	metrics->means[metrics->count] = (struct fl_mean){ 0 };
	return &metrics->means[metrics->count++];
}

/* Add the report's numbers to the means. Names and checksums are no metrics even if they are all
 * digits, and nor are the numbers that a run adds to its reports. */
static void add_report(struct metrics *metrics, const struct fl_record *report, double samples)
{
	static const char *const no_metrics[] = { "samples",   "model",	 "xxh3",
						  "side_xxh3", "reason", NULL };
	static const char *const of_run[] = { "term", "turn", "kept_before", "kept_after", NULL };
	const bool is_of_run = fl_record_get(report, "term") && fl_record_get(report, "xxh3");
	size_t next = 0;

	for (size_t i = 0; i < report->count; i++) {
		const char *key = report->fields[i].key;

		if (is_among(key, no_metrics) || (is_of_run && is_among(key, of_run)))
			continue;

		const double value = fl_stored_real(report->fields[i].value);
		struct fl_mean *mean = isnan(value) ? NULL : mean_for(metrics, key, &next);

		if (mean)
			fl_mean_add(mean, value, samples);
	}
}

static void put_metrics(struct fl_buffer *line, const struct fl_round *round)
{
	struct fl_buffer copy = { 0 }, means = { 0 }, sums = { 0 };
	struct metrics metrics;
	struct fl_record report;

	metrics.count = 0;
	for (size_t i = 0; i < round->count; i++)
		if (round->members[i].outcome == FL_REPORT_OK) {
			fl_report_split(&report, &copy, round->members[i].report);
			add_report(&metrics, &report, round->members[i].samples);
		}
	for (size_t i = 0; i < metrics.count; i++) {
		const char *key = metrics.keys[i];

		if (!is_among(key, (const char *const[]){ "loss", "metric", "reward", NULL }))
			fl_put_real(&means, key, fl_mean_value(metrics.means[i]));
		fl_put_real(&sums, key, metrics.means[i].sum);
		free(metrics.keys[i]);
	}
	if (means.size)
		fl_put(line, "means", means.data);
	if (sums.size)
		fl_put(line, "sums", sums.data);
	fl_buffer_free(&copy);
	fl_buffer_free(&means);
	fl_buffer_free(&sums);
}

void fl_round_put_with_metrics(struct fl_buffer *line, struct fl_record *fields,
			       const struct fl_round *round)
{
	fl_round_put_recounted(line, fields, round);
	if (fields->count + ADDED_KEYS <= FL_KEYS_MAX)
		put_metrics(line, round);
}
