/* A growable byte buffer. A zeroed one is empty; once it has data, a NUL always follows them. */
#pragma once
#include <stddef.h>
#include <string.h>

#include "base/error.h"

struct fl_buffer {
	char *data;
	size_t size, capacity;
};

void fl_buffer_grow(struct fl_buffer *buffer, size_t more);

/* Room for `more` bytes at the end. Fill some, then count them with fl_buffer_resize. */
static inline char *fl_buffer_reserve(struct fl_buffer *buffer, size_t more)
{
	if (!buffer->data || buffer->capacity - buffer->size <= more)
		fl_buffer_grow(buffer, more);
	return buffer->data + buffer->size;
}

/* Shorten the data, or extend them over reserved room. */
static inline void fl_buffer_resize(struct fl_buffer *buffer, size_t size)
{
	buffer->size = size;
	if (buffer->data)
		buffer->data[size] = '\0';
}

static inline void fl_buffer_add(struct fl_buffer *buffer, const void *bytes, size_t size)
{
	char *end = fl_buffer_reserve(buffer, size);

	if (size)
		memcpy(end, bytes, size);
	fl_buffer_resize(buffer, buffer->size + size);
}

static inline void fl_buffer_add_byte(struct fl_buffer *buffer, int byte)
{
	*fl_buffer_reserve(buffer, 1) = (char)byte;
	fl_buffer_resize(buffer, buffer->size + 1);
}

static inline void fl_buffer_add_text(struct fl_buffer *buffer, const char *text)
{
	fl_buffer_add(buffer, text, strlen(text));
}

/* The data as a string, never NULL. */
static inline const char *fl_buffer_text(const struct fl_buffer *buffer)
{
	return buffer->data ? buffer->data : "";
}

void fl_buffer_printf(struct fl_buffer *buffer, const char *format, ...) FL_PRINTF(2, 3);
/* Remove the first `size` bytes. */
void fl_buffer_drop(struct fl_buffer *buffer, size_t size);
/* Leaves the buffer empty and usable. */
void fl_buffer_free(struct fl_buffer *buffer);
