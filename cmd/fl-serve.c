/* fl-serve: the meeting place of live collectives, and of sites and their runs. */
#include <stdio.h>

#include "base/text.h"
#include "cli/cli.h"
#include "cli/endpoint.h"
#include "cli/grpc.h"
#include "cli/silence.h"
#include "serve/serve.h"

enum {
	KEY_LISTEN = FL_FIRST_KEY,
	KEY_READY_FILE,
	KEY_SPOOL,
	KEY_SILENCE,
	KEY_RETAIN
};

struct arguments {
	struct fl_serve_options serve;
	struct fl_endpoint security;
};

static const struct argp_option options[] = {
	{ "listen", KEY_LISTEN, "ADDR", 0,
	  "Listen on a path with a slash, or on HOST:PORT; repeatable (default: " FL_DEFAULT_SERVER
	  ")" },
	{ "ready-file", KEY_READY_FILE, "FILE", 0, "While listening, keep the addresses in FILE" },
	{ "spool", KEY_SPOOL, "DIR", 0,
	  "Store results and mail in DIR, where they outlast a restart" },
	{ "retain", KEY_RETAIN, "N", 0, "Keep the last N results of each group (default: 8)" },
	{ "state", 's', "FILE", 0, "Register the sites that connect in this state" },
	{ "silence", KEY_SILENCE, "TIME", 0,
	  "A site that is silent for TIME is offline (default: 90s)" },
	{ "quiet", 'q', NULL, 0, "Write no log" },
	{ 0 },
};

static void write_log(const char *line)
{
	fputs(line, stderr);
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct arguments *arguments = state->input;
	struct fl_serve_options *serve = &arguments->serve;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &arguments->security;
		state->child_inputs[1] = &serve->no_sync;
		state->child_inputs[2] = &serve->grpc;
		return 0;
	case KEY_LISTEN:
		if (serve->listen_count == FL_LISTEN_MAX)
			fl_cli_usage("--listen: more than %d addresses", FL_LISTEN_MAX);
		serve->listen[serve->listen_count++] = arg;
		return 0;
	case KEY_READY_FILE:
		serve->ready_file = arg;
		return 0;
	case KEY_SPOOL:
		serve->spool = arg;
		return 0;
	case KEY_RETAIN:
		serve->retain = fl_cli_count("--retain", arg, 1, 1000000);
		return 0;
	case 's':
		serve->state = arg;
		return 0;
	case KEY_SILENCE:
		serve->silence = fl_cli_silence(arg);
		return 0;
	case 'q':
		serve->log = NULL;
		return 0;
	case ARGP_KEY_ARGS:
		if (!state->quoted || state->next < state->quoted)
			fl_cli_usage("%s: a command must follow --", state->argv[state->next]);
		serve->command = state->argv + state->next;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

int main(int argc, char **argv)
{
	const struct argp_child children[] = {
		{ &fl_security_argp },
		{ &fl_no_sync_argp },
		{ &fl_grpc_argp, .header = "XGBoost's federated protocol:", .group = 1 },
		{ 0 }
	};
	const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "[-- COMMAND...]",
		.doc = "Serve collectives and sites, until stopped or COMMAND ends.",
		.children = children
	};
	struct arguments arguments = { .serve = { .retain = FL_DEFAULT_RETAIN,
						  .silence = FL_DEFAULT_SILENCE,
						  .log = write_log,
						  .observer = &fl_cli_observer } };
	struct fl_serve_options *serve = &arguments.serve;
	struct fl_error err;
	int status;

	fl_cli_parse(&argp, argc, argv, &arguments);
	if (serve->listen_count == 0)
		serve->listen[serve->listen_count++] = FL_DEFAULT_SERVER;
	serve->kit = arguments.security.kit;
	serve->insecure = arguments.security.insecure;

	const enum fl_code code = fl_serve(serve, &status, &err);

	return code == FL_OK ? status : fl_cli_status(code, &err);
}
