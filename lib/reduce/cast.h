/* Changing the type of floats. */
#pragma once
#include "model/dtype.h"

/* Round each element once. NaN and infinities stay what they are. Returns `count`, or the index of
 * the first element that the new type cannot hold. */
size_t fl_cast(void *to, enum fl_dtype to_type, const void *from, enum fl_dtype from_type,
	       size_t count);
