/* A growing array of bytes that may start out as a private mapping of the index.
 *
 * Checking a whole index would cost more than most commands do, so each page is checked when
 * it is first used. If one is bad, the owner mends all that are unchecked from the log. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FL_PAGE ((size_t)4096)

/* A zeroed column is empty. */
struct fl_column {
	char *data;
	size_t size, capacity;
	bool is_mapped;

	size_t stored; /* The bytes that came from the index. */
	bool *is_checked; /* By page of those. NULL once all are. */
	const uint64_t *checksums;
	uint64_t seed;
	void (*mend)(void *owner); /* Calls fl_column_mend. */
	void *owner;
};

static inline size_t fl_page_count(size_t size)
{
	return (size + FL_PAGE - 1) / FL_PAGE;
}

/* The checksum of a page of the first `size` bytes. */
uint64_t fl_page_checksum(const char *data, size_t size, size_t page, uint64_t seed);
void fl_column_check(struct fl_column *column, size_t offset, size_t size);

/* These bytes, to read or to change, until the column next grows. */
static inline void *fl_column_at(struct fl_column *column, size_t offset, size_t size)
{
	if (column->is_checked)
		fl_column_check(column, offset, size);
	return column->data + offset;
}

/* `size` more bytes at the end, zeroed. */
void *fl_column_extend(struct fl_column *column, size_t size);
/* Take the unchecked pages from `right`, or zero them if that is NULL. */
void fl_column_mend(struct fl_column *column, const struct fl_column *right);
/* Leaves it empty. */
void fl_column_free(struct fl_column *column);
