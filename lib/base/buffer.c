#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

void fl_buffer_grow(struct fl_buffer *buffer, size_t more)
{
	buffer->data = fl_grow(buffer->data, &buffer->capacity, buffer->size + more + 1, 1);
	buffer->data[buffer->size] = '\0';
}

void fl_buffer_printf(struct fl_buffer *buffer, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	const int length = vsnprintf(NULL, 0, format, args);
	va_end(args);
	if (length <= 0)
		return;
	va_start(args, format);
	vsnprintf(fl_buffer_reserve(buffer, (size_t)length), (size_t)length + 1, format, args);
	va_end(args);
	buffer->size += (size_t)length;
}

void fl_buffer_drop(struct fl_buffer *buffer, size_t size)
{
	if (size == 0)
		return;
	memmove(buffer->data, buffer->data + size, buffer->size - size);
	fl_buffer_resize(buffer, buffer->size - size);
}

void fl_buffer_free(struct fl_buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct fl_buffer){ 0 };
}
