/* Norms and distances, over the float tensors that are reduced. Differences are taken first and
 * squared in double, in an order that only the layout and the number of inputs decide. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "reduce/job.h"
#include "reduce/kernel/kernels.h"
#include "reduce/rule/distances.h"
#include "reduce/tile.h"

#define SPAN 256 /* Elements of each input at a time. */
#define STRIDE (SPAN + 8) /* A cache line more, to spread the rows over the cache's sets. */
#define RESIDENT_ROWS 12 /* Rows kept in the first-level cache while later rows are compared. */
#define SUMS_MEMORY ((size_t)4 << 20)

struct pass {
	const struct fl_reduce_job *job;
	bool of_pairs, with_base;
	/* A stripe's sums, and their spacing. A gap keeps threads from sharing cache lines. */
	size_t count, stride;
	double *sums;
};

struct worker {
	const struct pass *pass;
	const void **rows;
	double *values; /* The first cache line that starts within `memory`. */
	double memory[];
};

/* Whether an input's update is its difference from the base, rather than the input itself. */
static bool subtracts_base(const struct fl_reduce_job *job)
{
	return job->base && !job->recipe->deltas;
}

static void clip(double *values, const double *origin, double factor, size_t count)
{
	/* A factor is 0 only if the norm overflowed, and then the difference may too. */
	if (factor == 0)
		memcpy(values, origin, count * sizeof(*values));
	else if (factor < 1)
		fl_kernels()->draw_towards(values, origin, factor, count);
}

void fl_load_clipped(const struct fl_reduce_job *job, const struct fl_block *block, size_t offset,
		     size_t count, double *values, size_t stride)
{
	const struct fl_kernels *kernels = fl_kernels();
	const enum fl_dtype dtype = block->tensor->dtype;
	const size_t n = job->active.n, skipped = offset * fl_dtype_size(dtype);
	double *origin = values + n * stride;

	if (subtracts_base(job))
		kernels->widen(origin, (const char *)block->rows[n] + skipped, dtype, count);
	else
		memset(origin, 0, count * sizeof(*origin));
	for (size_t i = 0; i < n; i++, values += stride) {
		kernels->widen(values, (const char *)block->rows[i] + skipped, dtype, count);
		clip(values, origin, job->active.verdicts[i]->factor, count);
	}
}

bool fl_find_updates(const struct fl_reduce_job *job, const struct fl_block *block, size_t offset,
		     size_t count, const void **rows, struct fl_updates *updates)
{
	static const double zeros[FL_TILE];
	const enum fl_dtype dtype = block->tensor->dtype;
	const size_t n = job->active.n, skipped = offset * fl_dtype_size(dtype);

	if (!fl_kernels()->quick_norms || job->adjustment.is_needed || count % FL_UPDATES_STEP)
		return false;
	for (size_t i = 0; i < n; i++)
		rows[i] = (const char *)block->rows[i] + skipped;
	*updates = (struct fl_updates){ rows, zeros, n, count, dtype };
	if (subtracts_base(job))
		updates->origin = (const char *)block->rows[n] + skipped;
	return true;
}

static void *begin(void *context, size_t max_count)
{
	const struct pass *pass = context;
	const size_t size = (pass->job->active.n + 2) * STRIDE * sizeof(double);
	struct worker *worker = fl_alloc(1, sizeof(*worker) + size);

	worker->pass = pass;
	worker->rows = fl_alloc(pass->job->active.n, sizeof(*worker->rows));
	worker->values = worker->memory + -(uintptr_t)worker->memory % 64 / sizeof(double);
	return worker;
}

static void end(void *state)
{
	struct worker *worker = state;

	free(worker->rows);
	free(worker);
}

/* Add the squared distances from rows i to i + 3 to the resident rows, which start at `first`. */
static void add_squares(size_t i, size_t first, const double *values, size_t count, double *sums)
{
	for (size_t k = first; k < first + RESIDENT_ROWS; k += 4) {
		double *const totals[] = { sums + fl_pair(i, k), sums + fl_pair(i + 1, k),
					   sums + fl_pair(i + 2, k), sums + fl_pair(i + 3, k) };

		fl_kernels()->add_distance_square(totals, values + i * STRIDE, values + k * STRIDE,
						  STRIDE, count);
	}
}

/* Add the squared distances from each row after `first` to the resident rows before it. */
static void add_pairs_with(size_t first, const double *values, size_t n, size_t count, double *sums)
{
	const struct fl_kernels *kernels = fl_kernels();

	for (size_t i = first + 1; i < n;)
		if (kernels->add_distance_square && i >= first + RESIDENT_ROWS && i + 4 <= n) {
			add_squares(i, first, values, count, sums);
			i += 4;
		} else {
			kernels->add_distances(sums + fl_pair(i, first), values + i * STRIDE,
					       values + first * STRIDE, STRIDE,
					       FL_MIN(i - first, RESIDENT_ROWS), count);
			i++;
		}
}

