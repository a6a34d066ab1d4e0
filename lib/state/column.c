#include "state/column.h"

#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "base/memory.h"

static size_t page_size(size_t size, size_t page)
{
	return FL_MIN(FL_PAGE, size - page * FL_PAGE);
}

uint64_t fl_page_checksum(const char *data, size_t size, size_t page, uint64_t seed)
{
	/* A seed given to XXH3 would cost as much as half the page. */
	return fl_checksum(data + page * FL_PAGE, page_size(size, page), 0) ^ (seed + page);
}

static void stop_checking(struct fl_column *column)
{
	free(column->is_checked);
	column->is_checked = NULL;
}

void fl_column_check(struct fl_column *column, size_t offset, size_t size)
{
	const size_t end = fl_page_count(FL_MIN(offset + size, column->stored));

	for (size_t page = offset / FL_PAGE; page < end; page++) {
		if (column->is_checked[page])
			continue;
		if (fl_page_checksum(column->data, column->stored, page, column->seed) !=
		    column->checksums[page]) {
			column->mend(column->owner);
			return;
		}
		column->is_checked[page] = true;
	}
	if (offset == 0 && size >= column->stored)
		stop_checking(column);
}

void fl_column_mend(struct fl_column *column, const struct fl_column *right)
{
	for (size_t page = 0; column->is_checked && page < fl_page_count(column->stored); page++) {
		const size_t offset = page * FL_PAGE, size = page_size(column->stored, page);

		if (column->is_checked[page])
			continue;
		if (right)
			memcpy(column->data + offset, right->data + offset, size);
		else
			memset(column->data + offset, 0, size);
	}
	stop_checking(column);
}

static void grow(struct fl_column *column, size_t needed)
{
	if (!column->is_mapped) {
		column->data = fl_grow(column->data, &column->capacity, needed, 1);
		return;
	}

	const char *mapped = fl_column_at(column, 0, column->size);

	column->capacity = 0;
	column->data = memcpy(fl_grow(NULL, &column->capacity, needed, 1), mapped, column->size);
	column->is_mapped = false;
}

void *fl_column_extend(struct fl_column *column, size_t size)
{
	if (column->capacity - column->size < size)
		grow(column, column->size + size);
	column->size += size;
	return memset(column->data + column->size - size, 0, size);
}

void fl_column_free(struct fl_column *column)
{
	if (!column->is_mapped)
		free(column->data);
	free(column->is_checked);
	*column = (struct fl_column){ 0 };
}
