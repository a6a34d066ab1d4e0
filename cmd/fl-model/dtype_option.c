#include "dtype_option.h"

#include "cli/cli.h"

static error_t parse_dtype(int key, char *arg, struct argp_state *state)
{
	struct fl_model_options *options = state->input;
	const char *names[FL_DTYPE_COUNT + 1] = { 0 };

	if (key != FL_FIRST_KEY)
		return ARGP_ERR_UNKNOWN;
	for (int i = 0; i < FL_DTYPE_COUNT; i++)
		names[i] = fl_dtype_name((enum fl_dtype)i);
	if (!fl_dtype_parse(arg, &options->dtype))
		fl_cli_choice("--dtype", arg, names); /* Exits, listing them. */
	options->has_dtype = true;
	return 0;
}

static const struct argp_option dtype_options[] = {
	{ "dtype", FL_FIRST_KEY, "TYPE", 0,
	  "The type of raw and text numbers, such as F32 (default for text: F64)" },
	{ 0 },
};

const struct argp fl_dtype_argp = { .options = dtype_options, .parser = parse_dtype };
