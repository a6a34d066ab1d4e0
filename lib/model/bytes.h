/* Unsigned integers of 1 to 8 bytes as files hold them: little-endian and unaligned. */
#pragma once
#include <stdint.h>
#include <string.h>

#include "base/buffer.h"

static inline uint64_t fl_get_le(const void *bytes, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, bytes, size);
	return value;
}

static inline void fl_add_le(struct fl_buffer *buffer, uint64_t value, size_t size)
{
	fl_buffer_add(buffer, &value, size);
}
