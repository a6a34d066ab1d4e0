/* Listing and counting clients. */
#pragma once
#include "record/writer.h"
#include "select/eligible.h"
#include "state/state.h"

struct fl_query {
	struct fl_filter filter;
	enum fl_client_status status; /* What a client must be: FL_WANTED or FL_ELIGIBLE. */
	double time;
};

/* Both functions begin and end their own transaction. */
enum fl_code fl_count_clients(struct fl_state *state, const struct fl_query *query, uint32_t *count,
			      struct fl_error *err) FL_MUST_USE;
/* Print the clients in the order of their ids. */
enum fl_code fl_list_clients(struct fl_state *state, const struct fl_query *query, FILE *stream,
			     const struct fl_listing *listing, struct fl_error *err) FL_MUST_USE;
