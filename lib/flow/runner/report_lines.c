#include "flow/runner/report_lines.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "flow/task/report.h"
#include "record/samples.h"
#include "state/entry.h"

double fl_mentioned_weight(const char *line)
{
	static const char *const words[] = { "samples", "examples", "weight" };
	double weight = NAN;

	for (const char *sign = line; (sign = strpbrk(sign, "=:")); sign++) {
		const char *end = sign, *value = sign + 1 + strspn(sign + 1, " \"'");

		while (end > line && strchr(" \"'", end[-1]))
			end--;
		for (size_t i = 0; i < FL_COUNT(words) && isdigit((unsigned char)*value); i++) {
			const size_t length = strlen(words[i]);

			/* A key such as class_weight or fc.weight is no client's weight. */
			if ((size_t)(end - line) >= length &&
			    !strncasecmp(end - length, words[i], length) &&
			    (*words[i] != 'w' || end - length == line ||
			     !strchr("_.", *(end - length - 1))))
				weight = fl_strtod(value, NULL);
		}
	}
	return weight;
}

static void set_line(struct fl_weighted_line *line, const char *text, double weight)
{
	fl_buffer_resize(&line->text, 0);
	fl_buffer_add_text(&line->text, text);
	line->weight = weight;
}

/* False if the line is no record. Only the start of an overlong line decides that. */
static bool read_record(const char *line, uint64_t *keys, double *weight, size_t *rank)
{
	char *text = fl_strndup(line, strnlen(line, FL_REPORT_MAX + 1));
	struct fl_record record;
	struct fl_error unused;
	const bool is_record = fl_utf8_valid(text, strlen(text)) &&
			       fl_record_parse(&record, text, FL_KEYS_MAX, &unused) == FL_OK;

	for (size_t i = 0; is_record && i < record.count; i++) {
		const struct fl_field field = record.fields[i];
		const size_t its_rank =
			strcasecmp(field.key, "weight") ? fl_samples_rank(field.key) : SIZE_MAX;

		*keys += fl_hash_text(field.key);
		if (its_rank > *rank && *field.value) {
			*rank = its_rank;
			*weight = fl_stored_real(field.value);
		}
	}
	free(text);
	return is_record;
}

void fl_report_lines_add(struct fl_report_lines *lines, const char *line)
{
	uint64_t keys = 0;
	double weight = NAN;
	size_t rank = 0;

	if (strchr(line, '=') && read_record(line, &keys, &weight, &rank)) {
		if (keys != lines->keys && lines->last.text.data && !isnan(lines->last.weight))
			set_line(&lines->earlier, lines->last.text.data, lines->last.weight);
		set_line(&lines->last, line, weight);
		lines->keys = keys;
	}

	/* A weight from size= is only a guess, so it does not overrule another line's. */
	if (rank > fl_samples_rank("size"))
		fl_buffer_free(&lines->stray.text);
	else if (!isnan(weight = fl_mentioned_weight(line)))
		set_line(&lines->stray, line, weight);
	/* An overlong line may have its weight in the part that was cut off. */
	else if (strlen(line) > FL_REPORT_MAX && line[strcspn(line, "= ")] == '=')
		set_line(&lines->stray, line, NAN);
}

void fl_report_lines_set(struct fl_report_lines *lines, const char *report)
{
	fl_report_lines_free(lines);
	set_line(&lines->last, report, NAN);
	fl_report_lines_add(lines, report);
}

const char *fl_report_lines_doubt(const struct fl_report_lines *lines)
{
	const double weight = lines->last.text.data ? lines->last.weight : NAN;

	if (lines->stray.text.data && lines->stray.weight != weight)
		return lines->stray.text.data;
	return lines->earlier.text.data && lines->earlier.weight != weight ?
		       lines->earlier.text.data :
		       NULL;
}

void fl_report_lines_free(struct fl_report_lines *lines)
{
	fl_buffer_free(&lines->last.text);
	fl_buffer_free(&lines->earlier.text);
	fl_buffer_free(&lines->stray.text);
}
