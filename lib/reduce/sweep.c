#include "reduce/sweep.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/threads.h"
#include "reduce/cast.h"
#include "reduce/tile.h"

/* All rows of a block should stay in the cache. But reads must be long enough to pay for
 * their system calls, as far as memory allows. */
#define CACHE_SIZE ((size_t)1536 << 10)
#define WORTHWHILE_READ ((size_t)32 << 10)
#define THREAD_MEMORY ((size_t)8 << 20)
#define LONGEST_ROW ((size_t)128 << 10)
#define SHORTEST_ROW (FL_TILE * sizeof(double))
#define STRIPE_BLOCKS 8 /* Blocks per stripe, or more in large models, to keep I/O sequential. */
#define SWEEP_MEMORY ((size_t)10 << 20) /* For all threads' rows, unless `threads` is given. */
#define CACHE_LINE 64

struct run {
	const struct fl_sweep *sweep;
	struct fl_tensor *tensors; /* Those of the layout, with the types and counts to read. */
	size_t row_size;
	size_t max_count, max_bytes; /* The most elements, and bytes, in any one row. */
	uint64_t *first_blocks; /* Each tensor's first block, and then the number of blocks. */
	uint64_t blocks, bytes;
	size_t stripes;
	atomic_size_t next_stripe, failed_stripe;
	_Atomic uint64_t bytes_done;
	pthread_mutex_t lock; /* For failed_stripe and err together. */
	struct fl_error *err;
};

unsigned fl_default_threads(void)
{
	return FL_MIN(fl_cpu_count(), 16); /* More threads only wait for memory. */
}

static size_t row_size_for(size_t n)
{
	size_t size = LONGEST_ROW;

	while (size > WORTHWHILE_READ && size * n > CACHE_SIZE)
		size /= 2;
	while (size > SHORTEST_ROW && size * n > THREAD_MEMORY)
		size /= 2;
	return size;
}

static void plan(struct run *run)
{
	const struct fl_sweep *sweep = run->sweep;
	const struct fl_layout *layout = fl_model_layout(sweep->models[0]);

	run->tensors = fl_alloc(layout->count, sizeof(*run->tensors));
	run->row_size = row_size_for(sweep->n);
	run->first_blocks = fl_alloc(layout->count + 1, sizeof(*run->first_blocks));
	for (size_t i = 0; i < layout->count; i++) {
		struct fl_tensor *tensor = &run->tensors[i];

		if (sweep->wanted[i]) {
			*tensor = layout->tensors[i];
			tensor->dtype = fl_models_widest(sweep->models, sweep->n, i);
			tensor->count = fl_model_holding(sweep->models[0], i).count;
		}

		const uint64_t bytes = fl_tensor_bytes(tensor);
		const size_t longest = FL_MIN(bytes, run->row_size);

		run->max_count = FL_MAX(run->max_count, longest / fl_dtype_size(tensor->dtype));
		run->max_bytes = FL_MAX(run->max_bytes, longest);
		run->bytes += bytes;
		run->blocks += (bytes + run->row_size - 1) / run->row_size;
		run->first_blocks[i + 1] = run->blocks;
	}
	run->stripes = FL_MIN((run->blocks + STRIPE_BLOCKS - 1) / STRIPE_BLOCKS,
			      sweep->stripes ? sweep->stripes : FL_STRIPES_MAX);
	run->failed_stripe = run->stripes;
}

static unsigned threads_for(const struct run *run)
{
	const size_t affordable = FL_MAX(SWEEP_MEMORY / (run->row_size * run->sweep->n), 2);
	const size_t usual = FL_MIN(fl_default_threads(), affordable);

	return (unsigned)FL_MIN(run->sweep->threads ? run->sweep->threads : usual, run->stripes);
}

/* A row of a narrower type is read into `spare`, and widened from there. */
static enum fl_code read_row(const struct fl_block *block, size_t i, void *spare,
			     struct fl_error *err)
{
	const enum fl_dtype dtype = fl_model_holding(block->models[i], block->index).dtype;
	void *row = (void *)block->rows[i];

	FL_TRY(fl_model_read(block->models[i], block->index, block->first, block->count,
			     dtype == block->tensor->dtype ? row : spare, err));
	if (dtype != block->tensor->dtype)
		fl_cast(row, block->tensor->dtype, spare, dtype, block->count);
	return FL_OK;
}

/* A thread meets blocks in rising order, so it need only search on from its last tensor. */
static void find_block(const struct run *run, uint64_t number, struct fl_block *block)
{
	while (run->first_blocks[block->index + 1] <= number)
		block->index++;
	block->tensor = &run->tensors[block->index];

	const size_t length = run->row_size / fl_dtype_size(block->tensor->dtype);

	block->first = (number - run->first_blocks[block->index]) * length;
	block->count = FL_MIN(block->tensor->count - block->first, length);
}

