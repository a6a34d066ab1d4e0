#include "model/torch/plain.h"

#include "base/text.h"

struct rewriting {
	struct fl_pickle *pickle;
	struct fl_py *none;
	struct fl_buffer text;
	/* Bounds the work, since a pickle can repeat a value for two bytes. A value costs 32 and
	 * its bytes. */
	int64_t budget;
	bool has_module;
};

const struct fl_py *fl_py_container(const struct fl_py *value)
{
	if (fl_py_is(value, FL_PY_OBJECT))
		value = value->items[FL_PY_CONTENTS];
	return fl_py_is(value, FL_PY_DICT) || fl_py_is(value, FL_PY_LIST) ||
			       fl_py_is(value, FL_PY_TUPLE) ?
		       value :
		       NULL;
}

/* Make a value from rewriting->text, and empty that buffer. */
static struct fl_py *take_text(struct rewriting *rewriting, enum fl_py_kind kind)
{
	struct fl_buffer *text = &rewriting->text;
	struct fl_py *value =
		fl_pickle_make(rewriting->pickle, kind, fl_buffer_text(text), text->size);

	rewriting->budget -= 32 + (int64_t)text->size;
	fl_buffer_resize(text, 0);
	return value;
}

static const struct fl_py *call_to_builtin(const struct fl_py *value, const char *name)
{
	const struct fl_py *arguments = fl_py_call_to(value, "builtins", name);

	return arguments ? arguments : fl_py_call_to(value, "__builtin__", name);
}

/* Protocol 2 spells bytes as _codecs.encode(text, "latin1"), and empty ones as bytes(). */
static struct fl_py *plain_bytes(struct rewriting *rewriting, const struct fl_py *value)
{
	const struct fl_py *encode = fl_py_call_to(value, "_codecs", "encode"),
			   *text = fl_py_item(encode, 0);
	const struct fl_py *copy = call_to_builtin(value, "bytearray");
	uint32_t character;

	if (!copy)
		copy = call_to_builtin(value, "bytes");
	if (fl_py_is(fl_py_item(copy, 0), FL_PY_BYTES))
		fl_buffer_add(&rewriting->text, copy->items[0]->bytes, copy->items[0]->size);
	else if (fl_py_is(text, FL_PY_STRING) && fl_py_is_string(fl_py_item(encode, 1), "latin1") &&
		 fl_utf8_valid(text->bytes, text->size))
		for (size_t at = 0; at < text->size;
		     fl_buffer_add_byte(&rewriting->text, (int)character))
			at += fl_utf8_decode(text->bytes + at, text->size - at, &character);
	else if (!copy || copy->size > 0)
		return NULL;
	return take_text(rewriting, FL_PY_BYTES);
}

static bool contains(const struct fl_py *string, const char *part)
{
	return memmem(string->bytes, string->size < 64 ? string->size : 64, part, strlen(part));
}

/* A path is a call to a class of pathlib with its parts. */
static struct fl_py *plain_path(struct rewriting *rewriting, const struct fl_py *class,
				const struct fl_py *parts)
{
	const char separator = contains(class->items[1], "Windows") ? '\\' : '/';
	struct fl_buffer *text = &rewriting->text;

	for (size_t i = 0; fl_py_is(fl_py_item(parts, i), FL_PY_STRING) && text->size < 1 << 16;
	     i++) {
		if (text->size > 0 && text->data[text->size - 1] != separator)
			fl_buffer_add_byte(text, separator);
		fl_buffer_add(text, parts->items[i]->bytes, parts->items[i]->size);
	}
	if (text->size == 0)
		fl_buffer_add_byte(text, '.');
	return take_text(rewriting, FL_PY_STRING);
}

/* A dict of a module's attributes, which older versions of PyTorch made an OrderedDict. */
static const struct fl_py *table_of(const struct fl_py *state, const char *name)
{
	const struct fl_py *table = fl_py_container(fl_py_get(state, name));

	return fl_py_is(table, FL_PY_DICT) ? table : NULL;
}

static bool is_persistent(struct rewriting *rewriting, const struct fl_py *state,
			  const struct fl_py *name)
{
	const struct fl_py *set = fl_py_get(state, "_non_persistent_buffers_set"), *other;

	if (call_to_builtin(set, "set"))
		set = fl_py_item(call_to_builtin(set, "set"), 0);
	for (size_t i = 0; (other = fl_py_item(set, i)) && rewriting->budget-- > 0; i++)
		if (other->kind == FL_PY_STRING && other->size == name->size &&
		    memcmp(other->bytes, name->bytes, name->size) == 0)
			return false;
	return true;
}

