/* One pass over models that share a layout, in blocks that stay in the cache, on many threads.
 *
 * The blocks are dealt into stripes, and one thread takes a stripe's blocks in order. Neither
 * depends on the number of threads, so sums that are kept by stripe do not either. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "model/model.h"
#include "reduce/fault.h"

#define FL_STRIPES_MAX 256

/* Part of one tensor, from each model. It starts at a multiple of FL_TILE elements. */
struct fl_block {
	size_t stripe, index; /* The second is the tensor's. */
	const struct fl_tensor *tensor;
	uint64_t first;
	size_t count;
	bool is_last; /* The thread's next block, if any, will not go on from this one. */
	const void *const *rows;
	struct fl_model *const *models;
};

struct fl_sweep {
	const char *what; /* For progress. */
	const struct fl_observer *observer;
	struct fl_model *const *models;
	size_t n;
	const bool *wanted; /* For each tensor. */
	size_t stripes; /* 0: FL_STRIPES_MAX. */
	unsigned threads; /* 0: by the CPUs and the memory that each would take. */

	/* Each thread visits with what `begin` made for it, or without `begin` with the context.
	 * `most` is the greatest count of elements in a block. */
	void *context;
	void *(*begin)(void *context, size_t max_count);
	enum fl_code (*visit)(void *state, const struct fl_block *block, struct fl_error *err);
	void (*end)(void *state);
};

/* Of several failures, it gives that of the earliest block. */
enum fl_code fl_sweep(const struct fl_sweep *sweep, struct fl_error *err) FL_MUST_USE;
unsigned fl_default_threads(void);

/* FL_EDATA, naming the model, tensor and element. `offset` is added to the fault's element. */
enum fl_code fl_block_fault(const struct fl_block *block, size_t offset,
			    const struct fl_fault *fault, struct fl_error *err) FL_MUST_USE;
/* The same for the first NaN or infinity in the first `n` rows, if there is one. */
enum fl_code fl_block_check(const struct fl_block *block, size_t n,
			    struct fl_error *err) FL_MUST_USE;
