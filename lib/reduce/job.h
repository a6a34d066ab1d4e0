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
	struct fl_model **models; /* One for each source; NULL if it would not open. */
	struct fl_model *base;
	const struct fl_layout *layout;
	bool *reduced, *measured, *copied; /* For each tensor. Only reduced floats are measured. */
	bool takes_nan;
	struct fl_moments moments;
	struct fl_active_inputs active;
};

/* paths.c. The first is for before anything is opened, and the second for after. */
enum fl_code fl_check_paths(const struct fl_reduction *reduction, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_check_outputs_are_new(const struct fl_reduce_job *job,
				      struct fl_error *err) FL_MUST_USE;

/* admit.c. With skip_bad, an input that fails gets a fault in its verdict, and is no failure. */
enum fl_code fl_admit_inputs(struct fl_reduce_job *job, struct fl_error *err) FL_MUST_USE;
/* Read each good input through alone. Returns whether that found any to drop. */
bool fl_screen_inputs(struct fl_reduce_job *job);
/* Refuse if a good input, or the base, changed while it was read. */
enum fl_code fl_verify_inputs(struct fl_reduce_job *job, struct fl_error *err) FL_MUST_USE;

/* measure.c. The first fills the team's norms and factors; the second its scores and `used`. */
enum fl_code fl_measure_norms(struct fl_reduce_job *job, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_choose_inputs(struct fl_reduce_job *job, struct fl_error *err) FL_MUST_USE;
/* Widen part of each of the team's rows into `values`, `stride` apart, with its update scaled
 * by its factor, if it has one. After them comes what updates are counted from: the base, or 0. */
void fl_load_clipped(const struct fl_reduce_job *job, const struct fl_block *block, size_t offset,
		     size_t count, double *values, size_t stride);

/* combine.c. Write every reduced tensor, and the moments. */
enum fl_code fl_combine(struct fl_reduce_job *job, struct fl_model_output *output,
			struct fl_error *err) FL_MUST_USE;

/* A pass over the team, for the caller to complete. */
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
