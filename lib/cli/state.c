#include "cli/state.h"

#include "base/clock.h"
#include "cli/cli.h"
#include "state/rounds.h"

enum {
	KEY_TIME = FL_FIRST_KEY,
	KEY_WHERE
};

static error_t parse_state(int key, char *arg, struct argp_state *state)
{
	struct fl_state_options *options = state->input;

	if (key == ARGP_KEY_INIT) {
		options->path = fl_cli_env("FL_STATE") ? fl_cli_env("FL_STATE") : "fl.state";
	} else if (key == 's') {
		if (!*arg || strcmp(arg, "-") == 0)
			fl_cli_usage("--state: a file's name is needed");
		options->path = arg;
		options->is_named = true;
	} else {
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

const struct argp fl_state_argp = {
	(const struct argp_option[]){
		{ "state", 's', "FILE", 0, "The state (default: FL_STATE, else ./fl.state)",
		  FL_HELP_GENERAL },
		{ 0 },
	},
	parse_state,
};

static error_t parse_time(int key, char *arg, struct argp_state *state)
{
	struct fl_state_options *options = state->input;

	if (key != KEY_TIME)
		return ARGP_ERR_UNKNOWN;
	options->time = fl_cli_time("--time", arg);
	options->has_time = true;
	return 0;
}

const struct argp fl_time_argp = {
	(const struct argp_option[]){
		{ "time", KEY_TIME, "T", 0,
		  "The clock of availability, leases and deadlines (default: now, in Unix seconds)",
		  FL_HELP_GENERAL },
		{ 0 },
	},
	parse_time,
};

static error_t parse_where(int key, char *arg, struct argp_state *state)
{
	struct fl_error error;

	if (key != KEY_WHERE)
		return ARGP_ERR_UNKNOWN;
	if (fl_filter_add(state->input, arg, &error) != FL_OK)
		fl_cli_usage("%s", error.message);
	return 0;
}

const struct argp fl_where_argp = {
	(const struct argp_option[]){
		{ "where", KEY_WHERE, "EXPR", 0,
		  "Only clients for which 'KEY OP VALUE' holds, with OP one of = != < <= > >= ~; repeatable",
		  FL_HELP_COHORT },
		{ 0 },
	},
	parse_where,
};

struct fl_state *fl_cli_state(const struct fl_state_options *options)
{
	return fl_state_new(options->path, options->no_sync ? FL_STATE_NO_SYNC : 0);
}

double fl_cli_now(const struct fl_state_options *options)
{
	return options->has_time ? options->time : fl_wall_clock();
}

uint32_t fl_cli_round(const char *text)
{
	return (uint32_t)fl_cli_count("--round", text, 1, FL_ROUND_MAX);
}
