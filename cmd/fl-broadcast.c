#include "cli/cli.h"
#include "cli/deliver.h"

enum {
	KEY_INTO = FL_FIRST_KEY
};

static const struct argp_option options[] = {
	{ "into", KEY_INTO, "PATH", 0, "Put a copy at PATH for each client, with {id} filled in" },
	{ 0 },
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct fl_cli_delivery *delivery = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &delivery->clients.format;
		state->child_inputs[1] = &delivery->listing;
		state->child_inputs[2] = &delivery->no_sync;
		return 0;
	case KEY_INTO:
		delivery->pattern = arg;
		return 0;
	case ARGP_KEY_ARGS:
		delivery->path = state->argv[state->next];
		delivery->clients.operands = state->argv + state->next + 1;
		delivery->clients.operand_count = (size_t)(state->argc - state->next - 1);
		state->next = state->argc;
		return 0;
	case ARGP_KEY_END:
		if (!delivery->path || !delivery->pattern)
			fl_cli_usage(
				"name a file and its places, as in: FILE --into 'outbox/{id}/'");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

int main(int argc, char **argv)
{
	static const struct argp_child children[] = {
		{ &fl_input_format_argp }, { &fl_listing_argp }, { &fl_no_sync_argp }, { 0 }
	};
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "FILE --into PATH [CLIENTS|KEY=VALUE]...",
		.doc = "Deliver a model to each client that standard input names.",
		.children = children,
	};
	struct fl_cli_delivery delivery = { 0 };
	struct fl_error err;

	fl_cli_parse(&argp, argc, argv, &delivery);
	return fl_cli_status(fl_cli_deliver(&delivery, &err), &err);
}
