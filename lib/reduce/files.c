#include "reduce/files.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "reduce/job.h"

static enum fl_code check_options(const struct fl_reduce_job *job, struct fl_error *err)
{
	if (job->recipe->has_dtype && !fl_layout_has_dtype(job->layout, job->recipe->dtype))
		fl_warn(job->reduction->observer,
			"--dtype: it is for raw and text inputs, and casts nothing");
	fl_warn_of_shard(fl_model_name(job->active.models[0]), job->reduction->observer);
	fl_recipe_check_plain(job->recipe, job->layout, job->reduction->observer);
	return fl_choice_check(&job->recipe->choice, job->layout, err);
}

/* Make the inputs whose verdicts say `used` the active ones. */
static void collect_active(struct fl_reduce_job *job)
{
	struct fl_active_inputs *active = &job->active;

	active->n = 0;
	job->result->weight = 0;
	for (size_t i = 0; i < job->result->count; i++) {
		if (!job->result->verdicts[i].used)
			continue;
		active->models[active->n] = job->models[i];
		active->verdicts[active->n] = &job->result->verdicts[i];
		active->weights[active->n] =
			job->recipe->unweighted ? 1 : job->reduction->inputs->items[i].weight;
		job->result->weight += active->weights[active->n++];
	}
	active->models[active->n] = job->base;
	for (size_t i = 0; i < job->adjustment.base_count; i++)
		active->models[active->n + 1 + i] = job->adjustment.bases[i];
}

/* Too few inputs is FL_ELATER, as more may come. But if the user named each one and all are good,
 * too few for the rule is FL_EUSAGE. */
static enum fl_code check_numbers(const struct fl_reduce_job *job, struct fl_error *err)
{
	const struct fl_method *method = &job->recipe->method;
	const size_t n = job->active.n, all = job->result->count,
		     least = fl_method_least_inputs(method);
	const size_t quorum = FL_MAX(job->reduction->quorum, 1);

	if (method->rule->choose && n > FL_CANDIDATES_MAX)
		return fl_fail(err, FL_EUSAGE, "--op %s: it takes at most %d inputs, and has %zu",
			       method->rule->name, FL_CANDIDATES_MAX, n);
	if (n < quorum)
		return fl_fail(err, FL_ELATER,
			       "%zu of %zu inputs are usable, short of the quorum of %zu", n, all,
			       quorum);
	if (n < least)
		return fl_fail(err,
			       n < all || job->reduction->inputs->from_records ? FL_ELATER :
										 FL_EUSAGE,
			       "--op %s: with these options it needs %zu inputs, and has %zu",
			       method->rule->name, least, n);
	return FL_OK;
}

static enum fl_code activate_good_inputs(struct fl_reduce_job *job, struct fl_error *err)
{
	for (size_t i = 0; i < job->result->count; i++) {
		struct fl_verdict *verdict = &job->result->verdicts[i];

		*verdict = (struct fl_verdict){ !verdict->fault, verdict->fault, NAN, NAN, NAN };
	}
	collect_active(job);
	return check_numbers(job, err);
}

static enum fl_code check_weights(struct fl_reduce_job *job, struct fl_error *err)
{
	const struct fl_rule *rule = job->recipe->method.rule;

	if (rule->choose && job->active.n == 1) /* A lone chosen input is used even at weight 0. */
		job->active.weights[0] = 1;
	if (fl_weights_check(rule, job->active.weights, job->active.n, err) == FL_OK)
		return FL_OK;
	return fl_fail_at(err, "the inputs from %s to %s", fl_model_name(job->active.models[0]),
			  fl_model_name(job->active.models[job->active.n - 1]));
}

static enum fl_code measure_and_choose(struct fl_reduce_job *job, struct fl_error *err)
{
	if (job->recipe->clip > 0 || job->reduction->wants_norms || job->reduction->dry_run)
		FL_TRY(fl_measure_norms(job, err));
	if (job->recipe->method.rule->choose) {
		FL_TRY(fl_choose_inputs(job, err));
		collect_active(job);
	}
	return check_weights(job, err);
}

static enum fl_code copy_block(void *output, const struct fl_block *block, struct fl_error *err)
{
	return fl_model_write(output, block->index, block->first, block->count, block->rows[0],
			      err);
}

static enum fl_code write_outputs(struct fl_reduce_job *job, struct fl_model_output *output,
				  struct fl_error *err)
{
	const struct fl_reduction *reduction = job->reduction;
	struct fl_sweep copying = fl_active_sweep(job, "copying", false);

