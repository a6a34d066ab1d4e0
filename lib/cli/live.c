#include "cli/live.h"

#include <stdlib.h>

#include "base/output.h"
#include "cli/cli.h"

enum {
	KEY_LIVE = FL_FIRST_KEY,
	KEY_RANK,
	KEY_SIZE,
	KEY_GROUP,
	KEY_SEQ,
	KEY_FETCH,
	KEY_TIMEOUT
};

static const struct argp_option live_options[] = {
	{ .doc = "In a live group, whose --server may also be grpc://HOST:PORT or mpi:",
	  .group = FL_HELP_LIVE },
	{ "live", KEY_LIVE, NULL, 0, "Call the server of FL_SERVER, else " FL_DEFAULT_SERVER },
	{ "rank", KEY_RANK, "R", 0,
	  "This caller's place, from 0 (default: FL_RANK, or the launcher's)" },
	{ "size", KEY_SIZE, "N", 0, "The number of ranks (default: FL_SIZE, or the launcher's)" },
	{ "group", KEY_GROUP, "NAME", 0, "The job that the ranks belong to (default: FL_GROUP)" },
	{ "seq", KEY_SEQ, "N", 0, "Number the call, so that it is safe to repeat" },
	{ "fetch", KEY_FETCH, NULL, 0,
	  "Only ask for the result of --seq; exit 1 if there is none" },
	{ "timeout", KEY_TIMEOUT, "TIME", 0, "Exit 75 if nothing moves for TIME (default: 10m)" },
	{ 0 },
};

static void set_group(struct fl_call *call, const char *source, const char *name)
{
	struct fl_error err;

	if (fl_id_check(name, &err) != FL_OK)
		fl_cli_usage("%s: %s", source, err.message);
	memcpy(call->group, name, strlen(name) + 1);
}

static error_t parse_live(int key, char *arg, struct argp_state *state)
{
	struct fl_cli_live *options = state->input;
	struct fl_call *call = &options->live.call;

	for (const struct argp_option *option = live_options + 1; option->name; option++)
		if (option->key == key && !options->first_option)
			options->first_option = option->name;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->endpoint;
		call->rank = call->size = FL_UNSET;
		call->timeout = FL_CALL_TIMEOUT;
		return 0;
	case KEY_LIVE:
		options->is_live = true;
		return 0;
	case KEY_RANK:
		call->rank = (uint32_t)fl_cli_count("--rank", arg, 0, FL_GROUP_SIZE_MAX - 1);
		return 0;
	case KEY_SIZE:
		call->size = (uint32_t)fl_cli_count("--size", arg, 1, FL_GROUP_SIZE_MAX);
		return 0;
	case KEY_GROUP:
		set_group(call, "--group", arg);
		return 0;
	case KEY_SEQ:
		call->seq = fl_cli_count("--seq", arg, 0, UINT64_MAX);
		call->has_seq = true;
		return 0;
	case KEY_FETCH:
		call->fetch = true;
		return 0;
	case KEY_TIMEOUT:
		call->timeout = fl_cli_time("--timeout", arg);
		return 0;
	case ARGP_KEY_END:
		options->is_live |= options->endpoint.server != NULL;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_child live_children[] = { { &fl_endpoint_argp }, { 0 } };

const struct argp fl_live_argp = { .options = live_options,
				   .parser = parse_live,
				   .children = live_children };

void fl_cli_live_refuse(const struct fl_cli_live *options)
{
	if (options->first_option)
		fl_cli_usage("--%s is for a live call, which needs --server or --live",
			     options->first_option);
}

enum fl_code fl_cli_live_begin(struct fl_cli_live *options, struct fl_error *err)
{
	struct fl_live *live = &options->live;

	if (!live->call.group[0] && fl_cli_env("FL_GROUP"))
		set_group(&live->call, "FL_GROUP", fl_cli_env("FL_GROUP"));
	if (!live->call.has_seq && (live->call.fetch || live->call.quorum))
		fl_cli_usage("--%s needs --group and --seq", live->call.fetch ? "fetch" : "quorum");
	fl_endpoint_choose_server(&options->endpoint);
	FL_TRY(fl_client_open(&options->client, &options->endpoint, false, err));
	/* A fetch needs a rank only to fill in its output's path. */
	if (!live->call.fetch ||
	    (live->call.rank == FL_UNSET && live->output && strstr(live->output, "{rank}")))
		FL_TRY(fl_client_find_rank(&options->client, &live->call.rank, &live->call.size,
					   err));
	if (live->input)
		live->input = options->input = fl_rank_path(live->input, live->call.rank);
	if (live->output)
		live->output = options->output = fl_rank_path(live->output, live->call.rank);
	live->client = &options->client;
	live->output_flags = options->no_sync ? FL_OUTPUT_NO_SYNC : 0;
	live->observer = &fl_cli_observer;
	return FL_OK;
}

int fl_cli_live_end(struct fl_cli_live *options, enum fl_code code, const struct fl_error *err)
{
	const int status = fl_cli_status(code, err);

	fl_client_close(&options->client);
	free(options->input);
	free(options->output);
	return status;
}
