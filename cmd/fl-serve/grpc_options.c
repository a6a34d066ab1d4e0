#include "grpc_options.h"

#include "cli/cli.h"
#include "net/call.h"
#include "serve/core/options.h"

enum {
	ADDRESS = FL_FIRST_KEY,
	SIZE,
	TIMEOUT,
	MEMORY,
	KEY,
	CHAIN,
	TRUST
};

static const struct argp_option options[] = {
	{ .doc = "XGBoost's federated protocol:", .group = FL_HELP_LIVE },
	{ "grpc", ADDRESS, "ADDR", 0, "Serve it on HOST:PORT" },
	{ "grpc-size", SIZE, "N", 0, "The number of workers" },
	{ "grpc-timeout", TIMEOUT, "TIME", 0, "How long they wait for each other (default: 10m)" },
	{ "grpc-memory", MEMORY, "SIZE", 0, "Hold requests beyond this on disk (default: 512M)" },
	{ "grpc-key", KEY, "FILE", 0, "In place of a kit: the server's PEM key" },
	{ "grpc-cert", CHAIN, "FILE", 0, "In place of a kit: the server's PEM certificate chain" },
	{ "grpc-trust", TRUST, "FILE", 0,
	  "In place of a kit: the PEM certificates that vouch for workers" },
	{ 0 },
};

static void check_options(const struct fl_grpc_options *grpc)
{
	const int files = !!grpc->key + !!grpc->chain + !!grpc->trust;

	if (grpc->address && !grpc->size)
		fl_cli_usage("--grpc needs --grpc-size, the number of workers");
	if (!grpc->address && (grpc->size || files || grpc->timeout != FL_CALL_TIMEOUT ||
			       grpc->memory != FL_GRPC_DEFAULT_MEMORY))
		fl_cli_usage("the --grpc-* options need --grpc");
	if (files != 0 && files != 3)
		fl_cli_usage("--grpc-key, --grpc-cert and --grpc-trust go together");
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct fl_grpc_options *grpc = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		grpc->timeout = FL_CALL_TIMEOUT;
		grpc->memory = FL_GRPC_DEFAULT_MEMORY;
		break;
	case ADDRESS:
		grpc->address = arg + (fl_text_starts(arg, "grpc://") ? strlen("grpc://") : 0);
		break;
	case SIZE:
		grpc->size = (uint32_t)fl_cli_count("--grpc-size", arg, 1, FL_GROUP_SIZE_MAX);
		break;
	case TIMEOUT:
		if ((grpc->timeout = fl_cli_time("--grpc-timeout", arg)) == 0)
			fl_cli_usage("--grpc-timeout: must be more than 0");
		break;
	case MEMORY:
		grpc->memory = fl_cli_size("--grpc-memory", arg);
		break;
	case KEY:
		grpc->key = arg;
		break;
	case CHAIN:
		grpc->chain = arg;
		break;
	case TRUST:
		grpc->trust = arg;
		break;
	case ARGP_KEY_END:
		check_options(grpc);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

const struct argp fl_grpc_argp = { .options = options, .parser = parse_option };
