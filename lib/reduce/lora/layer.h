/* Combining one layer of several adapters: the best factors, at a given rank, for the weighted mean
 * of their changes. */
#pragma once
#include "model/model.h"

/* The two factors are sides, as in low_rank.h: B is side 0, and A is side 1. */
struct fl_lora_layer {
	size_t tensors[2];
	size_t lengths[2]; /* Of a column of B, and of a row of A. */
	size_t rank; /* The result's. */
	double *scales; /* Of each input, and then of the result. */
};

struct fl_lora_inputs {
	struct fl_model *const *models;
	const double *shares; /* Of the total weight. */
	size_t n;
	/* The base, or the first input. It fills the ranks that the mean lacks. */
	struct fl_model *start;
};

static inline size_t fl_lora_rank_in(const struct fl_lora_layer *layer,
				     const struct fl_model *model, int side)
{
	return fl_model_holding(model, layer->tensors[side]).count / layer->lengths[side];
}

/* `layout` is the output's. */
enum fl_code fl_lora_combine_layer(const struct fl_lora_layer *layer,
				   const struct fl_lora_inputs *inputs,
				   const struct fl_layout *layout, struct fl_model_output *output,
				   struct fl_error *err) FL_MUST_USE;
