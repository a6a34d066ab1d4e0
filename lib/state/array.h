/* A growable array of bytes that may start out as a private mapping of the index.
 *
 * Checking a whole index would cost more than most commands do, so each page is checked when it is
 * first used. If one is bad, the owner repairs all unchecked pages from the log. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define FL_PAGE ((size_t)4096)

/* A zeroed array is empty. */
struct fl_array {
	char *data;
	size_t size, capacity;
	bool is_mapped;

	size_t stored; /* The bytes that came from the index. */
	bool *is_checked; /* A flag for each stored page. NULL once all are checked. */
	const uint64_t *checksums;
	uint64_t seed;
	void (*repair)(void *owner); /* Calls fl_array_repair. */
	void *owner;
};

static inline size_t fl_page_count(size_t size)
{
	return (size + FL_PAGE - 1) / FL_PAGE;
}

/* The checksum of a page of the first `size` bytes. */
uint64_t fl_page_checksum(const char *data, size_t size, size_t page, uint64_t seed);
/* Check the pages before they are used, stopping at the first bad one. Nothing is repaired. */
void fl_array_check_ahead(struct fl_array *array);
void fl_array_check(struct fl_array *array, size_t offset, size_t size);

/* A pointer to these bytes, checked. It is valid for reads and writes until the array grows. */
static inline void *fl_array_at(struct fl_array *array, size_t offset, size_t size)
{
	if (array->is_checked)
		fl_array_check(array, offset, size);
	return offset ? array->data + offset : array->data; /* Not even 0 may be added to NULL. */
}

void fl_array_grow(struct fl_array *array, size_t needed);

/* Append `size` zeroed bytes, and return them. */
static inline void *fl_array_extend(struct fl_array *array, size_t size)
{
	if (array->capacity - array->size < size)
		fl_array_grow(array, array->size + size);
	array->size += size;
	return memset(array->data + array->size - size, 0, size);
}

/* Copy the unchecked pages from `rebuilt`, or zero them if that is NULL. */
void fl_array_repair(struct fl_array *array, const struct fl_array *rebuilt);
/* Leaves the array empty and usable. */
void fl_array_free(struct fl_array *array);
