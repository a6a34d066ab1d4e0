/* Finding a trainer's report among the lines that it prints. The last record counts, and another
 * line that gives a different weight puts it in doubt. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

struct fl_weighted_line {
	struct fl_buffer text; /* Its data are NULL if there is no such line. */
	double weight; /* NaN if it gives none. */
};

/* Start with zeros. */
struct fl_report_lines {
	struct fl_weighted_line last; /* The last record. */
	uint64_t keys; /* A checksum of its keys. */
	struct fl_weighted_line earlier; /* The last record with a weight and with other keys. */
	struct fl_weighted_line stray; /* A later line that names a weight which does not count. */
};

void fl_report_lines_add(struct fl_report_lines *lines, const char *line);
/* Forget all lines, and take `report` for the last record, even if it is malformed or empty. */
void fl_report_lines_set(struct fl_report_lines *lines, const char *report);
/* A line that disagrees with the weight of the last record, or NULL. */
const char *fl_report_lines_doubt(const struct fl_report_lines *lines);
void fl_report_lines_free(struct fl_report_lines *lines);

/* The last number that `line` gives as a weight or a count of samples in any syntax, such as
 * "samples: 300" or "50%samples=300". NaN if there is none. */
double fl_mentioned_weight(const char *line);
