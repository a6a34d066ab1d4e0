/* Reference-counted bytes, such as one block of a result on its way to every rank. Only the loop's
 * thread may hold and release them. */
#pragma once
#include <stddef.h>

struct fl_chunk {
	size_t holders, size;
	char *bytes;
};

/* Its bytes are not zeroed. */
struct fl_chunk *fl_chunk_new(size_t size);
/* Takes over `bytes`, which came from malloc. */
struct fl_chunk *fl_chunk_adopt(void *bytes, size_t size);
/* Both accept NULL. */
struct fl_chunk *fl_chunk_hold(struct fl_chunk *chunk);
void fl_chunk_release(struct fl_chunk *chunk);
