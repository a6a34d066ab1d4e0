#include <math.h>

#include "base/number.h"
#include "cli/cli.h"
#include "cli/records.h"
#include "privacy/ledger.h"

#define ROUNDS_MAX 1000000000

enum {
	KEY_CHARGES = FL_FIRST_KEY,
	KEY_SAMPLE_RATE,
	KEY_ROUNDS,
	KEY_DELTA,
	KEY_NOISE,
	KEY_EPSILON
};

/* A number is 0 until its option is given. */
struct options {
	const char *ledger;
	bool lists_charges;
	struct fl_noisy_rounds rounds;
	double delta, epsilon;
	struct fl_listing listing;
};

static const struct argp_option option_list[] = {
	{ "charges", KEY_CHARGES, NULL, 0, "List each of the ledger's charges" },
	{ "sample-rate", KEY_SAMPLE_RATE, "Q", 0, "A client's chance in each round (default: 1)" },
	{ "rounds", KEY_ROUNDS, "N", 0, "Plan for N rounds" },
	{ "delta", KEY_DELTA, "D", 0, "The delta at which epsilon holds, such as 1e-5" },
	{ "noise", KEY_NOISE, "Z", 0, "Find the epsilon of this noise multiplier" },
	{ "epsilon", KEY_EPSILON, "E", 0, "Find the least noise that stays within E" },
	{ 0 },
};

static void check_options(struct options *options)
{
	struct fl_noisy_rounds *rounds = &options->rounds;
	const bool has_noise = rounds->noise > 0, has_epsilon = options->epsilon > 0;
	const bool is_plan = has_noise || has_epsilon || rounds->count || options->delta > 0 ||
			     rounds->sample_rate > 0;

	if (options->ledger && is_plan)
		fl_cli_usage("%s: give a ledger or the options of a plan, not both",
			     options->ledger);
	if (options->ledger)
		return;
	if (options->lists_charges)
		fl_cli_usage("--charges needs a ledger");
	if (!rounds->count || options->delta == 0 || !(has_noise || has_epsilon))
		fl_cli_usage("give a ledger, or --rounds and --delta with --noise or --epsilon");
	if (has_noise && has_epsilon)
		fl_cli_usage("--noise and --epsilon: give only one");
	if (rounds->sample_rate == 0)
		rounds->sample_rate = 1;
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->listing;
		break;
	case KEY_CHARGES:
		options->lists_charges = true;
		break;
	case KEY_SAMPLE_RATE:
		options->rounds.sample_rate = fl_cli_sample_rate(arg);
		break;
	case KEY_ROUNDS:
		options->rounds.count = fl_cli_count("--rounds", arg, 1, ROUNDS_MAX);
		break;
	case KEY_DELTA:
		if (!fl_parse_real(arg, &options->delta) || options->delta < FL_DELTA_MIN ||
		    options->delta >= 1)
			fl_cli_usage("--delta: \"%s\" is not a number from %g to below 1", arg,
				     FL_DELTA_MIN);
		break;
	case KEY_NOISE:
		options->rounds.noise = fl_cli_real("--noise", arg, FL_NOISE_MIN, FL_NOISE_MAX);
		break;
	case KEY_EPSILON:
		if (!fl_parse_real(arg, &options->epsilon) || options->epsilon <= 0)
			fl_cli_usage("--epsilon: \"%s\" is not a number above 0", arg);
		break;
	case ARGP_KEY_ARG:
		if (state->arg_num)
			fl_cli_usage("%s: give one ledger", arg);
		options->ledger = arg;
		break;
	case ARGP_KEY_END:
		check_options(options);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp argp = {
	option_list,
	parse_option,
	"[--charges] LEDGER\n--rounds=N --delta=D --noise=Z\n--rounds=N --delta=D --epsilon=E",
	"Print the epsilon= and noise= of a privacy ledger, or of a plan.\v"
	"Both are rounded up. Epsilon is for adding or removing one client.",
	(const struct argp_child[]){ { &fl_listing_argp }, { 0 } },
};

static enum fl_code put_plan(struct fl_buffer *line, const struct options *options,
			     struct fl_error *err)
{
	struct fl_noisy_rounds rounds = options->rounds;

	if (rounds.noise == 0)
		rounds.noise = fl_calibrate_noise(&rounds, 1, options->delta, options->epsilon);
	if (isinf(rounds.noise))
		return fl_fail(err, FL_NO, "--epsilon: %g needs more noise than the limit of %g",
			       options->epsilon, FL_NOISE_MAX);
	fl_put_real(line, "epsilon", fl_epsilon_of(&rounds, 1, options->delta));
	fl_put_real(line, "noise", rounds.noise);
	fl_put_real(line, "sample_rate", rounds.sample_rate);
	fl_put_real(line, "delta", options->delta);
	fl_put_u64(line, "rounds", rounds.count);
	fl_put_end(line);
	return FL_OK;
}

int main(int argc, char **argv)
{
	struct options options = { 0 };
	struct fl_buffer lines = { 0 };
	struct fl_error error;

	fl_cli_parse(&argp, argv, &options);

	const char *keys =
		options.lists_charges ? "time run token round sample_rate noise tag epsilon" :
		options.ledger	      ? "epsilon noise sample_rate delta budget charges ledger" :
					"epsilon noise sample_rate delta rounds";
	enum fl_code code = fl_listing_check_lines(&options.listing, keys, "", &error);

	if (code == FL_OK)
		code = options.ledger ? fl_ledger_describe(options.ledger, options.lists_charges,
							   &lines, &error) :
					put_plan(&lines, &options, &error);
	if (code == FL_OK)
		fl_cli_print_lines(&lines, &options.listing);
	fl_buffer_free(&lines);
	return fl_cli_status(code, &error);
}
