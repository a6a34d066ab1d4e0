#include "base/file.h"
#include "base/number.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/records.h"
#include "split/split.h"

enum {
	KEY_INTO = FL_FIRST_KEY,
	KEY_CLIENTS,
	KEY_BY,
	KEY_DIRICHLET,
	KEY_CLASSES,
	KEY_MIN_ROWS,
	KEY_HOLDOUT,
	KEY_HOLDOUT_INTO,
	KEY_SEED,
	KEY_NO_HEADER
};

struct options {
	struct fl_split_options split;
	struct fl_listing listing;
};

static const struct argp_option option_list[] = {
	{ "into", KEY_INTO, "PATH", 0, "Write each client's rows to PATH, with its {id}" },
	{ "clients", KEY_CLIENTS, "N", 0, "Deal to the clients 1 to N" },
	{ "by", KEY_BY, "COLUMN", 0, "The column of classes; without --clients, of ids" },
	{ "dirichlet", KEY_DIRICHLET, "ALPHA", 0, "Share out each class by a Dirichlet draw" },
	{ "classes", KEY_CLASSES, "K", 0, "Give each client K classes" },
	{ "min-rows", KEY_MIN_ROWS, "N", 0, "Every client must have N rows (default: 0)" },
	{ "holdout", KEY_HOLDOUT, "F", 0, "Hold out this share of each client's rows" },
	{ "holdout-into", KEY_HOLDOUT_INTO, "PATH", 0,
	  "Write those to PATH, with or without {id}" },
	{ "seed", KEY_SEED, "N", 0, "Draw with this seed (default: 0)" },
	{ "no-header", KEY_NO_HEADER, NULL, 0, "The table has none, and --by is a number from 1" },
	{ 0 },
};

static const char *file_pattern(const char *flag, const char *path)
{
	if (!*fl_path_name(path) || fl_is_stdout(path))
		fl_cli_usage("%s: \"%s\" is not a file's name, such as 'data/{id}.csv'", flag,
			     path);
	return path;
}

static void check_options(const struct fl_split_options *split)
{
	const struct fl_deal_rule *rule = &split->rule;
	const bool uses_classes = rule->alpha > 0 || rule->classes_each;

	if (!split->into)
		fl_cli_usage("--into is needed, as in --into 'data/{id}.csv'");
	if (!strstr(split->into, "{id}"))
		fl_cli_usage("--into: \"%s\" has no {id}, so all would share one file",
			     split->into);
	if (rule->alpha > 0 && rule->classes_each)
		fl_cli_usage("--dirichlet and --classes: give only one");
	if (uses_classes && !(rule->clients && split->table.column))
		fl_cli_usage("--dirichlet and --classes need --clients and --by");
	if (!rule->clients && !split->table.column)
		fl_cli_usage("give --clients, or --by with a column of ids");
	if (!uses_classes && rule->clients && split->table.column)
		fl_cli_usage("--by with --clients needs --dirichlet or --classes; "
			     "for a column of ids, leave out --clients");
	if ((rule->holdout > 0) != (split->holdout_into != NULL))
		fl_cli_usage("--holdout and --holdout-into go together");
	if (fl_text_is(split->into, split->holdout_into))
		fl_cli_usage("--holdout-into must differ from --into");
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;
	struct fl_split_options *split = &options->split;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &split->table.encoding;
		state->child_inputs[1] = &options->listing;
		state->child_inputs[2] = &split->no_sync;
		break;
	case KEY_INTO:
		split->into = file_pattern("--into", arg);
		break;
	case KEY_CLIENTS:
		split->rule.clients = fl_cli_count("--clients", arg, 1, FL_DEAL_CLIENTS_MAX);
		break;
	case KEY_BY:
		split->table.column = arg;
		break;
	case KEY_DIRICHLET:
		split->rule.alpha = fl_cli_real("--dirichlet", arg, 1e-100, 1e100);
		break;
	case KEY_CLASSES:
		split->rule.classes_each = fl_cli_count("--classes", arg, 1, FL_DEAL_CLIENTS_MAX);
		break;
	case KEY_MIN_ROWS:
		split->rule.min_rows = fl_cli_count("--min-rows", arg, 0, UINT64_MAX);
		break;
	case KEY_HOLDOUT:
		if (!fl_parse_real(arg, &split->rule.holdout) || split->rule.holdout <= 0 ||
		    split->rule.holdout >= 1)
			fl_cli_usage(
				"--holdout: \"%s\" is not a share between 0 and 1, such as 0.2",
				arg);
		break;
	case KEY_HOLDOUT_INTO:
		split->holdout_into = file_pattern("--holdout-into", arg);
		break;
	case KEY_SEED:
		split->rule.seed = fl_cli_count("--seed", arg, 0, UINT64_MAX);
		break;
	case KEY_NO_HEADER:
		split->table.has_no_header = true;
		break;
	case ARGP_KEY_ARG:
		if (state->arg_num)
			fl_cli_usage("%s: give one table; cat can join those with the same header",
				     arg);
		split->table.path = arg;
		break;
	case ARGP_KEY_END:
		check_options(split);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp argp = {
	option_list,
	parse_option,
	"[TABLE] --into=PATH --clients=N\n[TABLE] --into=PATH --by=COLUMN",
	"Deal a table's rows to a file for each client, and print id= and samples=.\v"
	"With --clients, the deal is even unless --dirichlet or --classes is given. "
	"With no TABLE, standard input is read.",
	(const struct argp_child[]){
		{ &fl_encoding_argp }, { &fl_listing_argp }, { &fl_no_sync_argp }, { 0 } },
};

int main(int argc, char **argv)
{
	struct options options = { .split.table = { .path = "-", .observer = &fl_cli_observer } };
	struct fl_buffer lines = { 0 };
	struct fl_error error;

	fl_cli_parse(&argp, argv, &options);

	enum fl_code code = fl_listing_check_lines(&options.listing, "id samples", "", &error);

	if (code == FL_OK)
		code = fl_split(&options.split, &lines, &error);
	if (code == FL_OK)
		fl_cli_print_lines(&lines, &options.listing);
	fl_buffer_free(&lines);
	return fl_cli_status(code, &error);
}