static enum fl_code take_stripe(struct run *run, void *state, struct fl_block *block,
				struct fl_error *err)
{
	const struct fl_sweep *sweep = run->sweep;
	const uint64_t end = run->blocks * (block->stripe + 1) / run->stripes;

	for (uint64_t number = run->blocks * block->stripe / run->stripes;
	     number < end && block->stripe < run->failed_stripe; number++) {
		find_block(run, number, block);
		if (sweep->skips && sweep->skips(state, block))
			continue;
		for (size_t i = 0; i < sweep->n; i++)
			FL_TRY(read_row(block, i, (void *)block->rows[sweep->n], err));
		block->is_last = number + 1 == FL_MIN(end, run->first_blocks[block->index + 1]);
		FL_TRY(sweep->visit(state, block, err));
		run->bytes_done += block->count * fl_dtype_size(block->tensor->dtype);
		fl_progress(sweep->observer, sweep->what, atomic_load(&run->bytes_done),
			    run->bytes);
	}
	return FL_OK;
}

static void note_failure(struct run *run, size_t stripe, const struct fl_error *err)
{
	pthread_mutex_lock(&run->lock);
	if (stripe < run->failed_stripe) {
		run->failed_stripe = stripe;
		*run->err = *err;
	}
	pthread_mutex_unlock(&run->lock);
}

static void work(void *context, unsigned thread)
{
	struct run *run = context;
	const struct fl_sweep *sweep = run->sweep;
	/* The extra line keeps the rows from all falling on the same sets of the cache. */
	const size_t stride = (run->max_bytes / CACHE_LINE + 1) * CACHE_LINE;
	char *memory = fl_resize(NULL, sweep->n + 2, stride);
	const void **rows = fl_alloc(sweep->n + 1, sizeof(*rows));
	void *state = sweep->begin ? sweep->begin(sweep->context, run->max_count) : sweep->context;
	struct fl_block block = { .rows = rows, .models = sweep->models };
	struct fl_error err;

	for (size_t i = 0; i <= sweep->n; i++)
		rows[i] = memory + -(uintptr_t)memory % CACHE_LINE + i * stride;
	while ((block.stripe = run->next_stripe++) < run->failed_stripe)
		if (take_stripe(run, state, &block, &err) != FL_OK)
			note_failure(run, block.stripe, &err);
	if (sweep->end)
		sweep->end(state);
	free(rows);
	free(memory);
}

enum fl_code fl_sweep(const struct fl_sweep *sweep, struct fl_error *err)
{
	struct run run = {
		.sweep = sweep,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.err = err,
	};

	plan(&run);
	fl_parallel(threads_for(&run), work, &run);
	free(run.first_blocks);
	free(run.tensors);
	return run.failed_stripe < run.stripes ? fl_failure(err) : FL_OK;
}

enum fl_code fl_block_fault(const struct fl_block *block, size_t offset,
			    const struct fl_fault *fault, struct fl_error *err)
{
	const bool overflows = fault->kind == FL_FAULT_OVERFLOW;

	fl_error_set(err, FL_EDATA, "element %" PRIu64 " %s%s%s",
		     block->first + offset + fault->element, fl_fault_text(fault),
		     overflows ? " " : "", overflows ? fl_dtype_name(block->tensor->dtype) : "");
	return fl_fail_in_tensor(
		err, overflows ? "the result" : fl_model_name(block->models[fault->input]),
		block->tensor);
}

enum fl_code fl_block_check(const struct fl_block *block, size_t n, struct fl_error *err)
{
	struct fl_fault fault;

	if (fl_all_finite(block->tensor->dtype, block->rows, n, block->count, &fault))
		return FL_OK;
	return fl_block_fault(block, 0, &fault, err);
}

enum fl_code fl_block_hide_mask(const struct fl_block *block, size_t first, size_t n, void *mask,
				struct fl_error *err)
{
	const enum fl_dtype dtype = block->tensor->dtype;
	const size_t size = fl_dtype_size(dtype);
	const char *last = block->rows[n - 1];
	struct fl_fault fault;

	if (fl_all_finite(dtype, block->rows + n - 1, 1, block->count, &fault))
		return FL_NO;
	if (!fl_all_sound(dtype, block->rows + first, n - first, block->count, &fault)) {
		fault.input += first;
		return fl_block_fault(block, 0, &fault, err);
	}
	if (mask)
		memcpy(mask, last, block->count * size);
	for (size_t i = 0; i < block->count; i++)
		if (isinf(fl_dtype_load(dtype, last + i * size)))
			for (size_t row = first; row < n; row++)
				memset((char *)block->rows[row] + i * size, 0, size);
	return FL_OK;
}