static void add_span(const struct pass *pass, double *values, size_t count, double *sums)
{
	const size_t n = pass->job->active.n;

	for (; count % FL_LANES; count++)
		for (size_t i = 0; i <= n; i++)
			values[i * STRIDE + count] = 0;
	if (pass->of_pairs)
		for (size_t first = 0; first < n; first += RESIDENT_ROWS)
			add_pairs_with(first, values, n, count, sums);
	else
		fl_kernels()->add_distances(sums, values + n * STRIDE, values, STRIDE, n, count);
}

static enum fl_code visit(void *state, const struct fl_block *block, struct fl_error *err)
{
	const struct worker *worker = state;
	const struct pass *pass = worker->pass;
	const size_t n = fl_active_rows(pass->job, pass->with_base);
	double *sums = pass->sums + block->stripe * pass->stride;

	if (!pass->job->takes_nan && !pass->job->recipe->deltas &&
	    fl_block_hide_mask(block, 0, n, NULL, err) > FL_NO)
		return fl_failure(err);
	for (size_t offset = 0; offset < block->count; offset += SPAN) {
		const size_t count = FL_MIN(block->count - offset, SPAN);
		struct fl_updates updates;

		if (!pass->of_pairs &&
		    fl_find_updates(pass->job, block, offset, count, worker->rows, &updates)) {
			fl_kernels()->quick_norms(sums, &updates);
			continue;
		}
		if (pass->job->adjustment.is_needed)
			fl_load_adjusted(pass->job, block, offset, count, worker->values, STRIDE,
					 false);
		else
			fl_load_clipped(pass->job, block, offset, count, worker->values, STRIDE);
		add_span(pass, worker->values, count, sums);
	}
	if (pass->job->takes_nan || fl_kernels()->fit(sums, pass->count, FL_F64))
		return FL_OK;
	return fl_block_check(block, n, err);
}

/* The caller frees *sums, after a failure too. */
static enum fl_code sum_squares(const struct fl_reduce_job *job, bool of_pairs, double **sums,
				struct fl_error *err)
{
	const size_t count = of_pairs ? fl_pair_count(job->active.n) : job->active.n;
	struct pass pass = { job, of_pairs, subtracts_base(job), count, count + 8 };
	struct fl_sweep sweep =
		fl_active_sweep(job, of_pairs ? "comparing" : "measuring", pass.with_base);

	sweep.stripes =
		FL_MAX(2, FL_MIN(SUMS_MEMORY / sizeof(double) / pass.stride, FL_STRIPES_MAX));
	sweep.wanted = job->plan.measured;
	sweep.context = &pass;
	sweep.begin = begin;
	sweep.visit = visit;
	sweep.end = end;
	*sums = pass.sums = fl_alloc(sweep.stripes * pass.stride, sizeof(double));
	FL_TRY(fl_sweep(&sweep, err));
	for (size_t stripe = 1; stripe < sweep.stripes; stripe++)
		for (size_t i = 0; i < count; i++)
			pass.sums[i] += pass.sums[stripe * pass.stride + i];
	return FL_OK;
}

enum fl_code fl_measure_norms(struct fl_reduce_job *job, struct fl_error *err)
{
	const double limit = job->recipe->clip;
	double *sums;
	const enum fl_code code = sum_squares(job, false, &sums, err);

	for (size_t i = 0; i < job->active.n && code == FL_OK; i++) {
		struct fl_verdict *verdict = job->active.verdicts[i];

		verdict->norm = sqrt(sums[i]);
		if (limit > 0)
			verdict->factor = verdict->norm > limit ? limit / verdict->norm : 1;
	}
	free(sums);
	return code;
}

enum fl_code fl_choose_inputs(struct fl_reduce_job *job, struct fl_error *err)
{
	double *sums;
	const enum fl_code code = sum_squares(job, true, &sums, err);
	const struct fl_distances distances = {
		.method = &job->recipe->method,
		.n = job->active.n,
		.squared = sums,
		.chosen = fl_alloc(job->active.n, sizeof(bool)),
		.scores = fl_alloc(job->active.n, sizeof(double)),
	};

	if (code == FL_OK)
		distances.method->rule->choose(&distances);
	for (size_t i = 0; i < distances.n && code == FL_OK; i++) {
		job->active.verdicts[i]->used = distances.chosen[i];
		job->active.verdicts[i]->score = distances.scores[i];
	}
	free(distances.chosen);
	free(distances.scores);
	free(sums);
	return code;
}
