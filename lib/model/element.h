/* Printing and parsing the elements of tensors. */
#pragma once
#include <stdbool.h>

#include "base/buffer.h"
#include "base/number.h"
#include "model/layout.h"

/* Print an integer exactly, a float in enough digits to read back the same, and an opaque type's
 * bits in hexadecimal. Returns `text`. */
char *fl_print_element(char text[FL_NUMBER_SIZE], enum fl_dtype dtype, const void *element);
/* False unless the type holds the number: an integer exactly, or a float after one rounding. */
bool fl_parse_element(const char *text, enum fl_dtype dtype, void *element);

/* How elements are printed: `length` to a line, with `separator` between them. */
struct fl_rows {
	uint64_t length;
	char separator;
};

/* Rows run along the last dimension. A vector or a scalar has one element to a row. */
struct fl_rows fl_tensor_rows(const struct fl_tensor *tensor, char separator);
/* Append `count` elements of a tensor as text. `first` is the index of the first of them. */
void fl_rows_add(struct fl_buffer *text, struct fl_rows rows, enum fl_dtype dtype, uint64_t first,
		 size_t count, const void *elements);