/* Add a table's entries to a state_dict. `module` is the name to put before theirs, or NULL. */
static void add_entries(struct rewriting *rewriting, struct fl_py *state_dict,
			const struct fl_py *state, const struct fl_py *module,
			const struct fl_py *table)
{
	for (size_t i = 0;
	     fl_py_is(table, FL_PY_DICT) && i < table->size && rewriting->budget-- > 0; i += 2) {
		const struct fl_py *name = table->items[i];

		if (name->kind != FL_PY_STRING || table->items[i + 1]->kind == FL_PY_NONE ||
		    (!module && !is_persistent(rewriting, state, name)))
			continue;
		if (module) {
			fl_buffer_add(&rewriting->text, module->bytes, module->size);
			fl_buffer_add_byte(&rewriting->text, '.');
		}
		fl_buffer_add(&rewriting->text, name->bytes, name->size);
		fl_py_append(state_dict, take_text(rewriting, FL_PY_STRING));
		fl_py_append(state_dict, table->items[i + 1]);
	}
}

/* If the value is a module, give it the contents that its state_dict() would have. It loses its
 * state first, so that a module that contains itself is not entered again. */
static void flatten_module(struct rewriting *rewriting, struct fl_py *value, unsigned depth)
{
	const struct fl_py *state =
		fl_py_is(value, FL_PY_OBJECT) ? value->items[FL_PY_STATE] : NULL;

	rewriting->budget -= fl_py_is(state, FL_PY_DICT) ? state->size : 0;
	if (!fl_py_get(state, "_parameters") || !fl_py_get(state, "_modules"))
		return;
	if (depth > FL_PICKLE_DEPTH_MAX)
		rewriting->budget = 0;

	struct fl_py *state_dict = fl_pickle_make(rewriting->pickle, FL_PY_DICT, NULL, 0);
	const struct fl_py *children = table_of(state, "_modules");

	value->items[FL_PY_STATE] = rewriting->none;
	add_entries(rewriting, state_dict, state, NULL, table_of(state, "_parameters"));
	add_entries(rewriting, state_dict, state, NULL, table_of(state, "_buffers"));
	for (size_t i = 0; children && i < children->size && rewriting->budget-- > 0; i += 2) {
		flatten_module(rewriting, children->items[i + 1], depth + 1);
		if (children->items[i]->kind == FL_PY_STRING)
			add_entries(rewriting, state_dict, state, children->items[i],
				    fl_py_container(children->items[i + 1]));
	}
	value->items[FL_PY_CONTENTS] = state_dict;
	rewriting->has_module = true;
}

/* The new value for an object, or NULL if it stays or was changed in place. */
static struct fl_py *rewrite_object(struct rewriting *rewriting, struct fl_py *value,
				    uint64_t *elements)
{
	const struct fl_py *class = value->items[FL_PY_CALLEE];
	struct fl_py *state = value->items[FL_PY_STATE];

	flatten_module(rewriting, value, 0);
	if (class->kind != FL_PY_GLOBAL || fl_py_container(value))
		return NULL;
	if (contains(class->items[0], "pathlib") && contains(class->items[1], "Path"))
		return plain_path(rewriting, class, value->items[FL_PY_ARGUMENTS]);
	if (contains(class->items[1], "Namespace") ||
	    fl_py_is_string(class->items[1], "defaultdict") ||
	    fl_py_is_string(class->items[1], "AttributeDict")) {
		value->items[FL_PY_CONTENTS] =
			state->kind == FL_PY_DICT ?
				state :
				fl_pickle_make(rewriting->pickle, FL_PY_DICT, NULL, 0);
		value->items[FL_PY_STATE] = state->kind == FL_PY_DICT ? rewriting->none : state;
	}
	return contains(class->items[0], "numpy") ?
		       fl_plain_numpy(rewriting->pickle, value, elements) :
		       NULL;
}

/* Swap the two values, so that the pickle still frees the items of each exactly once. */
static void replace(struct fl_py *value, struct fl_py *plain)
{
	const struct fl_py old = *value;

	if (!plain)
		return;
	*value = *plain;
	*plain = old;
}

/* Bytes come first, since NumPy's values are made of them. */
enum fl_code fl_pickle_make_plain(struct fl_pickle *pickle, uint64_t elements, bool *has_module,
				  struct fl_error *err)
{
	const size_t count = pickle->count;
	struct rewriting rewriting = { pickle, fl_pickle_make(pickle, FL_PY_NONE, NULL, 0),
				       .budget = 16 * (int64_t)pickle->size + (1 << 20) };

	for (size_t i = 0; i < count && rewriting.budget > 0; i++)
		if (pickle->values[i]->kind == FL_PY_OBJECT)
			replace(pickle->values[i], plain_bytes(&rewriting, pickle->values[i]));
	for (size_t i = 0; i < count && rewriting.budget > 0; i++)
		if (pickle->values[i]->kind == FL_PY_OBJECT)
			replace(pickle->values[i],
				rewrite_object(&rewriting, pickle->values[i], &elements));
	fl_buffer_free(&rewriting.text);
	if (has_module)
		*has_module = rewriting.has_module;
	if (rewriting.budget <= 0)
		return fl_fail(err, FL_EDATA, "its pickle repeats its parts without measure");
	return FL_OK;
}
