/* Whoever loads a checkpoint runs its pickle, so no input's pickle is ever copied. A new one is
 * written from the inert values of `like`: its nesting and plain values stay, each tensor gets a
 * storage that only tied ones share, and any object that is not listed here becomes None. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "model/bytes.h"
#include "model/torch/pickler.h"
#include "model/torch/torch.h"
#include "model/zip/writer.h"

#define FOLDER "archive/"
#define ARRAY_ELEMENTS_MAX (1 << 20) /* More would make a pickle that is too large to read. */
#define BATCH 2000 /* Items between marks, so that a reader's stack stays small. */

struct writer {
	struct fl_model_output *output;
	struct fl_buffer pickle, name;
	size_t *stored, stored_count; /* The tensors, in the order of their keys. */
	/* By the first of tied tensors: their storage's key plus 1, or 0 until they have one. */
	size_t *keys;
	bool *is_named; /* For each tensor, whether it is in the pickle yet. */
	size_t named_count;
	uint32_t memo_count;
	/* Bounds `pickle`, since a value that the input shares is written out each time. */
	size_t size_limit;
	size_t dropped;
	char *first_dropped;
	struct fl_tensor_view view;
};

struct global {
	const char *module, *name;
};

/* Calls that only make a value from plain arguments, and that weights_only=True allows. */
static const struct global harmless[] = {
	{ "collections", "Counter" }, { "torch", "Size" },   { "torch", "device" },
	{ "__builtin__", "set" },     { "builtins", "set" }, { "__builtin__", "complex" },
	{ "builtins", "complex" },
};

static void emit(struct writer *writer, enum fl_opcode opcode)
{
	fl_buffer_add_byte(&writer->pickle, (int)opcode);
}

static void begin_call(struct writer *writer, const char *module, const char *name)
{
	fl_pickle_add_global(&writer->pickle, module, name);
	emit(writer, FL_PK_MARK);
}

static void end_call(struct writer *writer)
{
	emit(writer, FL_PK_TUPLE);
	emit(writer, FL_PK_REDUCE);
}

static void add_ordered_dict(struct writer *writer)
{
	fl_pickle_add_global(&writer->pickle, "collections", "OrderedDict");
	emit(writer, FL_PK_EMPTY_TUPLE);
	emit(writer, FL_PK_REDUCE);
}

static void add_sizes(struct writer *writer, const uint64_t *sizes, unsigned rank)
{
	emit(writer, FL_PK_MARK);
	for (unsigned d = 0; d < rank; d++)
		fl_pickle_add_integer(&writer->pickle, (int64_t)sizes[d]);
	emit(writer, FL_PK_TUPLE);
}

static void add_storage(struct writer *writer, size_t index)
{
	const struct fl_tensor *tensor = &writer->output->layout->tensors[index];
	const char *class = fl_storage_class(tensor->dtype);
	const size_t first = writer->output->places[index].storage;
	char key[FL_NUMBER_SIZE];

	if (!writer->keys[first]) {
		writer->stored[writer->stored_count++] = first;
		writer->keys[first] = writer->stored_count;
	}
	emit(writer, FL_PK_MARK);
	fl_pickle_add_string(&writer->pickle, "storage");
	fl_pickle_add_global(&writer->pickle, class ? "torch" : "torch.storage",
			     class ? class : "UntypedStorage");
	fl_pickle_add_string(&writer->pickle, fl_print_u64(key, writer->keys[first] - 1));
	fl_pickle_add_string(&writer->pickle, "cpu");
	fl_pickle_add_integer(&writer->pickle,
			      (int64_t)(class ? tensor->count : fl_tensor_bytes(tensor)));
	emit(writer, FL_PK_TUPLE);
	emit(writer, FL_PK_BINPERSID);
	writer->is_named[index] = true;
	writer->named_count++;
}

static void add_tensor(struct writer *writer, size_t index, bool requires_grad)
{
	const struct fl_tensor *tensor = &writer->output->layout->tensors[index];
	const bool is_typed = fl_storage_class(tensor->dtype) != NULL;
	uint64_t strides[FL_RANK_MAX], step = 1;

	for (unsigned d = tensor->rank; d-- > 0; step *= FL_MAX(tensor->shape[d], 1))
		strides[d] = step;
	begin_call(writer, "torch._utils", is_typed ? "_rebuild_tensor_v2" : "_rebuild_tensor_v3");
	add_storage(writer, index);
	fl_pickle_add_integer(&writer->pickle, 0);
	add_sizes(writer, tensor->shape, tensor->rank);
	add_sizes(writer, strides, tensor->rank);
	emit(writer, requires_grad ? FL_PK_NEWTRUE : FL_PK_NEWFALSE);
	add_ordered_dict(writer);
	if (!is_typed)
		fl_pickle_add_global(&writer->pickle, "torch", fl_dtype_long_name(tensor->dtype));
	end_call(writer);
}

