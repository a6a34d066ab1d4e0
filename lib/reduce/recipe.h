/* How models are to be reduced: all that stays the same from round to round. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "model/model.h"
#include "record/record.h"
#include "reduce/optimizer.h"
#include "reduce/rule/rule.h"

#define FL_LORA_RANK_MAX 4096

/* A recipe borrows its patterns' strings, which must outlive it. */
struct fl_recipe {
	struct fl_method method;
	bool unweighted, deltas, skip_bad;
	double clip, noise; /* 0: none. */
	bool has_noise_seed;
	uint64_t noise_seed;
	const struct fl_optimizer *optimizer; /* NULL: none. */
	struct fl_tuning tuning;
	size_t lora_rank; /* 0: that of the base, else the greatest. */
	struct fl_patterns plain;
	struct fl_tensor_choice choice; /* The tensors that are reduced. */
	bool has_dtype;
	enum fl_dtype dtype;
	unsigned bits; /* Updates are quantised to so many bits. 0: they stay exact. */
	unsigned given; /* A bit for each setting that was set. */
};

/* Set the default recipe: the weighted mean, and nothing more. */
void fl_recipe_init(struct fl_recipe *recipe);
/* `name` is a flag of fl-allreduce without its dashes, and `value` is NULL for a flag that takes
 * none. A bad value is FL_EUSAGE, with a message that starts with the flag. */
enum fl_code fl_recipe_set(struct fl_recipe *recipe, const char *name, const char *value,
			   struct fl_error *err) FL_MUST_USE;
/* After the last setting: refuse those that do not go together, and fill in the defaults. */
enum fl_code fl_recipe_finish(struct fl_recipe *recipe, struct fl_error *err) FL_MUST_USE;

/* Append the fields of a finished recipe, such as op=trimmed trim=0.2 only.1=head.*, to a line.
 * Recipes that mean the same give the same text. */
void fl_recipe_put(struct fl_buffer *line, const struct fl_recipe *recipe);
/* Build a finished recipe from the fields that fl_recipe_put wrote. Other keys are ignored. */
enum fl_code fl_recipe_from_record(struct fl_recipe *recipe, const struct fl_record *record,
				   struct fl_error *err) FL_MUST_USE;

static inline bool fl_recipe_is_weighted(const struct fl_recipe *recipe)
{
	return !recipe->unweighted && recipe->method.rule->traits & FL_RULE_WEIGHTED;
}

/* Whether the setting of this name was given. */
bool fl_recipe_has(const struct fl_recipe *recipe, const char *name);
/* The name of the first setting given that is not among `names`, which end with NULL; or NULL. */
const char *fl_recipe_other_than(const struct fl_recipe *recipe, const char *const *names);
/* The name of a setting that needs a base model, or NULL. */
const char *fl_recipe_needs_base(const struct fl_recipe *recipe);

/* How to open a model that is to match `like`, which may be NULL. They borrow the recipe. */
struct fl_model_options fl_recipe_model_options(const struct fl_recipe *recipe,
						const struct fl_model *like);
/* Whether the optimiser steps the tensor. */
bool fl_recipe_steps(const struct fl_recipe *recipe, const char *tensor, enum fl_dtype dtype);
/* Warn of a --plain pattern that matches no tensor, unless it is empty or one of the defaults. */
void fl_recipe_check_plain(const struct fl_recipe *recipe, const struct fl_layout *layout,
			   const struct fl_observer *observer);
