/* The options of commands that use a state. */
#pragma once
#include <argp.h>

#include "select/eligible.h"
#include "state/state.h"

struct fl_state_options {
	const char *path; /* After parsing: -s, else FL_STATE, else ./fl.state. */
	bool is_named; /* -s was given. */
	bool no_sync;
	bool has_time;
	double time;
};

/* -s and --time. The input of each is a zeroed struct fl_state_options. */
extern const struct argp fl_state_argp;
extern const struct argp fl_time_argp;
/* --where. Its input is a zeroed struct fl_filter. */
extern const struct argp fl_where_argp;

struct fl_state *fl_cli_state(const struct fl_state_options *options);
/* --time, else now. */
double fl_cli_now(const struct fl_state_options *options);
/* The value of --round. */
uint32_t fl_cli_round(const char *text);
