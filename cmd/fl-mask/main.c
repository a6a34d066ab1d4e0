/* fl-mask: turn a model into a box that shows nothing until it is summed with its peers' boxes. */
#include "base/output.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/recipe.h"
#include "cli/state.h"
#include "privacy/box.h"

enum {
	KEY_KIT = FL_FIRST_KEY,
	KEY_PEERS,
	KEY_ROUND,
	KEY_RUN,
	KEY_BASE,
	KEY_WEIGHT,
	KEY_CLIP,
	KEY_DTYPE,
	KEY_MIN_SITES,
	KEY_JOURNAL,
};

struct arguments {
	struct fl_masking masking;
	bool no_sync;
};

static const struct argp_option options[] = {
	{ "output", 'o', "BOX", 0, "Write the box to this file (default: stdout)" },
	{ "kit", KEY_KIT, "KIT", 0, "The site's kit from fl-keys (default: FL_KIT)" },
	{ "peers", KEY_PEERS, "CERTS", 0, "The certificates of all sites, this one included" },
	{ "round", KEY_ROUND, "R", 0, "The round, which gets one box only" },
	{ "run", KEY_RUN, "NAME", 0, "The run that the round belongs to (default: default)" },
	{ "base", KEY_BASE, "MODEL", 0, "The model that the round began with (default: zeros)" },
	{ "weight", KEY_WEIGHT, "W", 0, "The model's weight, a whole number (default: 1)" },
	{ "clip", KEY_CLIP, "C", 0, "Scale the update down to a norm of at most C" },
	{ "dtype", KEY_DTYPE, "TYPE", 0, "The type of raw and text numbers" },
	{ "min-sites", KEY_MIN_SITES, "M", 0, "Refuse a sum of fewer sites (default: 3)" },
	{ "journal", KEY_JOURNAL, "FILE", 0, "The kit's record of boxes (default: KIT.masks)" },
	{ 0 },
};

static void check(struct fl_masking *masking)
{
	if (!masking->kit)
		masking->kit = fl_cli_env("FL_KIT");
	if (!masking->kit || !masking->peers || !masking->round)
		fl_cli_usage("--%s is needed", !masking->kit   ? "kit" :
					       !masking->peers ? "peers" :
								 "round");
	if (!masking->model)
		fl_cli_usage("a model is needed");
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct arguments *arguments = state->input;
	struct fl_masking *masking = &arguments->masking;
	struct fl_error err;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &arguments->no_sync;
		break;
	case 'o':
		masking->output = arg;
		break;
	case KEY_KIT:
		masking->kit = arg;
		break;
	case KEY_PEERS:
		masking->peers = arg;
		break;
	case KEY_ROUND:
		masking->round = fl_cli_round(arg);
		break;
	case KEY_RUN:
		if (fl_id_check(masking->run = arg, &err) != FL_OK)
			fl_cli_usage("--run: like an id: %s", err.message);
		break;
	case KEY_BASE:
		masking->base = arg;
		break;
	case KEY_WEIGHT:
		masking->weight = fl_cli_count("--weight", arg, 0, FL_WHOLE_WEIGHT_MAX);
		break;
	case KEY_CLIP:
	case KEY_DTYPE:
		fl_cli_recipe_set(&masking->recipe, key == KEY_CLIP ? "clip" : "dtype", arg);
		break;
	case KEY_MIN_SITES:
		masking->min_sites = fl_cli_count("--min-sites", arg, 2, FL_SECURE_SITES_MAX);
		break;
	case KEY_JOURNAL:
		masking->journal = arg;
		break;
	case ARGP_KEY_ARG:
		if (masking->model)
			fl_cli_usage("%s: a box holds one model", arg);
		masking->model = arg;
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

int main(int argc, char **argv)
{
	const struct argp argp = {
		options, parse_option, "--kit KIT --peers CERTS --round R MODEL",
		"Mask a model, so that fl-allreduce can sum it with its peers' without seeing it.",
		(const struct argp_child[]){ { &fl_no_sync_argp }, { 0 } }
	};
	struct arguments arguments = {
		{ .run = "default", .output = "-", .weight = 1, .min_sites = FL_MIN_SITES }
	};
	struct fl_masking *masking = &arguments.masking;
	struct fl_error err;

	fl_recipe_init(&masking->recipe);
	fl_cli_parse(&argp, argv, &arguments);
	check(masking);
	masking->output_flags = arguments.no_sync ? FL_OUTPUT_NO_SYNC : 0;
	return fl_cli_status(fl_mask_model(masking, &err), &err);
}
