/* What a reduction of files is asked to do, and what it reports. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "reduce/inputs.h"
#include "reduce/recipe.h"

/* Only `recipe` (a finished one) and `sources` are needed. Messages name fl-allreduce's flags. */
struct fl_reduction {
	const struct fl_recipe *recipe;
	const struct fl_reduce_inputs *sources;
	const char *output; /* As for fl_model_create. */
	const char *base; /* Needed if fl_recipe_needs_base. */
	const char *moments, *moments_out; /* With an optimiser. No `moments`: its first step. */
	size_t quorum; /* FL_ELATER with fewer good inputs. */
	uint64_t round; /* Gives each round its own noise from one seed. */
	unsigned threads; /* 0: by the CPUs. */
	unsigned output_flags; /* enum fl_output_flags */
	bool wants_checksum, wants_norms; /* Each may cost another pass. */
	bool dry_run; /* Judge the inputs, and write nothing. */
	const struct fl_observer *observer; /* Hears of each input that is dropped. */
};

/* What became of one input. A figure that was not worked out is NaN. */
struct fl_verdict {
	bool used;
	char *fault; /* Why it was dropped as bad, or NULL. */
	double norm; /* Of its update, or without a base of itself. */
	double factor; /* By which clipping scaled its update. */
	double score; /* Krum's. */
};

struct fl_reduce_result {
	struct fl_verdict *verdicts; /* One for each source. */
	size_t count;
	double weight; /* Of the inputs used. */
	uint64_t checksum; /* Of the output, if it was wanted. */
};
