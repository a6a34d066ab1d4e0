/* The environment of a trainer or a hook. */
#pragma once
#include "base/buffer.h"

/* Append pointers to `variables`, which each end with a NUL, then to those that are inherited, and
 * then NULL. */
void fl_add_environment(struct fl_buffer *pointers, const struct fl_buffer *variables);
