/* The header of a NumPy array, for .npy files and the members of .npz files. */
#pragma once
#include "model/format.h"

#define FL_NPY_HEADER_MAX 4096

/* NumPy's code for a type, such as "f4", or NULL for a type that NumPy lacks. */
const char *fl_npy_code(enum fl_dtype dtype);
/* Add the array in `member`, or in the whole file if that is NULL. `head` is its first bytes. */
enum fl_code fl_npy_scan(struct fl_scan *scan, const char *name, const struct fl_buffer *head,
			 const struct fl_zip_member *member, struct fl_error *err) FL_MUST_USE;
/* Write a tensor's header into an empty buffer. Refuses the types that NumPy lacks. */
enum fl_code fl_npy_header(const struct fl_model_output *output, const struct fl_tensor *tensor,
			   struct fl_buffer *header, struct fl_error *err) FL_MUST_USE;
