/* NumPy's scalars and arrays in a pickle, as Python's numbers, strings and lists. */
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "model/bytes.h"
#include "model/format/npy.h"
#include "model/torch/plain.h"

/* The items of the state that an array is given. */
enum {
	VERSION,
	SHAPE,
	DTYPE,
	IS_FORTRAN,
	DATA
};

struct array {
	struct fl_pickle *pickle;
	const struct fl_py *data; /* Bytes, or for an array of objects a list in C order. */
	char letter; /* NumPy's for the kind of type: U is text, S is bytes and O is objects. */
	enum fl_dtype dtype; /* Of numbers. */
	size_t width; /* Of an element in `data`. */
	unsigned rank;
	uint64_t shape[FL_RANK_MAX], strides[FL_RANK_MAX];
};

/* NumPy 2 renamed numpy.core to numpy._core. */
static const struct fl_py *call_to_core(const struct fl_py *value, const char *module,
					const char *name)
{
	const struct fl_py *arguments = NULL;
	char whole[32];

	for (int i = 0; i < 2 && !arguments; i++) {
		snprintf(whole, sizeof(whole), "numpy.%s.%s", i ? "core" : "_core", module);
		arguments = fl_py_call_to(value, whole, name);
	}
	return arguments;
}

/* A type is numpy.dtype("f4"), say, with its byte order in its state. */
static bool decode_type(struct array *array, const struct fl_py *type)
{
	const struct fl_py *code = fl_py_item(fl_py_call_to(type, "numpy", "dtype"), 0);
	char text[8] = { 0 };

	if (!fl_py_is(code, FL_PY_STRING) || code->size >= sizeof(text) ||
	    fl_py_is_string(fl_py_item(type->items[FL_PY_STATE], 1), ">"))
		return false;
	memcpy(text, code->bytes, code->size);
	array->letter = text[0];
	array->width = array->letter == 'O' ? 1 : (uint16_t)strtoul(text + 1, NULL, 10);
	array->width *= array->letter == 'U' ? sizeof(uint32_t) : 1;
	for (array->dtype = 0; array->dtype < FL_DTYPE_COUNT; array->dtype++)
		if (fl_text_is(text, fl_npy_code(array->dtype)))
			return true;
	return array->letter && strchr("USO", array->letter);
}

/* Returns the number of values that the lists will hold, at most, or UINT64_MAX for a bad shape. */
static uint64_t decode_shape(struct array *array, const struct fl_py *shape, bool is_fortran)
{
	uint64_t count = 1, bound = 1, values = 1;

	if (shape && (shape->kind != FL_PY_TUPLE || shape->size > FL_RANK_MAX))
		return UINT64_MAX;
	array->rank = shape ? shape->size : 0;
	for (unsigned i = 0; i < array->rank; i++) {
		const unsigned d = is_fortran ? i : array->rank - 1 - i;

		array->shape[d] = (uint64_t)shape->items[d]->integer;
		if (shape->items[d]->kind != FL_PY_INTEGER || array->shape[d] > UINT32_MAX ||
		    (bound *= FL_MAX(array->shape[d], 1)) > UINT32_MAX)
			return UINT64_MAX;
		array->strides[d] = count;
		count *= array->shape[d];
	}
	for (uint64_t d = 0, level = 1; d < array->rank; d++)
		values += level *= array->shape[d];
	return count * array->width == array->data->size ? values + array->data->size / 64 :
							   UINT64_MAX;
}

/* Text is UTF-32, and both it and bytes are padded with zeros. */
static struct fl_py *make_string(const struct array *array, const char *element)
{
	const size_t unit = array->letter == 'U' ? sizeof(uint32_t) : 1;
	struct fl_buffer text = { 0 };
	size_t size = array->width;

	while (size > 0 && fl_get_le(element + size - unit, unit) == 0)
		size -= unit;
	for (size_t at = 0; unit > 1 && at < size; at += unit)
		fl_utf8_add(&text, (uint32_t)FL_MIN(fl_get_le(element + at, unit), 0x10ffff));

	struct fl_py *value = unit > 1 ? fl_pickle_make(array->pickle, FL_PY_STRING,
							fl_buffer_text(&text), text.size) :
					 fl_pickle_make(array->pickle, FL_PY_BYTES, element, size);

	fl_buffer_free(&text);
	return value;
}

static struct fl_py *make_number(const struct array *array, const char *element)
{
	const enum fl_dtype dtype = array->dtype;
	const uint64_t bits[2] = { fl_dtype_load_integer(dtype, element) };

	if (dtype == FL_U64 && bits[0] > INT64_MAX)
		return fl_pickle_make(array->pickle, FL_PY_HUGE, bits, sizeof(*bits) + 1);

	struct fl_py *value = fl_pickle_make(
		array->pickle, dtype == FL_BOOL ? FL_PY_BOOL : FL_PY_INTEGER, NULL, 0);

	value->integer = (int64_t)bits[0];
	if (fl_dtype_is_float(dtype)) {
		value->kind = FL_PY_FLOAT;
		fl_dtype_store(FL_F64, &value->integer, fl_dtype_load(dtype, element));
	}
	return value;
}

/* The part of the array that starts at element `first`, and spans the dimensions from `d` on. */
static struct fl_py *make_part(const struct array *array, unsigned d, uint64_t first)
{
	if (d == array->rank && array->letter == 'O')
		return array->data->items[first];
	if (d == array->rank)
		return (array->dtype < FL_DTYPE_COUNT ? make_number : make_string)(
			array, array->data->bytes + first * array->width);

	struct fl_py *list = fl_pickle_make(array->pickle, FL_PY_LIST, NULL, 0);

	for (uint64_t i = 0; i < array->shape[d]; i++)
		fl_py_append(list, make_part(array, d + 1, first + i * array->strides[d]));
	return list;
}

struct fl_py *fl_plain_numpy(struct fl_pickle *pickle, const struct fl_py *value,
			     uint64_t *elements_left)
{
	const struct fl_py *call, *type, *shape = NULL, *state = value->items[FL_PY_STATE];
	struct array array = { pickle };
	bool is_fortran = false;

	if ((call = call_to_core(value, "multiarray", "scalar"))) {
		type = fl_py_item(call, 0);
		array.data = fl_py_item(call, 1);
	} else if ((call = call_to_core(value, "numeric", "_frombuffer"))) { /* Protocol 5. */
		array.data = fl_py_item(call, 0);
		type = fl_py_item(call, 1);
		shape = fl_py_item(call, 2);
		is_fortran = fl_py_is_string(fl_py_item(call, 3), "F");
	} else if (call_to_core(value, "multiarray", "_reconstruct") && fl_py_item(state, DATA)) {
		array.data = state->items[DATA];
		type = state->items[DTYPE];
		shape = state->items[SHAPE];
		is_fortran = fl_py_is(state->items[IS_FORTRAN], FL_PY_BOOL) &&
			     state->items[IS_FORTRAN]->integer;
	} else {
		return NULL;
	}
	if (!decode_type(&array, type) ||
	    !fl_py_is(array.data, array.letter == 'O' ? FL_PY_LIST : FL_PY_BYTES))
		return NULL;

	const uint64_t cost = decode_shape(&array, shape, is_fortran && array.letter != 'O');

	if ((cost > 1 && cost > *elements_left) || (array.rank == 0 && array.letter == 'O'))
		return NULL;
	*elements_left -= cost > 1 ? cost : 0;
	return make_part(&array, 0, 0);
}
