/* The pass that writes. Most blocks go straight through the reducer. With clipping, noise,
 * deltas, an optimiser or a change of type, floats stay in double through each of those and are
 * rounded once. */
#include <math.h>
#include <openssl/rand.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "base/random.h"
#include "reduce/cast.h"
#include "reduce/job.h"
#include "reduce/kernel/kernels.h"
#include "reduce/reducer.h"
#include "reduce/tile.h"

#define STRIDE (FL_TILE + 8)
#define WRITE_SIZE ((size_t)512 << 10) /* Linux caches long writes in larger, cheaper pages. */

struct plan {
	const struct fl_reduce_job *job;
	struct fl_model_output *output;
	double sigma; /* Of the Gaussian noise, or 0. */
	bool has_base; /* Its row follows the inputs' in each block. */
	bool scales; /* At least one input's update is clipped or adjusted. */
	double *factors; /* For clipping, of each input. */
	bool has_zero_factor; /* The quick kernel would multiply an overflow by it. */
};

struct worker {
	const struct plan *plan;
	struct fl_reducer *reducer, *adder;
	char *pending, *result; /* Results not yet written, and where the next goes. */
	double *moments[2], *scaled, *changes;
	char *mask; /* The base's row as it was, if its infinities are hidden. */
	const void **rows;
};

static void *begin(void *context, size_t max_count)
{
	const struct plan *plan = context;
	const struct fl_reduce_job *job = plan->job;
	const struct fl_method sum = { .rule = fl_rule_named("sum") };
	struct worker *worker = fl_alloc(1, sizeof(*worker));
	struct fl_error err;

	/* Neither call can fail: the method and the weights were checked before this pass. */
	if (fl_reducer_new(&worker->reducer, &job->recipe->method, job->active.weights,
			   job->active.n, &err) != FL_OK ||
	    fl_reducer_new(&worker->adder, &sum, NULL, 2, &err) != FL_OK)
		abort();
	worker->plan = plan;
	worker->result = worker->pending =
		fl_resize(NULL, WRITE_SIZE + max_count * sizeof(double), 1);
	worker->rows = fl_alloc(job->active.n, sizeof(*worker->rows));
	for (size_t kind = 0; kind < job->moments.kinds; kind++)
		worker->moments[kind] = fl_resize(NULL, max_count, sizeof(double));
	if (plan->has_base)
		worker->mask = fl_resize(NULL, max_count, sizeof(double));
	if (job->reduction->change)
		worker->changes = fl_resize(NULL, max_count, sizeof(double));
	if (plan->scales)
		worker->scaled = fl_resize(NULL, (job->active.n + 1) * STRIDE, sizeof(double));
	return worker;
}

static void end(void *state)
{
	struct worker *worker = state;

	fl_reducer_free(worker->reducer);
	fl_reducer_free(worker->adder);
	free(worker->pending);
	free(worker->rows);
	free(worker->moments[0]);
	free(worker->moments[1]);
	free(worker->scaled);
	free(worker->changes);
	free(worker->mask);
	free(worker);
}

static enum fl_dtype result_type(const struct worker *worker, const struct fl_block *block)
{
	return worker->plan->job->plan.layout.tensors[block->index].dtype;
}

static enum fl_code ask_for_change(const struct worker *worker, const struct fl_block *block,
				   struct fl_error *err)
{
	const struct fl_reduction *reduction = worker->plan->job->reduction;

	return reduction->change ?
		       reduction->change(reduction->change_context, block, worker->changes, err) :
		       FL_OK;
}

static enum fl_code reduce_directly(const struct worker *worker, const struct fl_block *block,
				    struct fl_error *err)
{
	const struct fl_reduce_job *job = worker->plan->job;
	const enum fl_dtype dtype = block->tensor->dtype;
	struct fl_fault fault;

	FL_TRY(ask_for_change(worker, block, err));

	bool ok = fl_reduce_block(worker->reducer, dtype, block->rows, block->count, worker->result,
				  &fault);

	if (ok && job->recipe->deltas) {
		const void *terms[] = { block->rows[job->active.n], worker->result };

		ok = fl_reduce_block(worker->adder, dtype, terms, block->count, worker->result,
				     &fault);
	}
	return ok ? FL_OK : fl_block_fault(block, 0, &fault, err);
}

/* Up to FL_TILE elements of a block, and their results in double. */
struct span {
	const struct fl_block *block;
	size_t offset, count;
	double values[FL_TILE];
};

/* With a seed, the noise depends only on the round, the tensor's name and the span's position.
 * Without one, it comes from a cryptographic generator. */
static enum fl_code add_noise(const struct plan *plan, struct span *span, struct fl_error *err)
{
	const struct fl_reduce_job *job = plan->job;
	const char *name = span->block->tensor->name;
	uint64_t bits[2 * FL_TILE];
	const size_t size = 2 * span->count * sizeof(*bits);

