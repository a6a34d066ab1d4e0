#include "model/torch/tensor_view.h"

#include "base/memory.h"

static const char *const storage_classes[FL_STORED_DTYPE_COUNT] = {
	[FL_F64] = "DoubleStorage",    [FL_F32] = "FloatStorage",	 [FL_F16] = "HalfStorage",
	[FL_BF16] = "BFloat16Storage", [FL_I64] = "LongStorage",	 [FL_I32] = "IntStorage",
	[FL_I16] = "ShortStorage",     [FL_I8] = "CharStorage",		 [FL_U8] = "ByteStorage",
	[FL_BOOL] = "BoolStorage",     [FL_C64] = "ComplexFloatStorage",
};

/* The arguments of torch._utils._rebuild_tensor_v3. Version 2 has no DTYPE. */
enum {
	STORAGE,
	OFFSET,
	SHAPE,
	STRIDES,
	REQUIRES_GRAD,
	HOOKS,
	DTYPE,
	FLAGS
};

const char *fl_storage_class(enum fl_dtype dtype)
{
	return storage_classes[dtype];
}

/* The type that a global of module torch names, as a storage's class or as a dtype. */
static bool find_dtype(const struct fl_py *global, enum fl_dtype *dtype)
{
	for (int i = 0; i < FL_STORED_DTYPE_COUNT && fl_dtype_long_name((enum fl_dtype)i); i++)
		if ((storage_classes[i] && fl_py_is_global(global, "torch", storage_classes[i])) ||
		    fl_py_is_global(global, "torch", fl_dtype_long_name((enum fl_dtype)i))) {
			*dtype = (enum fl_dtype)i;
			return true;
		}
	return false;
}

static bool decode_size(const struct fl_py *value, uint64_t *size)
{
	if (!fl_py_is(value, FL_PY_INTEGER))
		return false;
	*size = (uint64_t)value->integer;
	return *size <= FL_MODEL_BYTES_MAX;
}

static bool decode_sizes(const struct fl_py *tuple, unsigned *rank, uint64_t sizes[FL_RANK_MAX])
{
	if (!fl_py_is(tuple, FL_PY_TUPLE) || tuple->size > FL_RANK_MAX)
		return false;
	for (*rank = 0; *rank < tuple->size; ++*rank)
		if (!decode_size(tuple->items[*rank], &sizes[*rank]))
			return false;
	return true;
}

/* The id is ("storage", class, key, device, count). Very old files add a view of the storage. */
bool fl_storage_decode(const struct fl_py *value, struct fl_storage *storage)
{
	const struct fl_py *id = fl_py_is(value, FL_PY_PERSISTENT) ? fl_py_item(value, 0) : NULL;

	*storage = (struct fl_storage){ .key = fl_py_item(id, 2), .dtype = FL_U8 };
	if (!fl_py_is_string(fl_py_item(id, 0), "storage") ||
	    !fl_py_is(storage->key, FL_PY_STRING) ||
	    !decode_size(fl_py_item(id, 4), &storage->bytes) ||
	    (fl_py_item(id, 5) && !fl_py_is(fl_py_item(id, 5), FL_PY_NONE)))
		return false;
	if (!find_dtype(fl_py_item(id, 1), &storage->dtype) &&
	    !fl_py_is_global(fl_py_item(id, 1), "torch.storage", "UntypedStorage"))
		return false;
	storage->bytes *= fl_dtype_size(storage->dtype);
	return true;
}

static enum fl_code refuse_type(const struct fl_py *global, struct fl_error *err)
{
	const struct fl_py *name = fl_py_item(global, 1);

	if (!fl_py_is(global, FL_PY_GLOBAL))
		return fl_fail(err, FL_EDATA, "is damaged");
	return fl_fail(err, FL_EDATA, "has type %.*s, which is not supported",
		       (int)FL_MIN(name->size, 100), name->bytes);
}

static bool is_true(const struct fl_py *value)
{
	return fl_py_is(value, FL_PY_BOOL) && value->integer;
}

static enum fl_code decode_arguments(const struct fl_py *arguments, bool has_dtype,
				     struct fl_tensor_view *view, struct fl_error *err)
{
	const struct fl_py *storage = fl_py_item(arguments, STORAGE);
	const struct fl_py *class = fl_py_item(fl_py_item(storage, 0), 1);
	unsigned stride_count;

	if (!fl_storage_decode(storage, &view->storage))
		return refuse_type(find_dtype(class, &view->dtype) ? NULL : class, err);
	view->dtype = view->storage.dtype;
	if (has_dtype && !find_dtype(fl_py_item(arguments, DTYPE), &view->dtype))
		return refuse_type(fl_py_item(arguments, DTYPE), err);
	if (fl_py_item(fl_py_item(arguments, SHAPE), FL_RANK_MAX))
		return fl_fail(err, FL_EDATA, "has over %d dimensions", FL_RANK_MAX);
	if (!decode_size(fl_py_item(arguments, OFFSET), &view->offset) ||
	    !decode_sizes(fl_py_item(arguments, SHAPE), &view->rank, view->shape) ||
	    !decode_sizes(fl_py_item(arguments, STRIDES), &stride_count, view->strides) ||
	    stride_count != view->rank)
		return fl_fail(err, FL_EDATA, "has no valid offset, shape and strides");
	if (fl_py_item(fl_py_item(arguments, has_dtype ? FLAGS : FLAGS - 1), 0))
		return fl_fail(err, FL_EDATA, "is a negated view; save tensor.resolve_neg()");
	if (!view->is_parameter)
		view->requires_grad = is_true(fl_py_item(arguments, REQUIRES_GRAD));
	return FL_OK;
}

/* A TPU's tensor, say, is saved as a call that would move a copy from the CPU to it. */
static const struct fl_py *cpu_copy_of(const struct fl_py *value)
{
	const struct fl_py *move =
		fl_py_call_to(value, "torch._utils", "_rebuild_device_tensor_from_cpu_tensor");

	return move ? fl_py_item(move, 0) : value;
}

enum fl_code fl_tensor_view_decode(const struct fl_py *value, struct fl_tensor_view *view,
				   struct fl_error *err)
{
	const struct fl_py *wrapped = fl_py_call_to(value, "torch._utils", "_rebuild_parameter");

	if (!wrapped)
		wrapped = fl_py_call_to(value, "torch._utils", "_rebuild_parameter_with_state");
	view->is_parameter = wrapped != NULL;
	view->requires_grad = is_true(fl_py_item(wrapped, 1));
	value = cpu_copy_of(wrapped ? fl_py_item(wrapped, 0) : value);
	if (!fl_py_is(value, FL_PY_OBJECT))
		return FL_NO;

	/* A tensor with attributes of its own is (function, class, arguments, attributes). */
	const struct fl_py *typed = fl_py_call_to(value, "torch._tensor", "_rebuild_from_type_v2");
	const bool is_typed = fl_py_is_global(fl_py_item(typed, 1), "torch", "Tensor");
	const struct fl_py *callee =
		is_typed ? fl_py_item(typed, 0) : fl_py_item(value, FL_PY_CALLEE);
	const bool has_dtype = fl_py_is_global(callee, "torch._utils", "_rebuild_tensor_v3");

	if (!has_dtype && !fl_py_is_global(callee, "torch._utils", "_rebuild_tensor_v2") &&
	    !fl_py_is_global(callee, "torch._utils", "_rebuild_tensor"))
		return FL_NO;
	return decode_arguments(is_typed ? fl_py_item(typed, 2) :
					   fl_py_item(value, FL_PY_ARGUMENTS),
				has_dtype, view, err);
}
