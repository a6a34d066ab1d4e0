/* Strided tensors, such as transposed, sliced and expanded ones, put into C order. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "model/file.h"
#include "model/layout.h"

/* Element (i0, i1, ...) lies i0 * strides[0] + i1 * strides[1] + ... elements from the first. */
bool fl_strides_are_c_order(const struct fl_tensor *tensor, const uint64_t *strides);
/* Append the tensor that starts at byte `offset` of `from` to a scratch file. */
enum fl_code fl_gather(const struct fl_file *from, uint64_t offset, const struct fl_tensor *tensor,
		       const uint64_t *strides, struct fl_file *scratch,
		       struct fl_error *err) FL_MUST_USE;
