/* The long records of `fl-select -l`, which describe each chosen client to whoever runs it. */
#pragma once
#include "select/select.h"

/* A callback for fl_listing_check: refuse a key that no long record could have. */
enum fl_code fl_cohort_check_field(void *tables, const char *key, struct fl_error *err) FL_MUST_USE;

/* Append a line for each chosen client: round, id, its keys, share, duration and online_at_end.
 * With `hosts`, also assign it a host, from 0, so as to balance the hosts' total durations.
 * Durations are the expected ones, so that a repeated call prints the same after reports. */
enum fl_code fl_cohort_put_lines(struct fl_buffer *lines, struct fl_tables *tables,
				 const struct fl_select_options *options,
				 const struct fl_round *round, uint32_t hosts,
				 struct fl_error *err) FL_MUST_USE;
