/* A stored trace is doubles: the period, the number of bounds, then start and end by turns. */
#include "state/trace.h"

#include <math.h>

#include "base/number.h"

static bool scan_bound(const char **text, double *bound)
{
	char digits[64] = "";
	size_t length;

	*text += strspn(*text, " ");
	length = strspn(*text, "0123456789.");
	if (length && ((*text)[length] | 0x20) == 'e' && (*text)[length + 1])
		length += 2 + strspn(*text + length + 2, "0123456789");
	if (length >= sizeof(digits))
		return false;
	memcpy(digits, *text, length);
	*text += length;
	*text += strspn(*text, " ");
	return fl_parse_real(digits, bound);
}

enum fl_code fl_trace_parse(const char *intervals, struct fl_buffer *bounds, struct fl_error *err)
{
	double previous_end = 0, pair[2];

	if (strcmp(intervals, "never") == 0)
		return FL_OK;
	for (const char *at = intervals;; at++) {
		const char *start = at;

		if (!scan_bound(&at, &pair[0]) || *at++ != '-' || !scan_bound(&at, &pair[1]) ||
		    (*at && *at != ',' && *at != ';'))
			return fl_fail(err, FL_EDATA,
				       "available: \"%.40s\" is not like 10-20,40-50", start);
		if (pair[0] < previous_end || pair[1] < pair[0])
			return fl_fail(err, FL_EDATA, "available: the times go backwards at %.*s",
				       (int)(at - start), start);
		if (bounds)
			fl_buffer_add(bounds, pair, sizeof(pair));
		previous_end = pair[1];
		if (!*at)
			return FL_OK;
	}
}

enum fl_code fl_trace_store(struct fl_tables *tables, const char *intervals, double period,
			    uint32_t *place, struct fl_error *err)
{
	struct fl_array *column = &tables->columns[FL_TRACES];
	struct fl_buffer *bounds = &tables->scratch;

	fl_buffer_resize(bounds, 0);
	FL_TRY(fl_trace_parse(intervals, bounds, err));
	if (column->size / sizeof(double) > UINT32_MAX)
		return fl_fail(err, FL_EDATA, "available: over 32 GiB of traces in one state");

	const size_t count = bounds->size / sizeof(double);
	const double head[] = { period, (double)count };

	*place = FL_ROW_COUNT(double, tables, FL_TRACES);
	memcpy(mempcpy(fl_array_extend(column, sizeof(head) + bounds->size), head, sizeof(head)),
	       fl_buffer_text(bounds), bounds->size);
	return FL_OK;
}

bool fl_trace_covers(struct fl_tables *tables, uint32_t place, double time)
{
	const double *head = FL_ROWS(double, tables, FL_TRACES, place, 2);
	const size_t count = (size_t)head[1];
	const double *bounds = FL_ROWS(double, tables, FL_TRACES, (size_t)place + 2, count);
	size_t low = 0, high = count / 2;

	if (head[0] > 0)
		time = fmod(time, head[0]);
	while (low < high) { /* Find the first interval that has not ended. */
		const size_t middle = (low + high) / 2;

		if (bounds[2 * middle + 1] < time)
			low = middle + 1;
		else
			high = middle;
	}
	return low < count / 2 && bounds[2 * low] <= time;
}
