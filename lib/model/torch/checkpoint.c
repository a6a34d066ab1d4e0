#include "model/torch/checkpoint.h"

#include <string.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "base/number.h"
#include "model/settings.h"

#define SAVE_STATE_DICT "torch.save(model.state_dict(), path)"
#define QUANTISED \
	"which cannot be averaged; save the model from before it was quantised, or call dequantize()"
/* Reading needs NumPy's arrays only where they are lists of classes, which are short. */
#define ARRAY_ELEMENTS_MAX 65536
#define KEY_PARTS_MAX 64

static bool add_key_part(struct fl_buffer *text, const struct fl_py *key, int *parts_left)
{
	const size_t size = FL_MIN(key->size, FL_TENSOR_NAME_MAX + 1);
	char number[FL_NUMBER_SIZE];

	if (--*parts_left < 0)
		return false;
	switch (key->kind) {
	case FL_PY_NONE:
	case FL_PY_BOOL:
		fl_buffer_add_text(text, key->kind == FL_PY_NONE ? "None" :
					 key->integer		 ? "True" :
								   "False");
		return true;
	case FL_PY_INTEGER:
		fl_buffer_printf(text, "%jd", (intmax_t)key->integer);
		return true;
	case FL_PY_FLOAT:
		fl_buffer_add_text(text,
				   fl_print_real(number, fl_dtype_load(FL_F64, &key->integer)));
		return true;
	case FL_PY_STRING:
	case FL_PY_BYTES:
		fl_buffer_add(text, key->bytes, size);
		return !memchr(key->bytes, '\0', size);
	case FL_PY_GLOBAL:
		return add_key_part(text, key->items[1], parts_left);
	case FL_PY_OBJECT: /* Such as a member of an enum. */
		return fl_py_item(key->items[FL_PY_ARGUMENTS], 0) &&
		       add_key_part(text, key->items[FL_PY_ARGUMENTS], parts_left);
	case FL_PY_TUPLE:
	case FL_PY_LIST:
	case FL_PY_SET:
		for (size_t i = 0; i < key->size; i++) {
			fl_buffer_add_text(text, i ? "," : "");
			if (!add_key_part(text, key->items[i], parts_left))
				return false;
		}
		return true;
	default:
		return false;
	}
}

bool fl_py_add_key_text(struct fl_buffer *text, const struct fl_py *key)
{
	const size_t size = text->size;

	if (add_key_part(text, key, &(int){ KEY_PARTS_MAX }))
		return true;
	fl_buffer_resize(text, size);
	return false;
}

bool fl_name_item(struct fl_buffer *name, const struct fl_py *container, size_t index)
{
	const struct fl_py position = { .kind = FL_PY_INTEGER, .integer = (int64_t)index };

	if (name->size > 0)
		fl_buffer_add_byte(name, '.');
	return fl_py_add_key_text(
		name, container->kind == FL_PY_DICT ? container->items[index - 1] : &position);
}

struct walk {
	const char *file;
	json_t **class_lists;
	fl_tensor_view_visit *visit;
	void *context;
	struct fl_buffer name;
	/* Bounds the work. A value costs 1; a tensor also 16 and its name's length. */
	int64_t budget;
	struct fl_tensor_view view;
};

/* Whether a value is a storage or a _rebuild_ function. Meta and NumPy tensors have no storage. */
static bool is_tensor_part(const struct fl_py *value)
{
	const struct fl_py *name = value->kind == FL_PY_GLOBAL ? value->items[1] : NULL;

	return value->kind == FL_PY_PERSISTENT ||
	       (name && fl_py_is_string(value->items[0], "torch._utils") &&
		memmem(name->bytes, FL_MIN(name->size, 16), "_rebuild_", strlen("_rebuild_")));
}

/* `mark` keeps a value from being searched twice. Past the depth limit, assume a tensor. */
static bool holds_tensor(struct fl_py *value, unsigned depth)
{
	if (value->kind < FL_PY_TUPLE || value->mark)
		return false;
	if (is_tensor_part(value) || depth > 10 * FL_PICKLE_DEPTH_MAX)
		return true;
	value->mark = 1;
	for (size_t i = 0; i < value->size; i++)
		if (holds_tensor(value->items[i], depth + 1))
			return true;
	return false;
}

/* Skip a value, but refuse one that holds tensors: the model would silently lack them. */
static enum fl_code skip_value(const struct walk *walk, struct fl_py *value, struct fl_error *err)
{
	const struct fl_py *callee =
		fl_py_is(value, FL_PY_OBJECT) ? value->items[FL_PY_CALLEE] : NULL;
	const char *name = walk->name.size ? walk->name.data : "its content";

