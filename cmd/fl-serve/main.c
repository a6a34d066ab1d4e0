/* fl-serve: the server for live collectives, and for the mail between runs and their sites. */
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/endpoint.h"
#include "cli/silence.h"
#include "grpc_options.h"
#include "log.h"
#include "net/admin.h"
#include "serve/core/forget.h"
#include "serve/serve.h"

enum {
	KEY_LISTEN = FL_FIRST_KEY,
	KEY_READY_FILE,
	KEY_SPOOL,
	KEY_SILENCE,
	KEY_RETAIN,
	KEY_EXPIRE,
	KEY_QUOTA,
	KEY_FORGET
};

struct arguments {
	struct fl_serve_options serve;
	struct fl_endpoint endpoint;
	const char *forget_kind, *forget_name;
	bool is_serving; /* An option that only a server takes was given. */
};

static const struct argp_option options[] = {
	{ "listen", KEY_LISTEN, "ADDR", 0,
	  "Listen on a path with a slash, or on HOST:PORT; repeatable (default: " FL_DEFAULT_SERVER
	  ")" },
	{ "ready-file", KEY_READY_FILE, "FILE", 0, "While listening, keep the addresses in FILE" },
	{ "quiet", 'q', NULL, 0, "Write no log" },
	{ .doc = "What the server keeps:" },
	{ "spool", KEY_SPOOL, "DIR", 0,
	  "Store results and mail in DIR, where they outlast a restart" },
	{ "retain", KEY_RETAIN, "N", 0, "Keep each group's last N results (default: 8)" },
	{ "expire", KEY_EXPIRE, "TIME", 0,
	  "Forget groups, runs and sites that are unused for TIME (default: 30d)" },
	{ "quota", KEY_QUOTA, "SIZE", 0,
	  "Hold up to SIZE from a site in a run (default: 100G). If given, it bounds each caller's kept results too" },
	{ "forget", KEY_FORGET, "KIND=NAME", 0,
	  "Do not serve, but have the server at --server forget a group, run or site" },
	{ .doc = "Sites:" },
	{ "state", 's', "FILE", 0, "Register the sites that connect in this state" },
	{ "silence", KEY_SILENCE, "TIME", 0,
	  "A site that is silent for TIME is offline (default: 90s)" },
	{ 0 },
};

static void parse_forget(struct arguments *arguments, const char *text)
{
	const char *name = strchr(text, '=');

	if (arguments->forget_kind)
		fl_cli_usage("--forget: give only one");
	if (!name || !name[1])
		fl_cli_usage("--forget: %s is not group=NAME, run=NAME or site=ID", text);

	char kind[16];

	snprintf(kind, sizeof(kind), "%.*s", (int)(name - text), text);
	arguments->forget_kind = fl_forget_kinds[fl_cli_choice("--forget", kind, fl_forget_kinds)];
	arguments->forget_name = name + 1;
}

static void check_options(const struct arguments *arguments)
{
	const struct fl_serve_options *serve = &arguments->serve;

	if (arguments->forget_kind &&
	    (arguments->is_serving || serve->command || serve->no_sync || serve->grpc.address))
		fl_cli_usage("--forget asks a server at --server, and takes no server's options");
	if (!arguments->forget_kind && (arguments->endpoint.server ||
					arguments->endpoint.connect_timeout != FL_CONNECT_TIMEOUT))
		fl_cli_usage(
			"--server and --connect-timeout go with --forget; a server has --listen");
	if (!arguments->forget_kind &&
	    (arguments->endpoint.proxy || arguments->endpoint.server_name))
		fl_cli_usage("--proxy and --server-name go with --forget; a server does not dial");
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct arguments *arguments = state->input;
	struct fl_serve_options *serve = &arguments->serve;

	arguments->is_serving |= key == 's' || (key >= KEY_LISTEN && key < KEY_FORGET);
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &arguments->endpoint;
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
	case KEY_EXPIRE:
		if ((serve->expire = fl_cli_time("--expire", arg)) < 0.1)
			fl_cli_usage("--expire: %s is less than 100ms", arg);
		return 0;
	case KEY_QUOTA:
		serve->quota = fl_cli_size("--quota", arg);
		serve->has_quota = true;
		return 0;
	case KEY_FORGET:
		parse_forget(arguments, arg);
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
	case ARGP_KEY_SUCCESS:
		check_options(arguments);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static int forget(struct arguments *arguments)
{
	struct fl_error err;

	fl_endpoint_choose_server(&arguments->endpoint);
	return fl_cli_status(fl_server_forget(&arguments->endpoint, arguments->forget_kind,
					      arguments->forget_name, &err),
			     &err);
}

static int run_server(struct arguments *arguments)
{
	struct fl_serve_options *serve = &arguments->serve;
	struct fl_error err;
	int status;

	if (serve->listen_count == 0)
		serve->listen[serve->listen_count++] = FL_DEFAULT_SERVER;
	serve->kit = arguments->endpoint.kit;
	serve->insecure = arguments->endpoint.insecure;

	const enum fl_code code = fl_serve(serve, &status, &err);

	fl_stderr_log_close();
	return code == FL_OK ? status : fl_cli_status(code, &err);
}

int main(int argc, char **argv)
{
	const struct argp_child children[] = { { &fl_endpoint_argp },
					       { &fl_no_sync_argp },
					       { &fl_grpc_argp },
					       { &fl_options_file_argp },
					       { 0 } };
	const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "[-- COMMAND...]\n--forget KIND=NAME",
		.doc = "Serve collectives and sites, until stopped or COMMAND ends.",
		.children = children
	};
	struct arguments arguments = { .serve = { .retain = FL_DEFAULT_RETAIN,
						  .silence = FL_DEFAULT_SILENCE,
						  .expire = FL_DEFAULT_EXPIRE,
						  .quota = FL_DEFAULT_QUOTA,
						  .log = fl_stderr_log,
						  .observer = &fl_stderr_log_observer } };

	fl_cli_parse(&argp, argv, &arguments);
	return arguments.forget_kind ? forget(&arguments) : run_server(&arguments);
}
