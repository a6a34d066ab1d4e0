/* Updates that are stale, or are the result of part of a task's work. Each becomes a difference
 * from its own base, which is divided by the share of work, clipped, and discounted for its
 * staleness.
 *
 * Running statistics are left as they are. They follow the data within a few steps, so a difference
 * that was scaled up or came late would overshoot. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "reduce/job.h"
#include "reduce/kernel/kernels.h"

#define LEAST_WORK 0.1 /* A smaller share counts as this one, which bounds the noise. */

static enum fl_code open_own_base(struct fl_reduce_job *job, size_t input, struct fl_error *err)
{
	const struct fl_reduce_input *inputs = job->reduction->inputs->items;
	const struct fl_model_options options = fl_recipe_model_options(job->recipe, job->base);
	struct fl_adjustment *adjustment = &job->adjustment;

	for (size_t i = 0; i < input; i++)
		if (fl_text_is(inputs[i].base, inputs[input].base)) {
			adjustment->base_rows[input] = adjustment->base_rows[i];
			return FL_OK;
		}
	FL_TRY(fl_model_open(&adjustment->bases[adjustment->base_count], inputs[input].base,
			     &options, err));
	adjustment->base_rows[input] = ++adjustment->base_count;
	return FL_OK;
}

enum fl_code fl_adjustment_open(struct fl_reduce_job *job, struct fl_error *err)
{
	const struct fl_reduce_inputs *inputs = job->reduction->inputs;
	struct fl_adjustment *adjustment = &job->adjustment;
	struct fl_patterns plain = job->recipe->plain;

	for (size_t i = 0; i < inputs->count; i++)
		adjustment->is_needed |= inputs->items[i].staleness || inputs->items[i].work;
	if (!adjustment->is_needed)
		return FL_OK;
	job->takes_nan = false;
	adjustment->bases = fl_alloc(inputs->count, sizeof(struct fl_model *));
	adjustment->base_rows = fl_alloc(inputs->count, sizeof(size_t));
	adjustment->is_plain = fl_alloc(job->layout->count, sizeof(bool));
	if (!job->recipe->optimizer)
		fl_default_plain(&plain);
	for (size_t i = 0; i < job->layout->count; i++)
		adjustment->is_plain[i] = fl_patterns_match(&plain, job->layout->tensors[i].name);
	for (size_t i = 0; i < inputs->count; i++)
		if (inputs->items[i].base)
			FL_TRY(open_own_base(job, i, err));
	return FL_OK;
}

void fl_adjustment_close(struct fl_adjustment *adjustment)
{
	for (size_t i = 0; i < adjustment->base_count; i++)
		fl_model_close(adjustment->bases[i]);
	free(adjustment->bases);
	free(adjustment->base_rows);
	free(adjustment->is_plain);
}

void fl_load_adjusted(const struct fl_reduce_job *job, const struct fl_block *block, size_t offset,
		      size_t count, double *values, size_t stride, bool discounts)
{
	const enum fl_dtype dtype = block->tensor->dtype;
	const size_t n = job->active.n, skipped = offset * fl_dtype_size(dtype);
	const bool is_plain = job->adjustment.is_plain[block->index];
	double *origin = values + n * stride;

	memset(origin, 0, count * sizeof(*origin));
	for (size_t i = 0; i < n; i++, values += stride) {
		const struct fl_verdict *verdict = job->active.verdicts[i];
		const size_t number = (size_t)(verdict - job->result->verdicts);
		const struct fl_reduce_input *input = &job->reduction->inputs->items[number];
		double factor = verdict->factor < 1 ? verdict->factor : 1;

		fl_kernels()->widen(values, (const char *)block->rows[i] + skipped, dtype, count);
		if (!job->recipe->deltas) {
			const size_t row = n + (is_plain ? 0 : job->adjustment.base_rows[number]);
			const void *base = (const char *)block->rows[row] + skipped;

			fl_kernels()->add_rows(values, &base, &(double){ -1 }, 1, dtype, 0, count);
		}
		if (input->work && !is_plain)
			factor /= fmax(input->work, LEAST_WORK);
		if (discounts && !is_plain)
			factor /= sqrt(1.0 + input->staleness);
		/* A factor is 0 only if the norm overflowed, and then the difference may too. */
		if (factor == 0)
			memset(values, 0, count * sizeof(*values));
		fl_kernels()->draw_towards(values, origin, factor, count);
	}
}
