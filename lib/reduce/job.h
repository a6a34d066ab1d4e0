/* What the steps of fl_reduce_files share. In order, they are: admit the inputs, plan the
 * result, measure the inputs if the recipe needs that, and combine them. */
#pragma once
#include "model/model.h"
#include "reduce/hazards.h"
#include "reduce/kernel/kernels.h"
#include "reduce/moments.h"
#include "reduce/reduction.h"
#include "reduce/sweep.h"

/* The inputs that take part in a pass. */
struct fl_active_inputs {
	size_t n;
	struct fl_model **models; /* The base, if there is one, and the older bases follow. */
	struct fl_verdict **verdicts;
	double *weights;
};

/* What the result holds, and how each of its tensors is made. The arrays go by tensor. */
struct fl_result_plan {
	struct fl_model *form; /* The model whose form it keeps. */
	struct fl_model *source; /* The model that tensors are copied from. */
	/* The first input that lacks a tensor which was to be reduced, and its name; or NULL. */
	const struct fl_model *lacking;
	const char *lacked;
	struct fl_layout layout; /* The inputs' tensors, in the result's types and shapes. */
	bool *reduced, *copied; /* An adapter's factor under --op lora is neither. */
	bool *measured; /* It counts in norms and distances. */
	const struct fl_hazard **hazards, **spoilt_by; /* What may spoil it, and what did. */
	struct fl_lora *lora; /* NULL under other rules. */
};

/* The state of adjust.c, which is needed if any update is stale or partial. */
struct fl_adjustment {
	bool is_needed;
	struct fl_model **bases; /* The older ones, each once. */
	size_t base_count;
	size_t *base_rows; /* For each input: 1 + the index of its own base in `bases`, or 0. */
	bool *is_plain; /* For each tensor. */
};

struct fl_reduce_job {
	const struct fl_reduction *reduction;
	const struct fl_recipe *recipe;
	struct fl_reduce_result *result;
	struct fl_model **models; /* One for each input; NULL if it would not open. */
	struct fl_model *base;
	const struct fl_model *reference; /* The base, or the input that the others had to match. */
	const struct fl_layout *layout; /* The reference's. */
	struct fl_result_plan plan;
	bool takes_nan;
	struct fl_moments moments;
	struct fl_adjustment adjustment;
	struct fl_active_inputs active;
};

/* paths.c. Call it once the inputs are open. */
enum fl_code fl_check_outputs_are_new(const struct fl_reduce_job *job,
				      struct fl_error *err) FL_MUST_USE;

/* admit.c. Open and check the inputs. With skip_bad, a bad one only gets a fault in its verdict. */
enum fl_code fl_admit_inputs(struct fl_reduce_job *job, struct fl_error *err) FL_MUST_USE;
/* Read each good input, and drop those that are damaged or not finite. True if it dropped any. */
bool fl_screen_inputs(struct fl_reduce_job *job);
/* Refuse if a good input, or the base, changed while it was read. */
enum fl_code fl_verify_inputs(struct fl_reduce_job *job, struct fl_error *err) FL_MUST_USE;

/* result_plan.c. Plan the result of the active inputs. Free the plan, after a failure too. */
enum fl_code fl_plan_result(struct fl_reduce_job *job, struct fl_error *err) FL_MUST_USE;
void fl_result_plan_free(struct fl_result_plan *plan);
/* For fl_model_create, with the job as the context. */
bool fl_result_keeps_tie(const void *job, size_t first, size_t second);

/* hazard_checks.c. Threads may call both at once. Note a block whose inputs should not differ. */
void fl_note_differences(const struct fl_reduce_job *job, const struct fl_block *block);
/* Mend or note negative `values`, which are results of a block that ends with the base's row. */
void fl_guard_variances(const struct fl_reduce_job *job, const struct fl_block *block,
			double *values, size_t count);
/* Warn of all that makes the result doubtful, once it is written. */
void fl_warn_of_result(const struct fl_reduce_job *job);

/* lora/plan.c. Pair the adapters' factors, which then are no longer `reduced`, and give them their
 * ranks in the plan's layout. */
enum fl_code fl_lora_plan(struct fl_reduce_job *job, struct fl_error *err) FL_MUST_USE;
/* Write the factors, and each configuration in which a rank has changed. */
enum fl_code fl_lora_combine(const struct fl_reduce_job *job, struct fl_model_output *output,
			     struct fl_error *err) FL_MUST_USE;
void fl_lora_free(struct fl_lora *lora); /* Accepts NULL. */

/* measure.c. The first sets each active verdict's norm and factor, and the second its score and
 * `used`. */
enum fl_code fl_measure_norms(struct fl_reduce_job *job, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_choose_inputs(struct fl_reduce_job *job, struct fl_error *err) FL_MUST_USE;
/* Load part of each active row into `values` as doubles, `stride` apart, with its update clipped by
 * its factor. One more row follows with the origin of the updates: the base, or zeros. */
void fl_load_clipped(const struct fl_reduce_job *job, const struct fl_block *block, size_t offset,
		     size_t count, double *values, size_t stride);
/* Describe the same elements for a quick kernel, using `rows`. False if none can take them. */
bool fl_find_updates(const struct fl_reduce_job *job, const struct fl_block *block, size_t offset,
		     size_t count, const void **rows, struct fl_updates *updates);

/* adjust.c. Call the first once the base is open, and the second after a failure too. */
enum fl_code fl_adjustment_open(struct fl_reduce_job *job, struct fl_error *err) FL_MUST_USE;
void fl_adjustment_close(struct fl_adjustment *adjustment);
/* In place of fl_load_clipped: each row gets its update's adjusted difference, and the origin is 0.
 * Norms are measured without the discount for staleness. */
void fl_load_adjusted(const struct fl_reduce_job *job, const struct fl_block *block, size_t offset,
		      size_t count, double *values, size_t stride, bool discounts);

/* combine.c. Write every reduced tensor, and the moments. */
enum fl_code fl_combine(struct fl_reduce_job *job, struct fl_model_output *output,
			struct fl_error *err) FL_MUST_USE;

static inline size_t fl_active_rows(const struct fl_reduce_job *job, bool with_base)
{
	return job->active.n + (with_base ? 1 + job->adjustment.base_count : 0);
}

/* A sweep over the active inputs. The caller sets `wanted` and the callbacks. */
static inline struct fl_sweep fl_active_sweep(const struct fl_reduce_job *job, const char *what,
					      bool with_base)
{
	return (struct fl_sweep){
		.what = what,
		.observer = job->reduction->observer,
		.models = job->active.models,
		.n = fl_active_rows(job, with_base),
		.threads = job->reduction->threads,
	};
}
