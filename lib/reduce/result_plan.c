/* Deciding, for each tensor of the result, its type and how it is made. */
#include <stdlib.h>

#include "base/memory.h"
#include "reduce/job.h"

/* An active input that lacks the tensor, as one may lack a sub-folder. NULL if all have it. */
static const struct fl_model *find_lacking(const struct fl_reduce_job *job, size_t tensor)
{
	for (size_t i = 0; i < job->active.n; i++)
		if (!fl_model_holding(job->active.models[i], tensor).is_present)
			return job->active.models[i];
	return NULL;
}

/* Whether the rule is a kind of average. Sum, min, max and the bitwise rules are not: users choose
 * them for values that are meant to differ. */
static bool averages(const struct fl_reduce_job *job)
{
	return !(job->recipe->method.rule->traits & (FL_RULE_TAKES_NAN | FL_RULE_BITWISE));
}

/* Under --op lora the base's configuration is kept, since the result's scale is taken from it. */
static enum fl_code choose_form(struct fl_reduce_job *job, struct fl_error *err)
{
	struct fl_model *first = job->active.models[0];
	const bool is_lora = job->recipe->method.rule->traits & FL_RULE_LORA;

	job->plan.form = job->base && (is_lora || !fl_model_is_exact(first)) ? job->base : first;
	for (size_t i = 1; i < job->active.n && !fl_model_is_exact(job->plan.form); i++)
		job->plan.form = job->active.models[i];
	job->plan.source = job->base ? job->base : job->plan.form;
	if (fl_model_is_exact(job->plan.form))
		return FL_OK;
	return fl_fail(
		err, FL_EDATA,
		"%s was to give the result its form, but is bad; leave it out, or give a --base",
		fl_model_name(job->reference));
}

static enum fl_code plan_tensor(struct fl_reduce_job *job, size_t i, struct fl_error *err)
{
	struct fl_result_plan *plan = &job->plan;
	struct fl_tensor *tensor = &plan->layout.tensors[i];
	const bool is_chosen = fl_choice_takes(&job->recipe->choice, tensor->name);
	const struct fl_model *lacking = is_chosen ? find_lacking(job, i) : NULL;

	if (lacking && !plan->lacking) {
		plan->lacking = lacking;
		plan->lacked = tensor->name;
	}
	plan->reduced[i] = is_chosen && !lacking;
	plan->copied[i] = !plan->reduced[i];
	tensor->dtype = job->base || plan->copied[i] ?
				fl_model_holding(plan->source, i).dtype :
				fl_models_widest(job->active.models, job->active.n, i);
	if (plan->copied[i])
		return FL_OK;
	plan->measured[i] = fl_dtype_is_float(tensor->dtype);
	plan->hazards[i] = fl_hazard_of(tensor);
	if (plan->hazards[i] && plan->hazards[i]->traits & FL_HAZARD_DIFFERS && !averages(job))
		plan->hazards[i] = NULL;
	if (fl_rule_accepts(job->recipe->method.rule, tensor->dtype, err) == FL_OK)
		return FL_OK;
	return fl_fail_in_tensor(err, fl_model_name(job->active.models[0]), tensor);
}

enum fl_code fl_plan_result(struct fl_reduce_job *job, struct fl_error *err)
{
	const size_t count = job->layout->count;
	struct fl_result_plan *plan = &job->plan;

	fl_result_plan_free(plan);
	fl_layout_copy(&plan->layout, job->layout);
	plan->reduced = fl_alloc(count, sizeof(bool));
	plan->copied = fl_alloc(count, sizeof(bool));
	plan->measured = fl_alloc(count, sizeof(bool));
	plan->hazards = fl_alloc(count, sizeof(void *));
	plan->spoilt_by = fl_alloc(count, sizeof(void *));
	FL_TRY(choose_form(job, err));
	for (size_t i = 0; i < count; i++)
		FL_TRY(plan_tensor(job, i, err));
	if (job->recipe->method.rule->traits & FL_RULE_LORA)
		FL_TRY(fl_lora_plan(job, err));
	fl_layout_recount(&plan->layout);
	return FL_OK;
}

void fl_result_plan_free(struct fl_result_plan *plan)
{
	fl_layout_free(&plan->layout);
	free(plan->reduced);
	free(plan->copied);
	free(plan->measured);
	free(plan->hazards);
	free(plan->spoilt_by);
	fl_lora_free(plan->lora);
	*plan = (struct fl_result_plan){ 0 };
}

static bool are_tied(const struct fl_model *model, size_t first, size_t second)
{
	return fl_model_holding(model, first).storage == fl_model_holding(model, second).storage;
}

/* Two tensors stay tied if they are made in the same way, from models that all tie them. */
bool fl_result_keeps_tie(const void *context, size_t first, size_t second)
{
	const struct fl_reduce_job *job = context;
	const struct fl_result_plan *plan = &job->plan;
	const struct fl_tensor *a = &plan->layout.tensors[first],
			       *b = &plan->layout.tensors[second];

	if (plan->copied[first] != plan->copied[second])
		fl_warn(job->reduction->observer,
			"tensors %s and %s are tied, but only one is reduced, so loading the result may lose it; take both, or neither",
			a->name, b->name);
	if (plan->copied[first] || plan->copied[second])
		return plan->copied[first] == plan->copied[second] &&
		       are_tied(plan->source, first, second);
	for (size_t i = 0; i < job->active.n + (fl_recipe_needs_base(job->recipe) != NULL); i++)
		if (!are_tied(job->active.models[i], first, second))
			return false;
	return plan->reduced[first] && plan->reduced[second] &&
	       fl_recipe_steps(job->recipe, a->name, a->dtype) ==
		       fl_recipe_steps(job->recipe, b->name, b->dtype);
}
