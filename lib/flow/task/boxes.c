#include "flow/task/boxes.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "base/text.h"
#include "flow/task/models.h"

bool fl_label_is_box(const struct fl_label *label)
{
	return fl_text_is(fl_label_extension(label), FL_BOX_EXTENSION);
}

static void put_round(struct fl_buffer *fields, const struct fl_task *task)
{
	fl_put(fields, "protocol", "bonawitz");
	fl_put(fields, "run", task->run);
	fl_put_checksum(fields, "token", task->token);
	fl_put_u64(fields, "round", task->name.round);
}

/* The plan includes the parameters. A coordinator that could vary them by site could make all sites
 * but one send zeros, and the sum would then be that site's update. */
enum fl_code fl_task_put_plan_fields(struct fl_buffer *fields, const struct fl_task *task,
				     const struct fl_store *store, struct fl_error *err)
{
	char *path = fl_store_path(store, &task->inputs[0].model), base[FL_DIGEST_TEXT_SIZE];
	const enum fl_code code = fl_print_sha256_path(base, path, err);

	free(path);
	FL_TRY(code);
	put_round(fields, task);
	fl_put(fields, "base", base);
	fl_put_u64(fields, "rounds", task->rounds);
	fl_put(fields, "recipe", task->recipe ? task->recipe : "none");
	fl_put(fields, "params", task->params ? task->params : "none");
	return FL_OK;
}

/* FL_EDENIED unless the plan has each of `fields`, which this frees. */
static enum fl_code compare(struct fl_buffer *fields, const struct fl_mask_plan *plan,
			    struct fl_error *err)
{
	struct fl_record wanted;
	enum fl_code code = fl_record_parse(&wanted, fields->data, FL_KEYS_MAX, err);

	for (size_t i = 0; code == FL_OK && i < wanted.count; i++)
		if (!fl_text_is(wanted.fields[i].value,
				fl_record_get(&plan->head, wanted.fields[i].key)))
			code = fl_fail(err, FL_EDENIED, "the task and the plan differ in their %s",
				       wanted.fields[i].key);
	fl_buffer_free(fields);
	return code;
}

enum fl_code fl_task_check_round(const struct fl_task *task, const struct fl_mask_plan *plan,
				 struct fl_error *err)
{
	struct fl_buffer fields = { 0 };

	put_round(&fields, task);
	return compare(&fields, plan, err);
}

enum fl_code fl_task_check_plan(const struct fl_task *task, const struct fl_store *store,
				const struct fl_mask_plan *plan, struct fl_error *err)
{
	struct fl_buffer fields = { 0 };

	FL_TRY(fl_task_put_plan_fields(&fields, task, store, err));
	return compare(&fields, plan, err);
}

enum fl_code fl_box_check(const struct fl_store *store, const struct fl_task *task, bool is_on_grid,
			  const struct fl_label *box, struct fl_error *err)
{
	char *base = fl_store_path(store, &task->inputs[0].model),
	     *path = fl_store_path(store, box);
	struct fl_task_recipe loaded;
	struct fl_words words = { &loaded.recipe, is_on_grid, base, -1 };
	struct stat status;
	enum fl_code code = fl_task_recipe_load(&loaded, task, err);

	if (code == FL_OK)
		code = fl_words_open(&words, NULL, err);
	if (code == FL_OK && (!fl_label_is_box(box) || stat(path, &status) != 0 ||
			      (uint64_t)status.st_size != fl_words_size(&words)))
		code = fl_fail(err, FL_EDATA,
			       FL_SECURE_REFUSAL "it sent no box of the model's size");
	fl_words_close(&words);
	free(loaded.text);
	free(base);
	free(path);
	return code;
}

enum fl_code fl_boxes_unmask(struct fl_words *words, const struct fl_reduce_inputs *inputs,
			     const struct fl_transcript *transcript, struct fl_error *err)
{
	struct fl_masked_words *terms = fl_alloc(inputs->count, sizeof(*terms));
	struct fl_file *files = fl_alloc(inputs->count, sizeof(*files));
	struct fl_masks masks = { 0 };
	enum fl_code code = fl_transcript_unmask(transcript, &masks, err);

	for (size_t i = 0; i < inputs->count && code == FL_OK; i++) {
		terms[i] = (struct fl_masked_words){ &files[i], fl_hasher_add_block,
						     fl_hasher_new(0) };
		code = fl_file_open(&files[i], inputs->items[i].path, err);
	}
	if (code == FL_OK)
		code = fl_words_sum(words, terms, inputs->count, &masks, err);
	for (size_t i = 0; i < inputs->count; i++) {
		if (code == FL_OK && fl_hasher_value(terms[i].context) != inputs->items[i].checksum)
			code = fl_fail(err, FL_EDATA, "%s: it has changed", files[i].name);
		fl_hasher_free(terms[i].context);
		fl_file_close(&files[i]);
	}
	fl_masks_free(&masks);
	free(files);
	free(terms);
	return code;
}
