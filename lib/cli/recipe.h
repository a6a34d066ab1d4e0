/* The options that say how models are reduced, for fl-allreduce and fl-run. */
#pragma once
#include <argp.h>

#include "reduce/recipe.h"

/* Its input is a struct fl_recipe, which it initialises, sets and finishes. It leaves to each
 * command -j, --quorum, --skip-bad and the options that name files. */
extern const struct argp fl_recipe_argp;
/* As fl_recipe_set, but a bad value is a usage error. */
void fl_cli_recipe_set(struct fl_recipe *recipe, const char *name, const char *value);
