/* What a reduction of files is asked to do, and what it reports. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "reduce/inputs.h"
#include "reduce/recipe.h"

struct fl_block;

/* Only a finished `recipe` and the inputs are required. Messages name fl-allreduce's flags. */
struct fl_reduction {
	const struct fl_recipe *recipe;
	const struct fl_reduce_inputs *inputs;
	const char *output; /* As for fl_model_create. */
	const char *base; /* Needed if fl_recipe_needs_base. */
	/* The optimiser's state. No `moments`: its first step. */
	const char *moments, *moments_out;
	size_t quorum; /* FL_ELATER with fewer good inputs. */
	uint64_t round; /* Gives each round its own noise from one seed. */
	unsigned threads; /* 0: chosen from the number of CPUs. */
	unsigned output_flags; /* enum fl_output_flags */
	bool wants_checksum, wants_norms; /* Each may cost another pass. */
	bool dry_run; /* Check and measure the inputs, but write nothing. */
	const struct fl_observer *observer; /* Is warned of each input that is dropped. */

	/* If set, the only input is the base, and this gives what to add to it, such as a secure
	 * sum. For floats it fills `changes`. Integers it changes in the block's first row. */
	enum fl_code (*change)(const void *context, const struct fl_block *block, double *changes,
			       struct fl_error *err);
	const void *change_context;
};

/* What became of one input. A figure that was not worked out is NaN. */
struct fl_verdict {
	bool used;
	char *fault; /* Why it was dropped as bad, or NULL. */
	double norm; /* The L2 norm of its update, or of the input itself if there is no base. */
	double factor; /* The factor by which clipping scaled its update. */
	double score; /* Its Krum score. */
};

struct fl_reduce_result {
	struct fl_verdict *verdicts; /* One for each input. */
	size_t count;
	double weight; /* The total weight of the inputs used. */
	uint64_t checksum; /* Of the output, if it was wanted. */
};
