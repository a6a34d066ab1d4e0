/* A state or a server in Prometheus's text format. Facts are first gathered as records that start
 * with `kind`, like those that a server gives, and a table then turns their fields into gauges. */
#pragma once
#include "rounds/query.h"
#include "state/state.h"

/* Append the records of a state that has been read whole. */
enum fl_code fl_prometheus_gather(struct fl_buffer *lines, struct fl_state *state, double time,
				  const struct fl_status_query *query,
				  struct fl_error *err) FL_MUST_USE;
/* Append the gauges of such records, or of a server's if its address is given. */
void fl_prometheus_put(struct fl_buffer *text, const char *lines, const char *server);
