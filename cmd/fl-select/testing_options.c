#include "testing_options.h"

#include <ctype.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/cli.h"
#include "select/select.h"

enum {
	KEY_DEVIATION = FL_FIRST_KEY,
	KEY_CONFIDENCE,
	KEY_COVER
};

static const struct argp_option option_list[] = {
	{ .doc = "A cohort on which to test a model:", .group = FL_HELP_COHORT + 1 },
	{ "deviation", KEY_DEVIATION, "E", 0,
	  "Choose enough clients that their mean sample count is within E of everyone's" },
	{ "confidence", KEY_CONFIDENCE, "Q", 0, "How sure --deviation is to be (default: 0.8)" },
	{ "cover", KEY_COVER, "KEY=N,...", 0,
	  "Choose few clients that hold N of each KEY between them; -k limits them" },
	{ 0 },
};

static void add_demand(struct fl_select_options *options, char *text)
{
	char *key = strsep(&text, "=");

	for (char *letter = key; *letter; letter++) /* The registry's keys are lower case. */
		*letter = (char)tolower((unsigned char)*letter);
	if (!text || !fl_key_valid(key))
		fl_cli_usage("--cover: \"%s\" is not KEY=N", key);
	if (options->demand_count == FL_DEMANDS_MAX)
		fl_cli_usage("--cover: more than %d keys", FL_DEMANDS_MAX);
	for (size_t i = 0; i < options->demand_count; i++)
		if (fl_text_is(options->demands[i].key, key))
			fl_cli_usage("--cover: the key %s is given twice", key);
	options->demands =
		fl_resize(options->demands, options->demand_count + 1, sizeof(*options->demands));
	options->demands[options->demand_count++] =
		(struct fl_demand){ key, fl_cli_count("--cover", text, 1, 1ULL << 53) };
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct fl_select_options *options = state->input;

	switch (key) {
	case KEY_DEVIATION:
		options->deviation = fl_cli_real("--deviation", arg, 1e-9, 1e18);
		break;
	case KEY_CONFIDENCE:
		options->confidence = fl_cli_real("--confidence", arg, 0.001, 0.999999);
		break;
	case KEY_COVER:
		while (arg)
			add_demand(options, strsep(&arg, ","));
		break;
	case ARGP_KEY_END:
		if (options->confidence && !options->deviation)
			fl_cli_usage("--confidence goes with --deviation");
		if (options->deviation &&
		    (options->k || options->fraction || options->demand_count))
			fl_cli_usage("--deviation sets the size, so not -k, --fraction or --cover");
		if (options->demand_count && (options->fraction || options->overcommit))
			fl_cli_usage("--cover sets the size, so not --fraction or --overcommit");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

const struct argp fl_testing_argp = { option_list, parse_option };