	if (!holds_tensor(value, 0))
		return FL_OK;
	if (fl_py_is_global(callee, "torch._utils", "_rebuild_qtensor"))
		return fl_fail(err, FL_EDATA, "%s: %.200s is a quantised tensor, " QUANTISED,
			       walk->file, name);
	if (!callee || callee->kind != FL_PY_GLOBAL)
		return fl_fail(err, FL_EDATA,
			       "%s: %.200s holds tensors that have no name; save with %s",
			       walk->file, name, SAVE_STATE_DICT);
	return fl_fail(
		err, FL_EDATA,
		"%s: %.200s is a pickled %.*s.%.*s, which only Python could rebuild; save plain tensors with %s",
		walk->file, name, (int)FL_MIN(callee->items[0]->size, 100), callee->items[0]->bytes,
		(int)FL_MIN(callee->items[1]->size, 100), callee->items[1]->bytes, SAVE_STATE_DICT);
}

/* Note the checksum of a list or dict that holds names. A dict's order does not count. */
static void note_class_list(struct walk *walk, const struct fl_py *list)
{
	const bool is_dict = list->kind == FL_PY_DICT;
	uint64_t sum = 0, chain = 0;
	bool has_names = false;

	for (size_t i = 0; i < list->size && walk->budget >= 0; i++) {
		const struct fl_py *item = list->items[i];

		if (item->kind == FL_PY_STRING)
			chain = fl_checksum(item->bytes, item->size, chain);
		else if (item->kind == FL_PY_INTEGER)
			chain = fl_checksum(&item->integer, sizeof(item->integer), chain);
		has_names |= item->kind == FL_PY_STRING;
		walk->budget -= item->kind == FL_PY_STRING ? item->size / 16 : 0;
		if (is_dict && i % 2) {
			sum += chain;
			chain = 0;
		}
	}
	sum += chain;
	if (has_names && !*walk->class_lists)
		*walk->class_lists = json_object();
	if (has_names)
		json_object_set_new(*walk->class_lists, walk->name.data,
				    json_integer((json_int_t)sum));
}

static enum fl_code walk_value(struct walk *walk, struct fl_py *value, unsigned depth,
			       struct fl_error *err);

static enum fl_code walk_items(struct walk *walk, const struct fl_py *container, unsigned depth,
			       struct fl_error *err)
{
	const size_t name_size = walk->name.size;

	for (size_t i = 0; i < container->size; i++) {
		struct fl_py *item = container->items[i];
		const bool is_key = container->kind == FL_PY_DICT && i % 2 == 0;

		walk->budget--;
		if (item->kind < FL_PY_TUPLE)
			continue;
		if (!is_key && fl_name_item(&walk->name, container, i))
			FL_TRY(walk_value(walk, item, depth + 1, err));
		else
			FL_TRY(skip_value(walk, item, err));
		fl_buffer_resize(&walk->name, name_size);
	}
	return FL_OK;
}

static enum fl_code walk_value(struct walk *walk, struct fl_py *value, unsigned depth,
			       struct fl_error *err)
{
	const char *name = depth ? fl_buffer_text(&walk->name) : FL_UNNAMED;

	if (depth > FL_PICKLE_DEPTH_MAX)
		return fl_fail(err, FL_EDATA,
			       "%s: its pickle contains itself, or is nested too deeply",
			       walk->file);
	if (walk->budget < 0)
		return fl_fail(err, FL_EDATA, "%s: its pickle repeats its parts without measure",
			       walk->file);

	const enum fl_code code = fl_tensor_view_decode(value, &walk->view, err);

	if (code == FL_OK) {
		walk->budget -= 16 + (int64_t)walk->name.size;
		return walk->visit(walk->context, name, &walk->view, err);
	}
	if (code != FL_NO)
		return fl_fail(err, code, "%s: tensor %.200s %s", walk->file, name, err->message);
	if (!fl_py_container(value))
		return skip_value(walk, value, err);
	if (value->kind == FL_PY_OBJECT) {
		FL_TRY(skip_value(walk, value->items[FL_PY_ARGUMENTS], err));
		FL_TRY(skip_value(walk, value->items[FL_PY_STATE], err));
	}
	if (fl_is_class_list_name(name))
		note_class_list(walk, fl_py_container(value));
	return walk_items(walk, fl_py_container(value), depth, err);
}

enum fl_code fl_checkpoint_walk(struct fl_pickle *pickle, const char *file, json_t **class_lists,
				fl_tensor_view_visit *visit, void *context, struct fl_error *err)
{
	struct walk walk = { file, class_lists, visit, context,
			     .budget = 16 * (int64_t)pickle->size + (1 << 20) };

	if (fl_pickle_make_plain(pickle, ARRAY_ELEMENTS_MAX, NULL, err) != FL_OK)
		return fl_fail_at(err, "%s", file);

	enum fl_code code = walk_value(&walk, pickle->root, 0, err);

	/* The walk misses a quantised module's weights, which are not among its parameters. */
	for (size_t i = 0; code == FL_OK && i < pickle->count; i++)
		if (fl_py_is_global(pickle->values[i], "torch._utils", "_rebuild_qtensor"))
			code = fl_fail(err, FL_EDATA, "%s: it holds quantised tensors, " QUANTISED,
				       file);
	fl_buffer_free(&walk.name);
	return code;
}
