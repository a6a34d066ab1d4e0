/* A cohort as long records, for those who hand out its work. */
#pragma once
#include "select/select.h"

/* For fl_listing_check, with the tables: refuse a key that no long record could have. */
enum fl_code fl_cohort_check_field(void *tables, const char *key, struct fl_error *err) FL_MUST_USE;

/* Append a line for each chosen client: round, id, its keys, share, duration and online_at_end.
 * With `hosts`, also the host from 0 that keeps their total durations most nearly equal.
 * Durations are the expected ones, so that reports change nothing in a repeated call. */
enum fl_code fl_cohort_put_lines(struct fl_buffer *lines, struct fl_tables *tables,
				 const struct fl_select_options *options,
				 const struct fl_round *round, uint32_t hosts,
				 struct fl_error *err) FL_MUST_USE;
