/* Checking what a trainer wrote, and what of it a site may send. */
#include "flow/task/models.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/output.h"
#include "reduce/cast.h"
#include "reduce/convert.h"
#include "reduce/files.h"
#include "reduce/lora/adapter.h"
#include "reduce/reducer.h"
#include "reduce/sweep.h"

/* A pass over an update. Its blocks have the base as their second row if `has_base`. */
struct update_pass {
	const struct fl_recipe *recipe;
	bool has_base;
	bool *not_finite; /* For each tensor, whether to read it again, beside the base. */
	struct fl_reducer *adder; /* For an update that is added to the base. */
	struct fl_buffer sums, narrowed;
};

/* A whole model may have the infinities that its base has, as in an attention mask. */
static enum fl_code check_finite(const struct update_pass *pass, const struct fl_block *block,
				 struct fl_error *err)
{
	struct fl_fault fault;

	if (fl_block_check(block, 1, err) == FL_OK)
		return FL_OK;
	if (pass->recipe->deltas || fl_lora_rank_dimension(block->tensor) >= 0)
		return fl_failure(err);
	pass->not_finite[block->index] = true;
	if (!pass->has_base ||
	    fl_all_sound(block->tensor->dtype, block->rows, 2, block->count, &fault))
		return FL_OK;
	if (fault.input == 0)
		return fl_block_fault(block, 0, &fault, err);
	return fl_fail(err, FL_EDATA, "%s: tensor %s: element %ju is finite, but not in FL_MODEL",
		       fl_model_name(block->models[0]), block->tensor->name,
		       (uintmax_t)(block->first + fault.element));
}

/* The result takes the base's type, so what the update would make of it must fit that. */
static enum fl_code check_block(void *context, const struct fl_block *block, struct fl_error *err)
{
	struct update_pass *pass = context;
	const enum fl_dtype dtype = block->tensor->dtype;
	const enum fl_dtype base_type =
		fl_model_layout(block->models[0])->tensors[block->index].dtype;
	const size_t size = block->count * sizeof(double);
	void *sums = pass->adder ? fl_buffer_reserve(&pass->sums, size) : NULL;
	struct fl_fault fault;

	FL_TRY(check_finite(pass, block, err));
	if (!sums || fl_reduce_block(pass->adder, dtype, block->rows, block->count, sums, &fault))
		fault.element = dtype == base_type ?
					block->count :
					fl_cast(fl_buffer_reserve(&pass->narrowed, size), base_type,
						sums ? sums : block->rows[0], dtype, block->count);
	if (fault.element == block->count)
		return FL_OK;
	return fl_fail(err, FL_EDATA, "%s: tensor %s: element %ju overflows %s%s",
		       fl_model_name(block->models[0]), block->tensor->name,
		       (uintmax_t)(block->first + fault.element), fl_dtype_name(base_type),
		       sums ? " when it is added to FL_MODEL" : ", its type in FL_MODEL");
}

/* A block of the base's type needs no reading if the update's survey shows it to be finite. */
static bool is_known_good(void *context, const struct fl_block *block)
{
	const struct update_pass *pass = context;

	return !pass->has_base &&
	       block->tensor->dtype ==
		       fl_model_layout(block->models[0])->tensors[block->index].dtype &&
	       fl_model_is_surely_finite(block->models[0], block->index, block->first,
					 block->count);
}

/* Whether each update is a difference that a mean adds to the base as it is. If each sum then fits
 * its type, so does the result. */
static bool adds_plainly(const struct fl_recipe *recipe)
{
	const struct fl_rule *rule = recipe->method.rule;

	return recipe->deltas && !recipe->clip && !recipe->optimizer && !rule->choose &&
	       rule->traits & FL_RULE_WEIGHTED;
}

/* `models` are the update and its base. */
static enum fl_code check_values(struct fl_model *models[2], const struct fl_recipe *recipe,
				 struct fl_error *err)
{
	const struct fl_layout *layout = fl_model_layout(models[0]);
	struct update_pass pass = { recipe, adds_plainly(recipe) };

	if (pass.has_base)
		FL_TRY(fl_reducer_new(&pass.adder,
				      &(struct fl_method){ .rule = fl_rule_named("sum") }, NULL, 2,
				      err));

	bool *wanted = fl_alloc(layout->count, sizeof(bool));
	struct fl_sweep sweep = { .models = models,
				  .n = 1 + pass.has_base,
				  .wanted = wanted,
				  .threads = 1,
				  .context = &pass,
				  .skips = is_known_good,
				  .visit = check_block };

	pass.not_finite = fl_alloc(layout->count, sizeof(bool));
	for (size_t i = 0; i < layout->count; i++)
		wanted[i] = fl_choice_takes(&recipe->choice, layout->tensors[i].name) &&
			    fl_model_holding(models[0], i).is_present;

	enum fl_code code = fl_sweep(&sweep, err);

	if (code == FL_OK && memchr(pass.not_finite, true, layout->count)) {
		pass.has_base = true;
		sweep.n = 2;
		sweep.wanted = pass.not_finite;
		code = fl_sweep(&sweep, err);
	}
	fl_reducer_free(pass.adder);
	fl_buffer_free(&pass.sums);
	fl_buffer_free(&pass.narrowed);
	free(pass.not_finite);
	free(wanted);
	return code == FL_OK ? fl_model_verify(models[0], err) : code;
}