	if (job->recipe->has_noise_seed) {
		const uint64_t seed =
			fl_random_stream(job->recipe->noise_seed, job->reduction->round).state;
		struct fl_random random = fl_random_stream(fl_checksum(name, strlen(name), seed),
							   span->block->first + span->offset);

		for (size_t i = 0; i < 2 * span->count; i++)
			bits[i] = fl_random_next(&random);
	} else if (RAND_priv_bytes((unsigned char *)bits, (int)size) != 1) {
		return fl_fail(err, FL_EIO, "--noise: the secure random generator failed");
	}
	fl_kernels()->add_normals(span->values, bits, plan->sigma, span->count);
	return FL_OK;
}

static enum fl_code reduce_span(const struct worker *worker, struct span *span,
				struct fl_error *err)
{
	const struct plan *plan = worker->plan;
	const struct fl_block *block = span->block;
	const enum fl_dtype dtype = block->tensor->dtype;
	const size_t skipped = span->offset * fl_dtype_size(dtype);
	struct fl_updates updates;
	struct fl_fault fault;

	if (plan->scales && !plan->has_zero_factor &&
	    fl_find_updates(plan->job, block, span->offset, span->count, worker->rows, &updates) &&
	    fl_reduce_clipped_quickly(worker->reducer, &updates, plan->factors, span->values))
		return FL_OK;
	if (plan->job->adjustment.is_needed)
		fl_load_adjusted(plan->job, block, span->offset, span->count, worker->scaled,
				 STRIDE, true);
	else if (plan->scales)
		fl_load_clipped(plan->job, block, span->offset, span->count, worker->scaled,
				STRIDE);
	for (size_t i = 0; i < plan->job->active.n; i++)
		worker->rows[i] = plan->scales ? (char *)(worker->scaled + i * STRIDE) :
						 (const char *)block->rows[i] + skipped;
	if (!fl_reduce_block_wide(worker->reducer, plan->scales ? FL_F64 : dtype, worker->rows,
				  span->count, span->values, &fault))
		return fl_block_fault(block, span->offset, &fault, err);
	return FL_OK;
}

static enum fl_code aggregate(const struct worker *worker, struct span *span, struct fl_error *err)
{
	const struct plan *plan = worker->plan;

	FL_TRY(reduce_span(worker, span, err));
	for (size_t i = 0; worker->changes && i < span->count; i++)
		span->values[i] += worker->changes[span->offset + i];
	return plan->sigma == 0 ? FL_OK : add_noise(plan, span, err);
}

static void add_base(const struct fl_reduce_job *job, struct span *span, double sign)
{
	const enum fl_dtype dtype = span->block->tensor->dtype;
	const void *base = (const char *)span->block->rows[job->active.n] +
			   span->offset * fl_dtype_size(dtype);

	fl_kernels()->add_rows(span->values, &base, &sign, 1, dtype, 0, span->count);
}

static void apply_to_base(const struct worker *worker, struct span *span)
{
	const struct fl_reduce_job *job = worker->plan->job;
	const struct fl_recipe *recipe = job->recipe;
	const bool steps = fl_moments_cover(&job->moments, span->block->index);
	const bool is_difference = recipe->deltas || job->adjustment.is_needed;

	if (steps && !is_difference)
		add_base(job, span, -1);
	if (steps)
		fl_optimizer_step(recipe->optimizer, &recipe->tuning, job->moments.step,
				  span->values, worker->moments[0] + span->offset,
				  worker->moments[1] ? worker->moments[1] + span->offset : NULL,
				  span->count);
	if (steps || is_difference)
		add_base(job, span, 1);
}

/* Round a span to the result's type. With a base, fl_block_hide_mask has removed the infinities
 * that are allowed, so a value that is not finite is an input's fault or an overflow. Without a
 * base, it is one that the rule lets through. */
static enum fl_code store(const struct worker *worker, const struct span *span,
			  struct fl_error *err)
{
	const struct plan *plan = worker->plan;
	struct fl_tensor tensor = *span->block->tensor;
	struct fl_block block = *span->block;
	struct fl_fault fault = { .element = span->count };

	tensor.dtype = result_type(worker, &block);

	char *row = worker->result + span->offset * fl_dtype_size(tensor.dtype);

	if (fl_kernels()->fit(span->values, span->count, tensor.dtype)) {
		fl_kernels()->narrow(row, span->values, tensor.dtype, span->count);
		return FL_OK;
	}
	if (plan->has_base &&
	    !fl_all_finite(FL_F64, (const void *[]){ span->values }, 1, span->count, &fault))
		FL_TRY(fl_block_check(&block, plan->job->active.n + 1, err));
	fault = (struct fl_fault){ FL_FAULT_OVERFLOW,
				   .element = fl_cast(row, tensor.dtype, span->values, FL_F64,
						      fault.element) };
	block.tensor = &tensor;
	return fault.element == span->count ? FL_OK :
					      fl_block_fault(&block, span->offset, &fault, err);
}

