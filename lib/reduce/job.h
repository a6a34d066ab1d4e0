/* What the steps of fl_reduce_files share. In order, they are: admit the inputs, measure them
 * if the recipe needs that, and combine them. */
#pragma once
#include "model/model.h"
#include "reduce/moments.h"
#include "reduce/reduction.h"
#include "reduce/sweep.h"

/* The inputs that take part in a pass. */
struct fl_active_inputs {
	size_t n;
	struct fl_model **models; /* The base, if there is one, follows the last. */
	struct fl_verdict **verdicts;
	double *weights;
};

struct fl_reduce_job {
	const struct fl_reduction *reduction;
	const struct fl_recipe *recipe;
	struct fl_reduce_result *result;
	struct fl_model **models; /* One for each input; NULL if it would not open. */
	struct fl_model *base;
	const struct fl_layout *layout;
	bool *reduced, *measured, *copied; /* For each tensor. Only reduced floats are measured. */
	bool takes_nan;
	struct fl_moments moments;
	struct fl_active_inputs active;
};

/* paths.c. Call the first before any input is opened, and the second once they are open. */
enum fl_code fl_check_paths(const struct fl_reduction *reduction, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_check_outputs_are_new(const struct fl_reduce_job *job,
				      struct fl_error *err) FL_MUST_USE;

/* admit.c. Open and check the inputs. With skip_bad, a bad one only gets a fault in its verdict. */
enum fl_code fl_admit_inputs(struct fl_reduce_job *job, struct fl_error *err) FL_MUST_USE;
/* Read each good input by itself, and drop those that fail. Returns whether any did. */
bool fl_screen_inputs(struct fl_reduce_job *job);
/* Refuse if a good input, or the base, changed while it was read. */
enum fl_code fl_verify_inputs(struct fl_reduce_job *job, struct fl_error *err) FL_MUST_USE;

/* measure.c. Set each active verdict's norm and factor; and its score and `used`. */
enum fl_code fl_measure_norms(struct fl_reduce_job *job, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_choose_inputs(struct fl_reduce_job *job, struct fl_error *err) FL_MUST_USE;
/* Load part of each active row into `values` as doubles, `stride` apart, with its update clipped by
 * its factor. One more row follows with the origin of the updates: the base, or zeros. */
void fl_load_clipped(const struct fl_reduce_job *job, const struct fl_block *block, size_t offset,
		     size_t count, double *values, size_t stride);

/* combine.c. Write every reduced tensor, and the moments. */
enum fl_code fl_combine(struct fl_reduce_job *job, struct fl_model_output *output,
			struct fl_error *err) FL_MUST_USE;

/* A sweep over the active inputs. The caller sets `wanted` and the callbacks. */
static inline struct fl_sweep fl_active_sweep(const struct fl_reduce_job *job, const char *what,
					      bool with_base)
{
	return (struct fl_sweep){
		.what = what,
		.observer = job->reduction->observer,
		.models = job->active.models,
		.n = job->active.n + with_base,
		.threads = job->reduction->threads,
	};
}
