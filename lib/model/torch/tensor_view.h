/* Recognising the values of a pickle that are PyTorch's tensors and storages. */
#pragma once
#include "model/layout.h"
#include "model/torch/pickle.h"

/* A typed run of elements outside the pickle. */
struct fl_storage {
	const struct fl_py *key; /* A string. */
	enum fl_dtype dtype;
	uint64_t bytes;
};

/* A tensor, as a view of a storage. */
struct fl_tensor_view {
	struct fl_storage storage;
	enum fl_dtype dtype;
	unsigned rank;
	uint64_t offset, shape[FL_RANK_MAX], strides[FL_RANK_MAX]; /* In elements. */
	bool is_parameter, requires_grad;
};

/* The class of a type's storage, such as "FloatStorage", or NULL if it uses UntypedStorage. */
const char *fl_storage_class(enum fl_dtype dtype);
/* False if the value is not a storage of a type that is known here. */
bool fl_storage_decode(const struct fl_py *value, struct fl_storage *storage);
/* FL_NO if the value is not a tensor. A message names neither the file nor the tensor. */
enum fl_code fl_tensor_view_decode(const struct fl_py *value, struct fl_tensor_view *view,
				   struct fl_error *err) FL_MUST_USE;
