/* fl-allgather: every rank gets every rank's bytes. */
#include "cli/cli.h"
#include "cli/live.h"

enum {
	KEY_INTO = FL_FIRST_KEY,
	KEY_EQUAL
};

struct arguments {
	struct fl_cli_live options;
	const char *into;
};

static const struct argp_option options[] = {
	{ "output", 'o', "OUT", 0,
	  "Write the parts here, in the order of ranks (default: stdout)" },
	{ "into", KEY_INTO, "PATH", 0, "Write each part to PATH, with its {rank} filled in" },
	{ "equal", KEY_EQUAL, NULL, 0, "Fail unless all parts have the same length" },
	{ 0 },
};

static void check(const struct arguments *arguments)
{
	const struct fl_live *live = &arguments->options.live;

	if (!live->input && !live->call.fetch)
		fl_cli_usage("name a file, - for standard input, or /dev/null for a barrier");
	if (arguments->into && live->output)
		fl_cli_usage("--into does not go with -o");
	if (arguments->into && !strstr(arguments->into, "{rank}"))
		fl_cli_usage("--into: \"%s\" has no {rank}, as 'parts/{rank}' has",
			     arguments->into);
	if (arguments->into && fl_text_ends(arguments->into, "/"))
		fl_cli_usage("--into: \"%s\" names folders, but the parts are files",
			     arguments->into);
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct arguments *arguments = state->input;
	struct fl_live *live = &arguments->options.live;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &arguments->options.no_sync;
		state->child_inputs[1] = &arguments->options;
		return 0;
	case 'o':
		live->output = arg;
		return 0;
	case KEY_INTO:
		arguments->into = arg;
		return 0;
	case KEY_EQUAL:
		live->call.is_fixed = true;
		return 0;
	case ARGP_KEY_ARG:
		if (live->input)
			fl_cli_usage("%s: a rank gives one file", arg);
		live->input = arg;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

int main(int argc, char **argv)
{
	static const struct argp_child children[] = { { &fl_no_sync_argp },
						      { &fl_live_argp },
						      { 0 } };
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "FILE",
		.doc = "Give one file to a group of ranks, and get all of theirs.",
		.children = children,
	};
	struct arguments arguments = { 0 };
	struct fl_error err;

	fl_cli_parse(&argp, argv, &arguments);
	check(&arguments);

	enum fl_code code = fl_cli_live_begin(&arguments.options, &err);

	if (code == FL_OK)
		code = fl_live_allgather(&arguments.options.live, arguments.into, &err);
	return fl_cli_live_end(&arguments.options, code, &err);
}
