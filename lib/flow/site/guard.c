#include "flow/site/guard.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "flow/task/models.h"
#include "privacy/transcript.h"
#include "record/stored_format.h"
#include "reduce/files.h"

#define MARK_PATH "%s/ledger-mark"

static const struct fl_stored_format mark_format = { "flpipe-ledger-mark", 1 };

/* `note` stays empty if there is no mark yet. Its strings lie in `text`. */
static enum fl_code load_mark(const struct fl_site *site, struct fl_buffer *text,
			      struct fl_record *note, struct fl_error *err)
{
	char *path = fl_format(MARK_PATH, site->folder.path);
	enum fl_code code = fl_read_file(path, FL_LINE_MAX, text, err);

	note->count = 0;
	if (code == FL_OK && fl_parse_format(note, text, &mark_format, err) != FL_OK)
		code = fl_fail_at(err, "%s", path);
	free(path);
	return code == FL_ENOINPUT ? FL_OK : code;
}

static enum fl_code store_mark(const struct fl_site *site, struct fl_error *err)
{
	char *path = fl_format(MARK_PATH, site->folder.path);
	struct fl_buffer line = { 0 };

	fl_put_format(&line, &mark_format);
	fl_put(&line, "file", fl_path_name(site->options->budget.ledger));
	fl_put_ledger_mark(&line, fl_ledger_mark(site->ledger));
	fl_put_end(&line);

	const enum fl_code code = fl_write_file(path, line.data, line.size, 0, err);

	fl_buffer_free(&line);
	free(path);
	return code;
}

/* A ledger of another name is a new budget, which the site's owner has chosen. */
enum fl_code fl_guard_open(struct fl_site *site, struct fl_error *err)
{
	const struct fl_budget *budget = &site->options->budget;
	struct fl_buffer text = { 0 };
	struct fl_record note;

	if (!budget->ledger)
		return FL_OK;

	const enum fl_code code = load_mark(site, &text, &note, err);
	const struct fl_ledger_mark mark = fl_ledger_mark_of(&note), none = { 0 };
	const bool is_same_file =
		fl_text_is(fl_record_get(&note, "file"), fl_path_name(budget->ledger));

	fl_buffer_free(&text);
	FL_TRY(code);
	FL_TRY(fl_ledger_open(&site->ledger, budget->ledger, budget->epsilon, budget->delta,
			      is_same_file ? mark : none, err));
	FL_TRY(fl_ledger_check_mark(site->ledger, mark, err));
	return store_mark(site, err);
}

/* The rate is 1, since the coordinator knows whether the site was sampled. */
static struct fl_charge charge_of(const struct fl_site *site, const struct fl_task *task)
{
	return (struct fl_charge){ task->run, task->token, task->name.round, 1,
				   site->options->guard.noise };
}

enum fl_code fl_guard_admit(struct fl_site *site, const struct fl_task *task, struct fl_error *err)
{
	const struct fl_charge charge = charge_of(site, task);

	if (!site->ledger)
		return FL_OK;
	if (task->action == FL_EVALUATE || task->action == FL_OFFER)
		return fl_fail(
			err, FL_EDENIED,
			"the site keeps a privacy budget, and lets out nothing but noisy updates");
	/* A secure round checks the budget at its first step, the keys, so that a site whose budget
	 * is spent leaves before the others have made masks with it. */
	if (task->action == FL_TRAIN ? !task->message :
				       task->message && task->secure_step == FL_SECURE_KEYS)
		return fl_ledger_check(site->ledger, &charge, err);
	return FL_OK;
}

/* From the run's recipe, the guard takes only the form of an update: which tensors, in which type,
 * and whether as differences. Under `apply` the update is a whole model, since the runner has added
 * the difference to the base already. */
static struct fl_recipe guard_recipe(const struct fl_site *site, const struct fl_task *task,
				     const struct fl_recipe *asked)
{
	struct fl_recipe recipe = site->options->guard;

	recipe.deltas = asked->deltas && !task->applies_recipe;
	recipe.choice = asked->choice;
	recipe.has_dtype = asked->has_dtype;
	recipe.dtype = asked->dtype;
	recipe.skip_bad = true;
	return recipe;
}

/* The release's noise depends on this text, which holds all that the coordinator can vary in a
 * task, so that two different tasks never get the same noise. */
static char *occasion_of(const struct fl_task *task)
{
	struct fl_buffer lines = { 0 };
	struct fl_task same = *task;

	same.name = (struct fl_task_name){ task->name.round };
	same.message = NULL;
	same.packs = false;
	same.held = (struct fl_label){ 0 };
	fl_task_put(&lines, &same);
	return lines.data;
}

/* An empty `model` stands for a zero update. */
static enum fl_code replace_update(struct fl_site *site, const struct fl_task *task,
				   const struct fl_recipe *asked, struct fl_label *model,
				   struct fl_error *err)
{
	const struct fl_store *store = &site->folder.store;
	const struct fl_label *input = &task->inputs[0].model;
	const struct fl_recipe recipe = guard_recipe(site, task, asked);
	struct fl_reduce_input update = { fl_store_path(store, model) };
	char *base = fl_store_path(store, input);
	char *noisy = fl_format("%s/.noisy%s", store->folder, fl_label_extension(input));
	struct fl_release release = { site->ledger, charge_of(site, task), occasion_of(task), 1,
				      .gives_change = recipe.deltas };
	const struct fl_reduction reduction = { &recipe,
						&(struct fl_reduce_inputs){ &update,
									    *model->text != '\0' },
						noisy,
						base,
						.output_flags = FL_OUTPUT_NO_SYNC,
						.observer = site->options->observer };
	struct fl_reduce_result result = { 0 };
	enum fl_code code = fl_remove_tree(noisy, err);

	if (code == FL_OK)
		code = fl_release_mean(&release, &reduction, &result, err);
	if (code == FL_OK)
		code = fl_store_import_moving(store, noisy, model, err);
	fl_reduce_result_free(&result);
	free((char *)release.occasion);
	free(update.path);
	free(noisy);
	free(base);
	return code;
}

enum fl_code fl_guard_release(struct fl_site *site, const struct fl_task *task,
			      struct fl_result *result, struct fl_error *err)
{
	struct fl_label model = result->model;
	struct fl_task_recipe loaded;

	fl_result_free(result);
	result->name = task->name;

	enum fl_code code = fl_task_recipe_load(&loaded, task, err);

	if (code == FL_OK)
		code = replace_update(site, task, &loaded.recipe, &model, err);
	free(loaded.text);
	FL_TRY(code);
	*result = (struct fl_result){ task->name, .report = fl_strdup("weight=1"), .model = model,
				      .is_guarded = true };
	return store_mark(site, err);
}