	copying.models = &job->plan.source;
	copying.n = 1;
	copying.wanted = job->plan.copied;
	copying.context = output;
	copying.visit = copy_block;
	FL_TRY(fl_combine(job, output, err));
	if (job->plan.lora)
		FL_TRY(fl_lora_combine(job, output, err));
	FL_TRY(fl_sweep(&copying, err));
	FL_TRY(fl_verify_inputs(job, err));
	fl_warn_of_result(job);
	if (reduction->wants_checksum || reduction->moments_out)
		FL_TRY(fl_model_output_checksum(output, &job->result->checksum, err));
	FL_TRY(fl_moments_commit(&job->moments, job->result->checksum, err));
	return fl_model_commit(output, err);
}

/* The output is made first, so that a bad path is refused before any long pass. */
static enum fl_code attempt(struct fl_reduce_job *job, struct fl_error *err)
{
	const struct fl_reduction *reduction = job->reduction;
	struct fl_model_output *output;

	FL_TRY(fl_plan_result(job, err));
	if (reduction->dry_run) {
		FL_TRY(measure_and_choose(job, err));
		return fl_verify_inputs(job, err);
	}

	const struct fl_model_output_options options = { .like = job->plan.form,
							 .metadata_like = job->active.models[0],
							 .stay_tied = fl_result_keeps_tie,
							 .context = job,
							 .flags = reduction->output_flags,
							 .observer = reduction->observer };

	FL_TRY(fl_model_create(&output, reduction->output, &job->plan.layout, &options, err));

	enum fl_code code = measure_and_choose(job, err);

	if (code == FL_OK)
		code = write_outputs(job, output, err);
	fl_model_output_close(output);
	return code;
}

/* The first attempt assumes that all inputs are good, which saves a pass. If it fails under
 * skip_bad, each input is read by itself, and the work is done again without the bad ones. */
static enum fl_code run(struct fl_reduce_job *job, struct fl_error *err)
{
	FL_TRY(fl_check_paths(job->reduction, err));
	FL_TRY(fl_admit_inputs(job, err));
	FL_TRY(activate_good_inputs(job, err));
	FL_TRY(check_options(job, err));
	FL_TRY(fl_check_outputs_are_new(job, err));
	if (job->recipe->optimizer)
		FL_TRY(fl_moments_open(&job->moments, job->reduction, job->base, err));
	fl_warn_of_weak_defence(&job->recipe->method, job->active.n, job->reduction->observer);
	while (attempt(job, err) != FL_OK) {
		if (!job->recipe->skip_bad || err->code == FL_EUSAGE || !fl_screen_inputs(job))
			return fl_failure(err);
		FL_TRY(activate_good_inputs(job, err));
	}
	return FL_OK;
}

static void release(struct fl_reduce_job *job)
{
	fl_moments_close(&job->moments);
	for (size_t i = 0; i < job->result->count; i++)
		fl_model_close(job->models[i]);
	fl_adjustment_close(&job->adjustment);
	fl_model_close(job->base);
	free(job->models);
	fl_result_plan_free(&job->plan);
	free(job->active.models);
	free(job->active.verdicts);
	free(job->active.weights);
}

enum fl_code fl_reduce_files(const struct fl_reduction *reduction, struct fl_reduce_result *result,
			     struct fl_error *err)
{
	const struct fl_recipe *recipe = reduction->recipe;
	const size_t count = reduction->inputs->count;
	struct fl_reduce_result own = { fl_alloc(count, sizeof(struct fl_verdict)), count };
	struct fl_reduce_job job = {
		.reduction = reduction,
		.recipe = recipe,
		.result = &own,
		.models = fl_alloc(count, sizeof(struct fl_model *)),
		.takes_nan = recipe->method.rule->traits & FL_RULE_TAKES_NAN &&
			     !fl_recipe_needs_base(recipe),
		.active.models = fl_alloc(2 * count + 1, sizeof(struct fl_model *)),
		.active.verdicts = fl_alloc(count, sizeof(struct fl_verdict *)),
		.active.weights = fl_alloc(count, sizeof(double)),
	};
	const enum fl_code code = run(&job, err);

	release(&job);
	if (result)
		*result = own;
	else
		fl_reduce_result_free(&own);
	return code;
}

void fl_reduce_result_free(struct fl_reduce_result *result)
{
	for (size_t i = 0; i < result->count; i++)
		free(result->verdicts[i].fault);
	free(result->verdicts);
	*result = (struct fl_reduce_result){ 0 };
}
