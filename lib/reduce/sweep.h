/* One pass over models that share a layout, in blocks that stay in the cache, on many threads.
 *
 * Consecutive blocks form stripes, and one thread takes a stripe's blocks in order. Blocks and
 * stripes do not depend on the number of threads, so neither do sums that are kept by stripe. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "model/model.h"
#include "reduce/fault.h"

#define FL_STRIPES_MAX 256

/* Part of one tensor, from each model. It starts at a multiple of FL_TILE elements. */
struct fl_block {
	size_t stripe, index; /* `index` is the tensor's index in the layout. */
	const struct fl_tensor *tensor; /* Its type is the widest in which a model holds it. */
	uint64_t first;
	size_t count;
	bool is_last; /* It is the last block of its stripe or of its tensor. */
	const void *const *rows; /* A visit may change their elements. */
	struct fl_model *const *models;
};

struct fl_sweep {
	const char *what; /* The pass's name in progress reports. */
	const struct fl_observer *observer;
	struct fl_model *const *models;
	size_t n;
	const bool *wanted; /* For each tensor, whether to visit it. */
	size_t stripes; /* 0: FL_STRIPES_MAX. */
	unsigned threads; /* 0: chosen from the CPUs and the memory that each thread takes. */

	/* `visit` gets the state that `begin` made for its thread, or `context` if `begin` is NULL.
	 * `max_count` is the number of elements in the largest block. */
	void *context;
	void *(*begin)(void *context, size_t max_count);
	/* Whether to pass over a block without reading it. It may be NULL. */
	bool (*skips)(void *state, const struct fl_block *block);
	enum fl_code (*visit)(void *state, const struct fl_block *block, struct fl_error *err);
	void (*end)(void *state);
};

/* If several blocks fail, the earliest one's error is returned. */
enum fl_code fl_sweep(const struct fl_sweep *sweep, struct fl_error *err) FL_MUST_USE;
unsigned fl_default_threads(void);

/* FL_EDATA, naming the model, tensor and element. `offset` is added to the fault's element. */
enum fl_code fl_block_fault(const struct fl_block *block, size_t offset,
			    const struct fl_fault *fault, struct fl_error *err) FL_MUST_USE;
/* The same for the first NaN or infinity in the first `n` rows, if there is one. */
enum fl_code fl_block_check(const struct fl_block *block, size_t n,
			    struct fl_error *err) FL_MUST_USE;
/* If the last of the first `n` rows has infinities, as an attention mask does, check that the rows
 * from `first` on all have the same, and replace them by zeros, so that differences stay finite.
 * FL_NO if it has none. Otherwise `mask`, unless it is NULL, gets that row as it was. */
enum fl_code fl_block_hide_mask(const struct fl_block *block, size_t first, size_t n, void *mask,
				struct fl_error *err) FL_MUST_USE;
