#include "serve/core/chunk.h"

#include <stdlib.h>

#include "base/memory.h"

struct fl_chunk *fl_chunk_adopt(void *bytes, size_t size)
{
	struct fl_chunk *chunk = fl_alloc(1, sizeof(*chunk));

	*chunk = (struct fl_chunk){ .holders = 1, .size = size, .bytes = bytes };
	return chunk;
}

struct fl_chunk *fl_chunk_new(size_t size)
{
	return fl_chunk_adopt(fl_resize(NULL, FL_MAX(size, 1), 1), size);
}

struct fl_chunk *fl_chunk_hold(struct fl_chunk *chunk)
{
	if (chunk)
		chunk->holders++;
	return chunk;
}

void fl_chunk_release(struct fl_chunk *chunk)
{
	if (chunk && --chunk->holders == 0) {
		free(chunk->bytes);
		free(chunk);
	}
}