/* Write the output's tensor of the current name in place of writer->view. False if none is left. */
static bool replace_view(struct writer *writer, unsigned depth)
{
	const struct fl_layout *layout = writer->output->layout;
	const struct fl_tensor *tensor =
		fl_layout_find(layout, depth ? fl_buffer_text(&writer->name) : FL_UNNAMED);

	if (!tensor || writer->is_named[tensor - layout->tensors])
		return false;

	const bool is_parameter = writer->view.is_parameter;
	const bool requires_grad = writer->view.requires_grad && fl_dtype_is_float(tensor->dtype);

	if (is_parameter)
		begin_call(writer, "torch._utils", "_rebuild_parameter");
	add_tensor(writer, (size_t)(tensor - layout->tensors), requires_grad && !is_parameter);
	if (is_parameter) {
		emit(writer, requires_grad ? FL_PK_NEWTRUE : FL_PK_NEWFALSE);
		add_ordered_dict(writer);
		end_call(writer);
	}
	return true;
}

/* Long text goes in the memo, since the input can repeat it for two bytes each time. */
static void add_scalar(struct writer *writer, struct fl_py *value)
{
	const bool is_new = value->mark == 0;

	if (is_new)
		fl_pickle_add_scalar(&writer->pickle, value);
	if (value->size < 16)
		return;
	if (is_new)
		value->mark = ++writer->memo_count;
	emit(writer, is_new ? FL_PK_LONG_BINPUT : FL_PK_LONG_BINGET);
	fl_add_le(&writer->pickle, value->mark - 1, 4);
}

static bool add_dtype(struct writer *writer, const struct fl_py *value)
{
	for (enum fl_dtype dtype = 0; dtype < FL_STORED_DTYPE_COUNT && fl_dtype_long_name(dtype);
	     dtype++)
		if (fl_py_is_global(value, "torch", fl_dtype_long_name(dtype))) {
			fl_pickle_add_global(&writer->pickle, "torch", fl_dtype_long_name(dtype));
			return true;
		}
	return false;
}

static const struct global *harmless_call(const struct fl_py *value)
{
	for (size_t i = 0; i < FL_COUNT(harmless); i++)
		if (fl_py_call_to(value, harmless[i].module, harmless[i].name))
			return &harmless[i];
	return NULL;
}

/* Write a key as its text if it would otherwise become None, or a set, which cannot be a key. */
static bool add_odd_key(struct writer *writer, const struct fl_py *key)
{
	struct fl_buffer text = { 0 };
	const bool is_odd = (key->kind == FL_PY_SET || key->kind == FL_PY_OBJECT ||
			     key->kind == FL_PY_GLOBAL) &&
			    !harmless_call(key) && fl_py_add_key_text(&text, key);

	if (is_odd && !add_dtype(writer, key))
		fl_pickle_add_scalar(&writer->pickle,
				     &(struct fl_py){ .kind = FL_PY_STRING,
						      .size = (uint32_t)text.size,
						      .bytes = fl_buffer_text(&text) });
	fl_buffer_free(&text);
	return is_odd;
}

static enum fl_code add_value(struct writer *writer, struct fl_py *value, unsigned depth,
			      struct fl_error *err);

/* Write the items in batches, each between a mark and `closer`. A tuple is always one batch. */
static enum fl_code add_items(struct writer *writer, const struct fl_py *container,
			      enum fl_opcode closer, unsigned depth, struct fl_error *err)
{
	const size_t name_size = writer->name.size;

	emit(writer, FL_PK_MARK);
	for (size_t i = 0; i < container->size; i++) {
		if (i > 0 && i % BATCH == 0 && closer != FL_PK_TUPLE) {
			emit(writer, closer);
			emit(writer, FL_PK_MARK);
		}

		const bool is_key = container->kind == FL_PY_DICT && i % 2 == 0;

		if (is_key && add_odd_key(writer, container->items[i]))
			continue;
		if (!is_key && container->items[i]->kind >= FL_PY_TUPLE)
			fl_name_item(&writer->name, container, i);
		FL_TRY(add_value(writer, container->items[i], depth + 1, err));
		fl_buffer_resize(&writer->name, name_size);
	}
	emit(writer, closer);
	return FL_OK;
}

