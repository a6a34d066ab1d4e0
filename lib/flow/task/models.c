#include "flow/task/models.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"
#include "reduce/files.h"

#define WARNED_SIZE_MAX 65536

enum fl_code fl_task_recipe_load(struct fl_task_recipe *loaded, const struct fl_task *task,
				 struct fl_error *err)
{
	struct fl_record record;

	loaded->text = fl_strdup(task->recipe ? task->recipe : "");
	FL_TRY(fl_record_parse(&record, loaded->text, FL_FIELDS_MAX, err));
	return fl_recipe_from_record(&loaded->recipe, &record, err);
}

/* Name the clients in a warning, rather than their files in the store, and give it only once. */
static void warn_in_run(void *context, const char *message)
{
	const struct fl_task_reduction *job = context;
	struct fl_error warning;

	fl_error_set(&warning, FL_NO, "%s", message);
	for (size_t i = 1; job->warned && i < job->task->input_count; i++) {
		char *path = fl_store_path(job->store, &job->task->inputs[i].model);
		const char *maker = job->task->inputs[i].maker;
		char *name = fl_format("%s's update", maker ? maker : "a client");

		path[strlen(path) - fl_text_ends(path, "/")] = '\0';
		fl_rename_place(&warning, path, name);
		free(name);
		free(path);
	}
	if (job->warned && strstr(fl_buffer_text(job->warned), warning.message))
		return;
	if (job->warned && job->warned->size < WARNED_SIZE_MAX)
		fl_buffer_add_text(job->warned, warning.message);
	fl_warn(job->observer, "%s", warning.message);
}

static void pass_on_progress(void *context, const char *what, uint64_t done, uint64_t total)
{
	fl_progress(((const struct fl_task_reduction *)context)->observer, what, done, total);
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
		input->work = update->work;
		input->staleness = update->staleness;
		input->base = update->staleness ? fl_store_path(job->store, &update->base) : NULL;
		input->has_checksum = true;
		input->checksum = fl_label_checksum(&update->model);
		input->survey = fl_store_survey(job->store, &update->model);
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
		if ((has_failed ||
		     (i > 0 && i <= result->count && result->verdicts[i - 1].fault)) &&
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
	struct fl_task_recipe loaded;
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
		/* Where each site applies the recipe, each turn needs noise of its own. */
		.round = job->task->name.round |
			 (job->task->applies_recipe ? (uint64_t)job->task->name.step << 32 : 0),
		/* The store syncs the model later. Only moments must be synced here. */
		.output_flags = job->store->flags | (job->moments_out ? 0 : FL_OUTPUT_NO_SYNC),
		.wants_checksum = true,
		.observer = &(struct fl_observer){ warn_in_run, pass_on_progress, (void *)job },
	};
	enum fl_code code = fl_task_recipe_load(&loaded, job->task, err);

	loaded.recipe.skip_bad = job->skips_bad;
	list_updates(&inputs, job);
	if (code == FL_OK)
		code = job->reduce ? job->reduce(job->context, &reduction, &result, err) :
				     fl_reduce_files(&reduction, &result, err);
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
