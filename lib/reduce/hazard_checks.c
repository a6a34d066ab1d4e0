/* Watching for the hazards of hazards.c while blocks are combined, and warning of them after. */
#include <math.h>
#include <string.h>

#include "model/settings.h"
#include "reduce/job.h"

static unsigned traits_of(const struct fl_reduce_job *job, const struct fl_block *block)
{
	return job->plan.hazards[block->index] ? job->plan.hazards[block->index]->traits : 0;
}

static void note_hazard(const struct fl_reduce_job *job, const struct fl_block *block)
{
	__atomic_store_n(&job->plan.spoilt_by[block->index], job->plan.hazards[block->index],
			 __ATOMIC_RELAXED);
}

void fl_note_differences(const struct fl_reduce_job *job, const struct fl_block *block)
{
	const size_t size = block->count * fl_dtype_size(block->tensor->dtype);

	for (size_t i = 1; traits_of(job, block) & FL_HAZARD_DIFFERS && i < job->active.n; i++)
		if (memcmp(block->rows[0], block->rows[i], size) != 0)
			note_hazard(job, block);
}

/* Whether the base is positive throughout the block, and no whole model among the inputs is
 * negative anywhere. A bias that starts at zero thus does not look like a variance. */
static bool looks_like_variance(const struct fl_reduce_job *job, const struct fl_block *block)
{
	const enum fl_dtype dtype = block->tensor->dtype;
	const size_t n = job->active.n;

	for (size_t row = job->recipe->deltas ? n : 0; row <= n; row++)
		for (size_t i = 0; i < block->count; i++) {
			const double value = fl_dtype_load(dtype, (const char *)block->rows[row] +
									  i * fl_dtype_size(dtype));

			if (value < 0 || (value == 0 && row == n))
				return false;
		}
	return true;
}

void fl_guard_variances(const struct fl_reduce_job *job, const struct fl_block *block,
			double *values, size_t count)
{
	const unsigned traits = traits_of(job, block);
	bool is_negative = false;

	for (size_t i = 0; traits & (FL_HAZARD_VARIANCE | FL_HAZARD_MAYBE_VARIANCE) && i < count;
	     i++) {
		is_negative |= values[i] < 0;
		if (traits & FL_HAZARD_VARIANCE)
			values[i] = fabs(values[i]);
	}
	if (is_negative && (traits & FL_HAZARD_VARIANCE || looks_like_variance(job, block)))
		note_hazard(job, block);
}

void fl_warn_of_result(const struct fl_reduce_job *job)
{
	if (job->plan.lacking)
		fl_warn(job->reduction->observer,
			"%s: it lacks tensor %s or has another shape, so that and any like it are copied from %s",
			fl_model_name(job->plan.lacking), job->plan.lacked,
			fl_model_name(job->plan.source));
	fl_warn_of_hazards(job->layout, job->plan.spoilt_by, job->reduction->observer);
	fl_warn_of_settings(job->active.models, job->active.n, !job->plan.lora,
			    job->reduction->observer);
}