static enum fl_code add_container(struct writer *writer, const struct fl_py *container,
				  unsigned depth, struct fl_error *err)
{
	const bool is_dict = container->kind == FL_PY_DICT;

	if (container->kind == FL_PY_TUPLE)
		return add_items(writer, container, FL_PK_TUPLE, depth, err);
	if (container->kind == FL_PY_SET) {
		begin_call(writer, "__builtin__", "set");
		FL_TRY(add_items(writer, container, FL_PK_TUPLE, depth, err));
		end_call(writer);
		return FL_OK;
	}
	emit(writer, is_dict ? FL_PK_EMPTY_DICT : FL_PK_EMPTY_LIST);
	if (container->size == 0)
		return FL_OK;
	return add_items(writer, container, is_dict ? FL_PK_SETITEMS : FL_PK_APPENDS, depth, err);
}

/* An OrderedDict's state is copied too: it holds the versions of a state dict's modules. */
static enum fl_code copy_ordered_dict(struct writer *writer, const struct fl_py *object,
				      unsigned depth, struct fl_error *err)
{
	add_ordered_dict(writer);
	if (fl_py_is(object->items[FL_PY_CONTENTS], FL_PY_DICT))
		FL_TRY(add_items(writer, object->items[FL_PY_CONTENTS], FL_PK_SETITEMS, depth,
				 err));
	if (!fl_py_is(object->items[FL_PY_STATE], FL_PY_DICT))
		return FL_OK;
	FL_TRY(add_value(writer, object->items[FL_PY_STATE], depth + 1, err));
	emit(writer, FL_PK_BUILD);
	return FL_OK;
}

/* FL_NO if the object is not one that can be kept. */
static enum fl_code add_object(struct writer *writer, struct fl_py *value, unsigned depth,
			       struct fl_error *err)
{
	const struct global *call = harmless_call(value);

	if (fl_tensor_view_decode(value, &writer->view, err) == FL_OK)
		return replace_view(writer, depth) ? FL_OK : FL_NO;
	if (fl_py_call_to(value, "collections", "OrderedDict") &&
	    !fl_py_is(value->items[FL_PY_CONTENTS], FL_PY_LIST))
		return copy_ordered_dict(writer, value, depth, err);
	if (fl_py_container(value)) /* A subclass of dict or list becomes a plain one. */
		return add_container(writer, fl_py_container(value), depth, err);
	if (!call)
		return add_dtype(writer, value) ? FL_OK : FL_NO;
	fl_pickle_add_global(&writer->pickle, call->module, call->name);
	FL_TRY(add_value(writer, value->items[FL_PY_ARGUMENTS], depth + 1, err));
	emit(writer, FL_PK_REDUCE);
	return FL_OK;
}

static enum fl_code add_value(struct writer *writer, struct fl_py *value, unsigned depth,
			      struct fl_error *err)
{
	if (depth > FL_PICKLE_DEPTH_MAX || writer->pickle.size > writer->size_limit)
		return fl_fail(err, FL_EDATA,
			       "%s: its pickle contains itself, or is too deep or too large",
			       writer->output->like->name);
	if (value->kind < FL_PY_TUPLE) {
		add_scalar(writer, value);
		return FL_OK;
	}
	if (value->kind <= FL_PY_DICT)
		return add_container(writer, value, depth, err);

	const enum fl_code code = add_object(writer, value, depth, err);

	if (code != FL_NO)
		return code;
	if (writer->dropped++ == 0)
		writer->first_dropped = fl_strdup(fl_buffer_text(&writer->name));
	emit(writer, FL_PK_NONE);
	return FL_OK;
}

static enum fl_code add_like(struct writer *writer, struct fl_error *err)
{
	const struct fl_model_output *output = writer->output;
	const struct fl_file *file = output->like->files;
	struct fl_torch_pickle loaded = { 0 };
	struct fl_zip zip = { 0 };
	char head[4];
	bool has_module = false;
	enum fl_code code = fl_file_read(file, 0, sizeof(head), head, err);

