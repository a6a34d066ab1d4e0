/* How a pack is to be written. */
#pragma once
#include "model/model.h"

struct fl_packing {
	unsigned bits; /* 4, 2 or 1; or 0 for a lossless pack. */
	bool deltas; /* The update is a difference already. */
	unsigned flags; /* enum fl_output_flags */
	/* For quantising. Errors average out only between updates with different seeds. */
	uint64_t seed;
	const struct fl_tensor_choice *choice; /* The tensors to take. */
	const struct fl_patterns *plain; /* Those that stay exact, beside running statistics. */
};