enum fl_code fl_open_with_base(struct fl_model *models[2], const char *path, const char *base_path,
			       const struct fl_recipe *recipe, bool may_be_pack,
			       struct fl_error *err)
{
	struct fl_model_options options = fl_recipe_model_options(recipe, NULL);

	options.open_pack = may_be_pack ? options.open_pack : NULL;
	models[0] = NULL;
	FL_TRY(fl_model_open(&models[1], base_path, &options, err));
	options.like = models[1];
	return fl_model_open(&models[0], path, &options, err);
}

/* Go through the checks of reducing one model, but write nothing. `base` may be NULL. */
static enum fl_code try_reducing(const char *path, const char *base, const struct fl_recipe *recipe,
				 struct fl_error *err)
{
	struct fl_reduce_inputs inputs = { 0 };

	fl_reduce_inputs_add(&inputs, path, 1);

	const enum fl_code code = fl_reduce_files(
		&(struct fl_reduction){ recipe, &inputs, .base = base, .dry_run = true }, NULL,
		err);

	fl_reduce_inputs_free(&inputs);
	return code;
}

/* *label comes with its extension. Its checksums are computed, unless the store has its survey. */
static enum fl_code compare_models(const struct fl_store *store, struct fl_model *models[2],
				   const struct fl_recipe *recipe, struct fl_label *label,
				   struct fl_error *err)
{
	const struct fl_survey *known = fl_store_survey(store, label);
	struct fl_survey *survey = NULL;

	if (!known || !fl_model_use_survey(models[0], known))
		FL_TRY(fl_label_survey(label, models[0], &survey, err));

	const enum fl_code code = check_values(models, recipe, err);

	fl_store_keep_survey(store, label, survey);
	return code;
}

enum fl_code fl_update_check(const struct fl_store *store, const struct fl_task *task,
			     const char *path, const struct fl_label *claimed,
			     struct fl_label *label, struct fl_error *err)
{
	const struct fl_label *base = &task->inputs[0].model;
	struct fl_label found = claimed ? *claimed : fl_label_of(0, 0, fl_label_extension(base));
	char *base_path = fl_store_path(store, base);
	struct fl_model *models[2] = { NULL };
	struct fl_task_recipe loaded;
	const struct fl_recipe *recipe = &loaded.recipe;
	enum fl_code code = fl_task_recipe_load(&loaded, task, err);

	if (code == FL_OK)
		code = fl_open_with_base(models, path, base_path, recipe,
					 recipe->bits && fl_label_is_pack(&found), err);
	if (code == FL_OK)
		code = compare_models(store, models, recipe, &found, err);
	fl_model_close(models[0]);
	fl_model_close(models[1]);
	if (code == FL_OK &&
	    recipe->method.rule->traits & FL_RULE_LORA) /* Check ranks and scales. */
		code = try_reducing(path, base_path, recipe, err);
	if (code == FL_OK) {
		*label = found;
	} else {
		fl_rename_place(err, path, "FL_OUTPUT");
		fl_rename_place(err, base_path, "FL_MODEL");
	}
	free(loaded.text);
	free(base_path);
	return code;
}

static enum fl_code write_shared(const char *base_path, const char *path,
				 const struct fl_recipe *recipe, const char *shared,
				 struct fl_error *err)
{
	const struct fl_model_options options = fl_recipe_model_options(recipe, NULL);
	const struct fl_conversion extraction = { &recipe->choice, .is_bare = true };
	struct fl_model *models[2] = { NULL };
	enum fl_code code = base_path ?
				    fl_open_with_base(models, path, base_path, recipe, false, err) :
				    fl_model_open(&models[0], path, &options, err);

	if (code == FL_OK && base_path)
		code = fl_model_merge(models[0], &recipe->choice, models[1], shared,
				      FL_OUTPUT_NO_SYNC, err);
	else if (code == FL_OK)
		code = fl_model_convert(
			models[0], &extraction, shared,
			(struct fl_model_output_options){ .flags = FL_OUTPUT_NO_SYNC }, err);
	fl_model_close(models[0]);
	fl_model_close(models[1]);
	return code;
}

enum fl_code fl_update_store_shared(const struct fl_store *store, const struct fl_task *task,
				    const char *path, struct fl_label *label, struct fl_error *err)
{
	const struct fl_label *base = &task->inputs[0].model;
	char *base_path = task->may_be_partial ? NULL : fl_store_path(store, base);
	char *shared = fl_format("%s-shared%s", path, fl_label_extension(base));
	struct fl_task_recipe loaded;
	enum fl_code code = fl_task_recipe_load(&loaded, task, err);

	if (code == FL_OK)
		code = fl_choice_has_patterns(&loaded.recipe.choice) ?
			       write_shared(base_path, path, &loaded.recipe, shared, err) :
			       FL_NO;
	if (code == FL_OK)
		code = fl_store_import_moving(store, shared, label, err);
	free(loaded.text);
	free(shared);
	free(base_path);
	return code;
}

enum fl_code fl_first_model_check(const char *path, const struct fl_recipe *recipe,
				  struct fl_error *err)
{
	struct fl_recipe plain;

	fl_recipe_init(&plain);
	if (!recipe->method.rule->choose) /* A rule that chooses needs several inputs. */
		plain.method = recipe->method;
	plain.choice = recipe->choice;
	plain.has_dtype = recipe->has_dtype;
	plain.dtype = recipe->dtype;
	return try_reducing(path, NULL, &plain, err);
}
