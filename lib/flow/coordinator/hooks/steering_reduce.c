/* A round's reduction by the hook --reduce. */
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "flow/coordinator/hooks/hook.h"
#include "flow/coordinator/hooks/steering.h"
#include "flow/coordinator/redo.h"
#include "flow/task/models.h"
#include "flow/task/packs.h"

/* Append the path and the checksum of an update as the hook gets it. A quantised one is unpacked
 * into `folder`, since a user's program can read only models. */
static enum fl_code put_model(const struct fl_run *run, const struct fl_task *task,
			      struct fl_label label, const char *store, const char *folder,
			      struct fl_buffer *line, struct fl_error *err)
{
	char *path = fl_store_path(&(struct fl_store){ store }, &label);
	enum fl_code code = FL_OK;

	if (folder && fl_label_is_pack(&label)) {
		const struct fl_label *base = &task->inputs[0].model;
		const struct fl_difference difference = fl_quantised_difference(task);
		char *pack = path;

		path = fl_format("%s/%s%s", folder, label.text, fl_label_extension(base));
		code = fl_difference_unpack(&run->store, &difference, pack, path, err);
		if (code == FL_OK)
			code = fl_label_model(&label, path, err);
		free(pack);
	}
	fl_put(line, "model", path);
	fl_put_checksum(line, "xxh3", fl_label_checksum(&label));
	free(path);
	return code;
}

/* Append each update's record, as fl-feedback prints it on closing a round. Without the hook's
 * `folder`, they are for the state's note, and leave out the store's path, which may move. */
static enum fl_code put_updates(const struct fl_run *run, const struct fl_task *task,
				const char *folder, struct fl_buffer *lines, struct fl_error *err)
{
	static const char *const replaced[] = { "weight", "model", "xxh3", "of" };
	const struct fl_run_view *view = &run->view;
	char *store = folder ? realpath(run->store.folder, NULL) : NULL;
	enum fl_code code = FL_OK;

	for (const struct fl_turn *turn = view->turns;
	     turn < view->turns + view->count && code == FL_OK; turn++) {
		if (turn->outcome != FL_REPORT_OK)
			continue;

		char *text = fl_strdup(turn->report ? turn->report : "");
		struct fl_record report;

		code = fl_record_parse(&report, text, FL_FIELDS_MAX, err);
		for (size_t i = 0; i < FL_COUNT(replaced); i++)
			fl_record_remove(&report, replaced[i]);
		fl_put_u64(lines, "round", view->round);
		fl_put(lines, "id", turn->site);
		fl_put(lines, "status", "ok");
		fl_put_record(lines, &report);
		fl_put_real(lines, "weight", fl_turn_model(turn).weight);
		if (code == FL_OK)
			code = put_model(run, task, turn->model, store ? store : "", folder, lines,
					 err);
		fl_put_u64(lines, "of", fl_run_view_count(view, FL_REPORT_OK));
		fl_put_end(lines);
		free(text);
	}
	free(store);
	return code;
}

/* The result is checked as a trainer's is, but it must be whole. */
static enum fl_code take_result(struct fl_run *run, struct fl_task task, const char *path,
				struct fl_label *model, struct fl_error *err)
{
	struct fl_recipe whole = run->plan->recipe;
	struct fl_buffer recipe = { 0 };
	struct stat status;

	if (stat(path, &status) != 0 || !(fl_text_ends(path, "/") || S_ISREG(status.st_mode)))
		return fl_fail(err, FL_EDATA, "it wrote no model to FL_OUTPUT");
	whole.choice = (struct fl_tensor_choice){ 0 };
	fl_recipe_put(&recipe, &whole);
	task.recipe = recipe.data;

	const enum fl_code code = fl_update_check(&run->store, &task, path, NULL, model, err);

	fl_buffer_free(&recipe);
	FL_TRY(code);
	FL_TRY(fl_store_adopt(&run->store, path, model, err));
	return fl_store_sync(&run->store, err);
}

static enum fl_code ask_reduce(struct fl_run *run, const struct fl_task *task,
			       struct fl_label *model, struct fl_error *err)
{
	const struct fl_label *base = &task->inputs[0].model;
	char *folder = fl_hook_path(run, "reduce"),
	     *path = fl_format("%s/model%s", folder, fl_label_extension(base));
	struct fl_buffer updates = { 0 }, printed = { 0 };
	enum fl_code code = fl_remove_tree(folder, err);

	if (code == FL_OK)
		code = fl_make_folders(fl_text_ends(path, "/") ? path : folder, false, err);
	if (code == FL_OK)
		code = put_updates(run, task, folder, &updates, err);
	if (code == FL_OK)
		code = fl_hook_run(run,
				   &(struct fl_hook_call){ FL_HOOK_REDUCE, base, &updates, path },
				   &printed, err);
	if (code == FL_OK && take_result(run, *task, path, model, err) != FL_OK)
		code = fl_hook_blame(run, FL_HOOK_REDUCE, err);
	if (code == FL_OK)
		code = fl_remove_tree(folder, err);
	fl_buffer_free(&updates);
	fl_buffer_free(&printed);
	free(folder);
	free(path);
	return code;
}

/* A hook need not check its inputs, so that is done here. A damaged one is set aside by the check,
 * and then counts as lost. */
static enum fl_code check_updates(struct fl_run *run, const struct fl_task *task)
{
	struct fl_error unused;

	for (size_t i = 0; i < task->input_count; i++)
		(void)!fl_store_check(&run->store, &task->inputs[i].model, &unused);
	return fl_run_check_inputs(run, task);
}

enum fl_code fl_steer_reduce(struct fl_run *run, const struct fl_task *task, struct fl_label *model,
			     struct fl_error *err)
{
	struct fl_buffer question = { 0 }, fields = { 0 };
	struct fl_record note;
	enum fl_code code = put_updates(run, task, NULL, &question, err);

	if (code == FL_OK &&
	    !(fl_hook_recall(run, FL_HOOK_REDUCE, question.data, &note) &&
	      fl_label_get(model, &note, "model") && fl_store_has(&run->store, model))) {
		code = check_updates(run, task);
		if (code == FL_OK)
			code = ask_reduce(run, task, model, err);
		if (code == FL_OK) {
			fl_put_label(&fields, "model", model);
			code = fl_hook_remember(run, FL_HOOK_REDUCE, question.data, &fields, err);
		}
	}
	fl_buffer_free(&question);
	return code;
}
