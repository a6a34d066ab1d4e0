#include "flow/task/packs.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/random.h"
#include "base/text.h"
#include "flow/task/models.h"
#include "reduce/pack/pack.h"

/* The seed differs between clients and between rounds, so that their errors average out. */
static enum fl_code write_quantised(const struct fl_store *store, const struct fl_task *task,
				    const struct fl_recipe *recipe, const char *path,
				    const char *pack, struct fl_error *err)
{
	const struct fl_label *base = &task->inputs[0].model;
	const uint64_t version = fl_random_stream(fl_label_checksum(base), task->name.round).state;
	const struct fl_packing packing = {
		recipe->bits,	   recipe->deltas,
		FL_OUTPUT_NO_SYNC, fl_checksum(task->site, strlen(task->site), version),
		&recipe->choice,   &recipe->plain
	};
	char *base_path = fl_store_path(store, base);
	struct fl_model *models[2];
	enum fl_code code = fl_open_with_base(models, path, base_path, recipe, false, err);

	if (code == FL_OK)
		code = fl_pack(models[0], models[1], &packing, pack, err);
	fl_model_close(models[0]);
	fl_model_close(models[1]);
	free(base_path);
	return code;
}

/* The pack is checked again, since the quantiser's noise can take a value past the base's type. */
enum fl_code fl_update_quantise(const struct fl_store *store, const struct fl_task *task,
				const char *path, struct fl_label *label, struct fl_error *err)
{
	if (!task->packs)
		return FL_NO;

	char *pack = fl_format("%s/.quantised.part", store->folder);
	const struct fl_label unknown = fl_label_of(0, 0, FL_PACK_EXTENSION);
	struct fl_task_recipe loaded;
	enum fl_code code = fl_task_recipe_load(&loaded, task, err);

	if (code == FL_OK)
		code = loaded.recipe.bits ?
			       write_quantised(store, task, &loaded.recipe, path, pack, err) :
			       FL_NO;
	if (code == FL_OK)
		code = fl_update_check(store, task, pack, &unknown, label, err);
	if (code == FL_OK)
		code = fl_store_adopt(store, pack, label, err);
	if (code > FL_NO)
		fl_rename_place(err, path, "FL_OUTPUT");
	free(loaded.text);
	free(pack);
	return code;
}

/* Where no --dtype is known, a raw file is taken as bytes. */
static struct fl_difference difference_from(const struct fl_label *base, const struct fl_task *task,
					    bool is_update)
{
	struct fl_difference difference = { 0 };
	struct fl_task_recipe loaded;
	struct fl_error unused;

	if (fl_task_recipe_load(&loaded, task, &unused) == FL_OK)
		difference = (struct fl_difference){
			*base,
			is_update && loaded.recipe.deltas,
			{ .has_dtype = fl_text_ends(base->text, ".raw"),
			  .dtype = loaded.recipe.has_dtype ? loaded.recipe.dtype : FL_U8 }
		};
	free(loaded.text);
	return difference;
}

struct fl_difference fl_input_difference(const struct fl_task *task)
{
	return *task->held.text ? difference_from(&task->held, task, false) :
				  (struct fl_difference){ 0 };
}

struct fl_difference fl_quantised_difference(const struct fl_task *task)
{
	return difference_from(&task->inputs[0].model, task, true);
}

/* A box and a quantised update have another extension than the base, and go as they are. */
struct fl_difference fl_update_difference(const struct fl_task *task, const struct fl_label *update)
{
	if (!task || !task->packs ||
	    !fl_text_is(fl_label_extension(update), fl_label_extension(&task->inputs[0].model)))
		return (struct fl_difference){ 0 };
	return difference_from(&task->inputs[0].model, task, true);
}

struct fl_item_name fl_item_name(const struct fl_label *model, const struct fl_label *base)
{
	struct fl_item_name name;

	snprintf(name.text, sizeof(name.text), "%s%s%.*s", fl_label_short(model).text,
		 *base->text ? "~" : "", FL_CHECKSUM_SIZE - 1, base->text);
	return name;
}

static enum fl_code open_base(struct fl_model **base, const struct fl_store *store,
			      const struct fl_difference *difference, struct fl_error *err)
{
	char *path = fl_store_path(store, &difference->base);
	const enum fl_code code = fl_model_open(base, path, &difference->reading, err);

	free(path);
	return code;
}

enum fl_code fl_difference_pack(const struct fl_store *store,
				const struct fl_difference *difference, const char *model,
				const char *pack, struct fl_error *err)
{
	const struct fl_packing packing = { 0, difference->deltas, FL_OUTPUT_NO_SYNC };
	struct fl_model *base, *update;

	FL_TRY(open_base(&base, store, difference, err));

	enum fl_code code = fl_model_open(&update, model, &difference->reading, err);

	if (code == FL_OK)
		code = fl_pack(update, base, &packing, pack, err);
	fl_model_close(update);
	fl_model_close(base);
	return code;
}

enum fl_code fl_difference_unpack(const struct fl_store *store,
				  const struct fl_difference *difference, const char *pack,
				  const char *model, struct fl_error *err)
{
	struct fl_model *base;

	FL_TRY(open_base(&base, store, difference, err));

	const enum fl_code code = fl_unpack(pack, base, model, FL_OUTPUT_NO_SYNC, err);

	fl_model_close(base);
	return code;
}
