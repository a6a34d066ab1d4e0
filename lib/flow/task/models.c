#include "flow/task/models.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"
#include "model/convert.h"
#include "reduce/files.h"
#include "reduce/reducer.h"
#include "reduce/sweep.h"

/* The recipe's patterns point into `text`. */
struct task_recipe {
	struct fl_recipe recipe;
	char *text;
};

static enum fl_code load_recipe(struct task_recipe *loaded, const struct fl_task *task,
				struct fl_error *err)
{
	struct fl_record record;

	loaded->text = fl_strdup(task->recipe ? task->recipe : "");
	FL_TRY(fl_record_parse(&record, loaded->text, FL_FIELDS_MAX, err));
	return fl_recipe_from_record(&loaded->recipe, &record, err);
}

/* What a pass over an update needs to add it to its base. */
struct addition {
	struct fl_reducer *adder;
	struct fl_buffer sums;
};

static enum fl_code check_block(void *context, const struct fl_block *block, struct fl_error *err)
{
	struct addition *addition = context;
	const enum fl_dtype dtype = block->tensor->dtype;
	struct fl_fault fault;

	FL_TRY(fl_block_check(block, 1, err));
	if (!addition->adder ||
	    fl_reduce_block(addition->adder, dtype, block->rows, block->count,
			    fl_buffer_reserve(&addition->sums, block->count * fl_dtype_size(dtype)),
			    &fault))
		return FL_OK;
	return fl_fail(err, FL_EDATA,
		       "%s: tensor %s: element %ju overflows %s when it is added to FL_MODEL",
		       fl_model_name(block->models[0]), block->tensor->name,
		       (uintmax_t)(block->first + fault.element), fl_dtype_name(dtype));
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
	struct addition addition = { 0 };

	if (adds_plainly(recipe))
		FL_TRY(fl_reducer_new(&addition.adder,
				      &(struct fl_method){ .rule = fl_rule_named("sum") }, NULL, 2,
				      err));

	bool *wanted = fl_alloc(layout->count, sizeof(bool));
	const struct fl_sweep sweep = { .models = models,
					.n = addition.adder ? 2 : 1,
					.wanted = wanted,
					.threads = 1,
					.context = &addition,
					.visit = check_block };

	for (size_t i = 0; i < layout->count; i++)
		wanted[i] = fl_recipe_reduces(recipe, layout->tensors[i].name);

	const enum fl_code code = fl_sweep(&sweep, err);

	fl_reducer_free(addition.adder);
	fl_buffer_free(&addition.sums);
	free(wanted);
	return code == FL_OK ? fl_model_verify(models[0], err) : code;
}

static enum fl_code compare_models(const char *base_path, const char *path,
				   const struct fl_recipe *recipe, uint64_t *checksum,
				   uint64_t *side, struct fl_error *err)
{
	struct fl_model_options options = { NULL, recipe->has_dtype, recipe->dtype,
					    !adds_plainly(recipe) };
	struct fl_model *base, *model = NULL;
	enum fl_code code = fl_model_open(&base, base_path, &options, err);

	options.layout_only = false;
	if (code == FL_OK)
		code = fl_model_open(&model, path, &options, err);
	if (code == FL_OK)
		code = fl_layout_compare_needed(fl_model_layout(model), path, fl_model_layout(base),
						"FL_MODEL", fl_recipe_filter(recipe), err);
	/* One pass reads both, so a partial update must be opened with its base's layout. */
	if (code == FL_OK && adds_plainly(recipe) && recipe->only.count) {
		options.like = base;
		options.needed = fl_recipe_filter(recipe);
		fl_model_close(model);
		code = fl_model_open(&model, path, &options, err);
	}
	if (code == FL_OK)
		code = check_values((struct fl_model *[]){ model, base }, recipe, err);
	if (code == FL_OK)
		code = fl_model_checksum(model, checksum, err);
	if (code == FL_OK)
		code = fl_model_side_checksum(model, side, err);
	fl_model_close(model);
	fl_model_close(base);
	return code;
}

void fl_rename_place(struct fl_error *err, const char *path, const char *name)
{
	const struct fl_error old = *err;

	if (fl_text_starts(old.message, path))
		fl_error_set(err, old.code, "%s%s", name, old.message + strlen(path));
}

enum fl_code fl_update_check(const struct fl_store *store, const struct fl_task *task,
			     const char *path, struct fl_label *label, struct fl_error *err)
{
	const struct fl_label *base = &task->inputs[0].model;
	char *base_path = fl_store_path(store, base);
	struct task_recipe loaded;
	uint64_t checksum, side;
	enum fl_code code = load_recipe(&loaded, task, err);

	if (code == FL_OK)
		code = compare_models(base_path, path, &loaded.recipe, &checksum, &side, err);
	if (code == FL_OK)
		*label = fl_label_of(checksum, side, fl_label_extension(base));
	else
		fl_rename_place(err, path, "FL_OUTPUT");
	free(loaded.text);
	free(base_path);
	return code;
}

static enum fl_code write_shared(const char *base_path, const char *path,
				 const struct fl_recipe *recipe, const char *shared,
				 struct fl_error *err)
{
	const struct fl_model_options options = { NULL, recipe->has_dtype, recipe->dtype };
	struct fl_model *model, *base = NULL;
	enum fl_code code = fl_model_open(&model, path, &options, err);

