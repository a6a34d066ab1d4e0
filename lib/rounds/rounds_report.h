/* A round, or its reports, as records. Call fl_state_read_whole first. */
#pragma once
#include "rounds/query.h"
#include "rounds/round_list.h"
#include "state/state.h"

/* The keys that a round has of its own, and those that any report may have, separated by spaces. */
extern const char fl_round_keys[], fl_report_record_keys[];

typedef enum fl_code fl_round_printer(struct fl_buffer *lines, struct fl_state *state,
				      const struct fl_listed_round *round,
				      const struct fl_status_query *query, struct fl_error *err);

/* Append the round's line, and mark the query's keys that it has. */
fl_round_printer fl_round_put_line;
/* Append a line for each of its reports. A compacted round has none. */
fl_round_printer fl_round_put_reports;
/* Append the line of a run's round `number`, as --rounds --run has it, if there is such a round. */
enum fl_code fl_round_put_line_of_run(struct fl_buffer *lines, struct fl_state *state,
				      const char *run, uint32_t number,
				      struct fl_error *err) FL_MUST_USE;
/* Split the round's line into `record`, whose strings live in `text`. */
enum fl_code fl_round_describe(struct fl_record *record, struct fl_buffer *text,
			       struct fl_state *state, const struct fl_listed_round *round,
			       const struct fl_status_query *query,
			       struct fl_error *err) FL_MUST_USE;
/* Keep the fields for a dashboard: those that the query names, or else all measured numbers. */
void fl_round_keep_exported(struct fl_record *record, const struct fl_status_query *query);
/* The value of a round's field as a number. NaN for text, and always for `state` and `key`. */
double fl_round_field_number(const struct fl_field *field);
/* Whether the key is one of fl_round_keys. */
bool fl_is_round_key(const char *key);
