#include "cli/cli.h"
#include "cli/live.h"
#include "deliver.h"

enum {
	KEY_INTO = FL_FIRST_KEY,
	KEY_ROOT
};

struct arguments {
	struct fl_cli_delivery delivery;
	struct fl_cli_live options;
	bool has_root;
};

static const struct argp_option options[] = {
	{ "into", KEY_INTO, "PATH", 0, "Put a copy at PATH for each client, with {id} filled in" },
	{ .doc = "As one rank of a live group:", .group = 2 },
	{ "root", KEY_ROOT, "R", 0, "The rank that sends; the others ignore FILE" },
	{ "output", 'o', "OUT", 0, "Write what is received here (default: stdout)" },
	{ 0 },
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct arguments *arguments = state->input;
	struct fl_cli_delivery *delivery = &arguments->delivery;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &delivery->clients.format;
		state->child_inputs[1] = &delivery->listing;
		state->child_inputs[2] = &delivery->no_sync;
		state->child_inputs[3] = &arguments->options;
		return 0;
	case KEY_INTO:
		delivery->pattern = arg;
		return 0;
	case KEY_ROOT:
		arguments->options.live.call.root =
			(uint32_t)fl_cli_count("--root", arg, 0, FL_GROUP_SIZE_MAX - 1);
		arguments->options.first_option = "root";
		arguments->has_root = true;
		return 0;
	case 'o':
		arguments->options.live.output = arg;
		arguments->options.first_option = "output";
		return 0;
	case ARGP_KEY_ARGS:
		delivery->path = state->argv[state->next];
		delivery->clients.operands = state->argv + state->next + 1;
		delivery->clients.operand_count = (size_t)(state->argc - state->next - 1);
		state->next = state->argc;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static int broadcast_live(struct arguments *arguments)
{
	const struct fl_cli_delivery *delivery = &arguments->delivery;
	struct fl_cli_live *rank = &arguments->options;
	struct fl_error err;

	if (delivery->pattern || delivery->listing.is_chosen)
		fl_cli_usage("--into, --format and --fields are for folders, not for a live call");
	if (delivery->clients.operand_count > 0)
		fl_cli_usage("%s: the root sends one file or folder",
			     delivery->clients.operands[0]);
	if (!arguments->has_root && !rank->live.call.fetch)
		fl_cli_usage("--root must say which rank sends");
	rank->live.input = delivery->path ? delivery->path : "-";
	rank->no_sync = delivery->no_sync;

	enum fl_code code = fl_cli_live_begin(rank, &err);

	if (code == FL_OK)
		code = fl_live_broadcast(&rank->live, &err);
	return fl_cli_live_end(rank, code, &err);
}

int main(int argc, char **argv)
{
	static const struct argp_child children[] = { { &fl_input_format_argp },
						      { &fl_listing_argp },
						      { &fl_no_sync_argp },
						      { &fl_live_argp },
						      { 0 } };
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "FILE --into PATH [CLIENTS|KEY=VALUE]...\n"
			    "(--server ADDR | --live) --root R [FILE|DIR] [-o OUT]",
		.doc = "Deliver a model to each client that standard input names, or to a live group.",
		.children = children,
	};
	struct arguments arguments = { 0 };
	struct fl_error err;

	fl_cli_parse(&argp, argc, argv, &arguments);
	if (arguments.options.is_live)
		return broadcast_live(&arguments);
	fl_cli_live_refuse(&arguments.options);
	if (!arguments.delivery.path || !arguments.delivery.pattern)
		fl_cli_usage("name a file and its places, as in: FILE --into 'outbox/{id}/'");
	return fl_cli_status(fl_cli_deliver(&arguments.delivery, &err), &err);
}