	if (code == FL_OK && fl_zip_starts(head, sizeof(head)))
		code = fl_zip_open(&zip, file, err);
	if (code == FL_OK)
		code = fl_torch_load(&loaded, file, &zip, err);
	if (code == FL_OK &&
	    fl_pickle_make_plain(&loaded.pickle, ARRAY_ELEMENTS_MAX, &has_module, err) != FL_OK)
		code = fl_fail_at(err, "%s", file->name);
	writer->size_limit = 16 * loaded.pickle.size + 512 * output->layout->count + (1 << 20);
	if (code == FL_OK)
		code = add_value(writer, loaded.pickle.root, 0, err);
	if (code == FL_OK && writer->named_count != output->layout->count)
		code = fl_fail(err, FL_EDATA, "%s: it changed while it was being read", file->name);
	if (code == FL_OK && has_module)
		fl_warn(output->observer,
			"%s: a pickled module is saved as its state_dict, so load it with load_state_dict",
			output->name);
	if (code == FL_OK && writer->dropped)
		fl_warn(output->observer,
			"%s: %.200s%s saved as None: only tensors and plain values are kept",
			output->name, writer->first_dropped,
			writer->dropped > 1 ? " and other objects are" : " is");
	fl_torch_unload(&loaded);
	fl_zip_close(&zip);
	return code;
}

static void add_flat(struct writer *writer)
{
	const struct fl_layout *layout = writer->output->layout;

	if (layout->count == 1 && fl_text_is(layout->tensors[0].name, FL_UNNAMED)) {
		add_tensor(writer, 0, false);
		return;
	}

	size_t *order = fl_output_order(writer->output);

	emit(writer, FL_PK_EMPTY_DICT);
	for (size_t i = 0; i < layout->count; i++) {
		fl_pickle_add_string(&writer->pickle, layout->tensors[order[i]].name);
		add_tensor(writer, order[i], false);
		emit(writer, FL_PK_SETITEM);
	}
	free(order);
}

static void add_note(struct fl_zip_writer *zip, const char *name, const char *text)
{
	uint64_t offset;

	fl_zip_writer_add(zip, name, &(struct fl_buffer){ (char *)text, strlen(text) }, 0, &offset);
}

static void add_members(const struct writer *writer)
{
	struct fl_model_output *output = writer->output;
	uint64_t offset;

	output->zip = fl_zip_writer_new();
	fl_zip_writer_add(output->zip, FOLDER "data.pkl", &writer->pickle, 0, &offset);
	add_note(output->zip, FOLDER "byteorder", "little");
	for (size_t key = 0; key < writer->stored_count; key++) {
		const struct fl_tensor *tensor = &output->layout->tensors[writer->stored[key]];
		struct fl_tensor_place *place = &output->places[writer->stored[key]];
		char *name = fl_format(FOLDER "data/%zu", key);

		place->crc = fl_zip_writer_add(output->zip, name, NULL, fl_tensor_bytes(tensor),
					       &place->offset);
		free(name);
	}
	add_note(output->zip, FOLDER "version", "3\n");
}

enum fl_code fl_torch_begin(struct fl_model_output *output, struct fl_error *err)
{
	for (size_t i = 0; i < output->layout->count; i++)
		if (!fl_dtype_long_name(output->layout->tensors[i].dtype))
			return fl_fail(
				err, FL_EDATA,
				"%s: tensor %s has type %s, which PyTorch lacks; use .safetensors",
				output->name, output->layout->tensors[i].name,
				fl_dtype_name(output->layout->tensors[i].dtype));

	struct writer writer = { .output = output,
				 .stored = fl_alloc(output->layout->count, sizeof(size_t)),
				 .keys = fl_alloc(output->layout->count, sizeof(size_t)),
				 .is_named = fl_alloc(output->layout->count, sizeof(bool)) };
	enum fl_code code = FL_OK;

	emit(&writer, FL_PK_PROTO);
	fl_buffer_add_byte(&writer.pickle, 2);
	if (output->has_like_names && output->like->format == &fl_torch_format)
		code = add_like(&writer, err);
	else
		add_flat(&writer);
	emit(&writer, FL_PK_STOP);
	if (code == FL_OK)
		add_members(&writer);
	fl_buffer_free(&writer.pickle);
	fl_buffer_free(&writer.name);
	free(writer.stored);
	free(writer.keys);
	free(writer.is_named);
	free(writer.first_dropped);
	return code;
}
