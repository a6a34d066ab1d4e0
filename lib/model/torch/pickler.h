/* Writing pickles in protocol 2, which torch.load reads with weights_only=True. */
#pragma once
#include "base/buffer.h"
#include "model/torch/pickle.h"

void fl_pickle_add_integer(struct fl_buffer *pickle, int64_t value);
void fl_pickle_add_string(struct fl_buffer *pickle, const char *text);
void fl_pickle_add_global(struct fl_buffer *pickle, const char *module, const char *name);
/* Append a value that has no items. Bytes become a call to _codecs.encode, as in Python. */
void fl_pickle_add_scalar(struct fl_buffer *pickle, const struct fl_py *value);
