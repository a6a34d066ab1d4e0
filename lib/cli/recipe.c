#include "cli/recipe.h"

#include "cli/cli.h"

enum key {
	OP = FL_FIRST_KEY,
	TRIM,
	HOSTILE,
	KEEP,
	LORA_RANK,
	UNWEIGHTED,
	ONLY,
	EXCEPT,
	DTYPE,
	DELTAS,
	CLIP,
	NOISE,
	NOISE_SEED,
	OPTIMIZER,
	RATE,
	BETA1,
	BETA2,
	TAU,
	PLAIN,
};

static const struct argp_option options[] = {
	{ .doc = "How to reduce:", .group = FL_HELP_REDUCE },
	{ "op", OP, "OP", 0,
	  "mean (default), sum, min, max, and, or, xor, median, trimmed, krum, bulyan or lora" },
	{ "trim", TRIM, "B", 0, "trimmed: drop this share at each end (default: 0.2)" },
	{ "hostile", HOSTILE, "F", 0, "krum, bulyan: withstand F inputs (default: 0)" },
	{ "keep", KEEP, "M", 0, "krum: average the best M (default: 1)" },
	{ "lora-rank", LORA_RANK, "R", 0,
	  "lora: the result's rank (default: the base's, else the greatest)" },
	{ "unweighted", UNWEIGHTED, NULL, 0, "Give every input the same weight" },
	{ "only", ONLY, "GLOB", 0, "Reduce these tensors, copy the rest; repeatable" },
	{ "except", EXCEPT, "GLOB", 0, "Copy these tensors, reduce the rest; repeatable" },
	{ "dtype", DTYPE, "TYPE", 0,
	  "The type of raw and text numbers, such as F32 (default for text: F64)" },
	{ .doc = "Updates to a base model:", .group = FL_HELP_UPDATES },
	{ "deltas", DELTAS, NULL, 0, "The inputs are differences from the base" },
	{ "clip", CLIP, "C", 0, "Scale each update down to a norm of at most C" },
	{ "noise", NOISE, "Z", 0, "Add Gaussian noise with the multiplier Z" },
	{ "noise-seed", NOISE_SEED, "N", 0, "Make the noise repeatable, and so not secure" },
	{ "optimizer", OPTIMIZER, "NAME", 0,
	  "Take a step of avgm, nesterov, adam, yogi or adagrad" },
	{ "rate", RATE, "R", 0, "The optimiser's learning rate" },
	{ "beta1", BETA1, "B", 0, "The first moment's decay, or the momentum" },
	{ "beta2", BETA2, "B", 0, "The second moment's decay" },
	{ "tau", TAU, "T", 0, "Add T to the second moment's root" },
	{ "plain", PLAIN, "GLOB", 0,
	  "Tensors that bypass the optimiser (default: running statistics); repeatable" },
	{ 0 },
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
	struct fl_recipe *recipe = state->input;
	struct fl_error err;

	if (key == ARGP_KEY_INIT)
		fl_recipe_init(recipe);
	if (key == ARGP_KEY_END && fl_recipe_finish(recipe, &err) != FL_OK)
		fl_cli_usage("%s", err.message);
	for (const struct argp_option *option = options; option->doc; option++)
		if (option->name && option->key == key) {
			fl_cli_recipe_set(recipe, option->name, arg);
			return 0;
		}
	return ARGP_ERR_UNKNOWN;
}

void fl_cli_recipe_set(struct fl_recipe *recipe, const char *name, const char *value)
{
	struct fl_error err;

	if (fl_recipe_set(recipe, name, value, &err) != FL_OK)
		fl_cli_usage("%s", err.message);
}

const struct argp fl_recipe_argp = { .options = options, .parser = parse };