/* Put the base's infinities back into the result. */
static void restore_mask(const struct worker *worker, const struct fl_block *block)
{
	const enum fl_dtype from = block->tensor->dtype, to = result_type(worker, block);

	for (size_t i = 0; i < block->count; i++) {
		const double value = fl_dtype_load(from, worker->mask + i * fl_dtype_size(from));

		if (isinf(value))
			fl_dtype_store(to, worker->result + i * fl_dtype_size(to), value);
	}
}

static enum fl_code reduce_in_double(const struct worker *worker, const struct fl_block *block,
				     struct fl_error *err)
{
	const struct fl_reduce_job *job = worker->plan->job;
	const struct fl_moments *moments = &job->moments;
	const bool steps = fl_moments_cover(moments, block->index);
	const size_t n = job->active.n;
	const enum fl_code hiding =
		worker->plan->has_base ?
			fl_block_hide_mask(block, job->recipe->deltas ? n : 0,
					   fl_active_rows(job, true), worker->mask, err) :
			FL_NO;
	struct span span = { .block = block };

	if (hiding > FL_NO)
		return hiding;
	FL_TRY(ask_for_change(worker, block, err));
	/* min and max could hide an infinity. */
	if (worker->plan->has_base && job->recipe->method.rule->traits & FL_RULE_TAKES_NAN)
		FL_TRY(fl_block_check(block, n, err));
	if (steps)
		FL_TRY(fl_moments_read(moments, block->index, block->first, block->count,
				       worker->moments, err));
	for (; span.offset < block->count; span.offset += FL_TILE) {
		span.count = FL_MIN(block->count - span.offset, FL_TILE);
		FL_TRY(aggregate(worker, &span, err));
		apply_to_base(worker, &span);
		if (worker->plan->has_base)
			fl_guard_variances(job, block, span.values, span.count);
		FL_TRY(store(worker, &span, err));
	}
	if (hiding == FL_OK)
		restore_mask(worker, block);
	if (!steps)
		return FL_OK;
	return fl_moments_write(moments, block->index, block->first, block->count, worker->moments,
				err);
}

static enum fl_code write_when_due(struct worker *worker, const struct fl_block *block,
				   struct fl_error *err)
{
	const size_t size = fl_dtype_size(result_type(worker, block));
	const size_t count = (size_t)(worker->result - worker->pending) / size + block->count;

	worker->result += block->count * size;
	if (!block->is_last && count * size < WRITE_SIZE)
		return FL_OK;
	worker->result = worker->pending;
	return fl_model_write(worker->plan->output, block->index,
			      block->first + block->count - count, count, worker->pending, err);
}

static enum fl_code visit(void *state, const struct fl_block *block, struct fl_error *err)
{
	struct worker *worker = state;

	fl_note_differences(worker->plan->job, block);
	if (fl_dtype_is_float(block->tensor->dtype) &&
	    (worker->plan->has_base || result_type(worker, block) != block->tensor->dtype))
		FL_TRY(reduce_in_double(worker, block, err));
	else
		FL_TRY(reduce_directly(worker, block, err));
	return write_when_due(worker, block, err);
}

/* Sigma is the multiplier times the most that one clipped input can move the result. */
static double noise_sigma(const struct fl_reduce_job *job)
{
	const struct fl_recipe *recipe = job->recipe;
	double largest = 0, shares = 0;

	for (size_t i = 0; i < job->active.n; i++)
		largest = fmax(largest, job->active.weights[i]);
	for (size_t i = 0; i < job->active.n; i++)
		shares += job->active.weights[i] / largest;
	return recipe->noise * recipe->clip /
	       (recipe->method.rule->traits & FL_RULE_WEIGHTED ? shares : 1);
}

enum fl_code fl_combine(struct fl_reduce_job *job, struct fl_model_output *output,
			struct fl_error *err)
{
	struct plan plan = { job, output, noise_sigma(job),
			     fl_recipe_needs_base(job->recipe) || job->reduction->change ||
				     job->adjustment.is_needed,
			     job->adjustment.is_needed };
	struct fl_sweep sweep = fl_active_sweep(job, "reducing", plan.has_base);

	FL_TRY(fl_moments_begin(&job->moments, err));
	plan.factors = fl_alloc(job->active.n, sizeof(*plan.factors));
	for (size_t i = 0; i < job->active.n; i++) {
		plan.factors[i] = job->active.verdicts[i]->factor;
		plan.scales |= plan.factors[i] < 1;
		plan.has_zero_factor |= plan.factors[i] == 0;
	}
	sweep.wanted = job->plan.reduced;
	sweep.context = &plan;
	sweep.begin = begin;
	sweep.visit = visit;
	sweep.end = end;

	const enum fl_code code = fl_sweep(&sweep, err);

	free(plan.factors);
	return code;
}