	if (code == FL_OK && base_path)
		code = fl_model_open(&base, base_path, &options, err);
	if (code == FL_OK)
		code = fl_model_extract(model, fl_recipe_filter(recipe), base, shared,
					FL_OUTPUT_NO_SYNC, err);
	fl_model_close(model);
	fl_model_close(base);
	return code;
}

enum fl_code fl_update_store_shared(const struct fl_store *store, const struct fl_task *task,
				    const char *path, struct fl_label *label, struct fl_error *err)
{
	const struct fl_label *base = &task->inputs[0].model;
	char *base_path = task->may_be_partial ? NULL : fl_store_path(store, base);
	char *shared = fl_format("%s-shared%s", path, fl_label_extension(base));
	struct task_recipe loaded;
	enum fl_code code = load_recipe(&loaded, task, err);

	if (code == FL_OK)
		code = loaded.recipe.only.count ?
			       write_shared(base_path, path, &loaded.recipe, shared, err) :
			       FL_NO;
	if (code == FL_OK)
		code = fl_label_model(label, shared, err);
	if (code == FL_OK)
		code = fl_store_adopt(store, shared, label, err);
	free(loaded.text);
	free(shared);
	free(base_path);
	return code;
}

enum fl_code fl_first_model_check(const char *path, const struct fl_recipe *recipe,
				  struct fl_error *err)
{
	struct fl_recipe plain;
	struct fl_reduce_inputs inputs = { 0 };

	fl_recipe_init(&plain);
	if (!recipe->method.rule->choose) /* A rule that chooses needs several inputs. */
		plain.method = recipe->method;
	plain.only = recipe->only;
	plain.has_dtype = recipe->has_dtype;
	plain.dtype = recipe->dtype;
	fl_reduce_inputs_add(&inputs, path, 1);

	const enum fl_code code = fl_reduce_files(
		&(struct fl_reduction){ &plain, &inputs, .dry_run = true }, NULL, err);

	fl_reduce_inputs_free(&inputs);
	return code;
}

static void list_updates(struct fl_reduce_inputs *inputs, const struct fl_task_reduction *job)
{
	for (size_t i = 1; i < job->task->input_count; i++) {
		const struct fl_task_input *update = &job->task->inputs[i];
		char *path = fl_store_path(job->store, &update->model);

		fl_reduce_inputs_add(inputs, path, update->weight);
		free(path);

		struct fl_reduce_input *input = &inputs->items[inputs->count - 1];

		input->id = update->maker ? fl_strdup(update->maker) : NULL;
		input->has_checksum = true;
		input->checksum = fl_label_checksum(&update->model);
	}
	inputs->from_records = true;
}

/* Check the inputs that were left out, or all of them if `code` is a failure. One that the store
 * has lost or damaged is not its maker's fault, so it fails the whole reduction. */
static enum fl_code check_suspects(const struct fl_task_reduction *job,
				   const struct fl_reduce_result *result, enum fl_code code,
				   struct fl_error *err)
{
	const bool has_failed = code != FL_OK;
	struct fl_error why;

	for (size_t i = 0; i < job->task->input_count; i++)
		if ((has_failed || (i > 0 && result->verdicts[i - 1].fault)) &&
		    fl_store_check(job->store, &job->task->inputs[i].model, &why) != FL_OK) {
			*err = why;
			code = why.code;
		}
	return code;
}

enum fl_code fl_reduce_updates(const struct fl_task_reduction *job, struct fl_label *label,
			       struct fl_error *err)
{
	const struct fl_label *base = &job->task->inputs[0].model;
	char *base_path = fl_store_path(job->store, base);
	char *output = fl_format("%s/merged%s", job->store->folder, fl_label_extension(base));
	struct task_recipe loaded;
	struct fl_reduce_inputs inputs = { 0 };
	struct fl_reduce_result result = { 0 };
	const struct fl_reduction reduction = {
		.recipe = &loaded.recipe,
		.inputs = &inputs,
		.output = output,
		.base = base_path,
		.moments = job->moments,
		.moments_out = job->moments_out,
		.quorum = job->task->quorum,
		.round = job->task->name.round,
		/* The store syncs the model later. Only moments must be synced here. */
		.output_flags = job->store->flags | (job->moments_out ? 0 : FL_OUTPUT_NO_SYNC),
		.wants_checksum = true,
		.observer = job->observer,
	};
	enum fl_code code = load_recipe(&loaded, job->task, err);

	loaded.recipe.skip_bad = job->skips_bad;
	list_updates(&inputs, job);
	if (code == FL_OK)
		code = fl_reduce_files(&reduction, &result, err);
	code = check_suspects(job, &result, code, err);
	*label = fl_label_of(result.checksum, 0, fl_label_extension(base));
	if (code == FL_OK && fl_text_ends(output, "/"))
		code = fl_label_model(label, output, err);
	if (code == FL_OK)
		code = fl_store_adopt(job->store, output, label, err);
	fl_reduce_result_free(&result);
	fl_reduce_inputs_free(&inputs);
	free(loaded.text);
	free(output);
	free(base_path);
	return code;
}
