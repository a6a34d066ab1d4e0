/* Elements as text. */
#pragma once
#include <stdbool.h>

#include "base/buffer.h"
#include "base/number.h"
#include "model/layout.h"

/* Integers exactly, and floats in digits enough to read back the same. Returns `text`. */
char *fl_print_element(char text[FL_NUMBER_SIZE], enum fl_dtype dtype, const void *element);
/* False unless the type holds the number: an integer exactly, or a float after one rounding. */
bool fl_parse_element(const char *text, enum fl_dtype dtype, void *element);

/* Elements in lines of `length`, with `separator` between them. */
struct fl_rows {
	uint64_t length;
	char separator;
};

/* A row for each run along the last dimension, or for each element if there is only one. */
struct fl_rows fl_tensor_rows(const struct fl_tensor *tensor, char separator);
/* Append `count` elements of a tensor, of which `first` came before. */
void fl_rows_add(struct fl_buffer *text, struct fl_rows rows, enum fl_dtype dtype, uint64_t first,
		 size_t count, const void *elements);
