#include "state/array.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/memory.h"

/* Smaller arrays are faster in small pages, under a hypervisor that reclaims free huge pages. */
#define WORTH_HUGE_PAGES ((size_t)64 << 20)

static size_t page_size(size_t size, size_t page)
{
	return FL_MIN(FL_PAGE, size - page * FL_PAGE);
}

uint64_t fl_page_checksum(const char *data, size_t size, size_t page, uint64_t seed)
{
	/* The seed is mixed in afterwards: given to XXH3, it would cost as much as half a page. */
	return fl_checksum(data + page * FL_PAGE, page_size(size, page), 0) ^ (seed + page);
}

static void stop_checking(struct fl_array *array)
{
	free(array->is_checked);
	array->is_checked = NULL;
}

static bool pages_match(struct fl_array *array, size_t offset, size_t size)
{
	const size_t end = fl_page_count(FL_MIN(offset + size, array->stored));

	for (size_t page = offset / FL_PAGE; page < end; page++) {
		if (array->is_checked[page])
			continue;
		if (fl_page_checksum(array->data, array->stored, page, array->seed) !=
		    array->checksums[page])
			return false;
		array->is_checked[page] = true;
	}
	if (offset == 0 && size >= array->stored)
		stop_checking(array);
	return true;
}

void fl_array_check_ahead(struct fl_array *array)
{
	if (array->is_checked)
		pages_match(array, 0, array->stored);
}

void fl_array_check(struct fl_array *array, size_t offset, size_t size)
{
	if (!pages_match(array, offset, size))
		array->repair(array->owner);
}

void fl_array_repair(struct fl_array *array, const struct fl_array *rebuilt)
{
	for (size_t page = 0; array->is_checked && page < fl_page_count(array->stored); page++) {
		const size_t offset = page * FL_PAGE, size = page_size(array->stored, page);

		if (array->is_checked[page])
			continue;
		if (rebuilt)
			memcpy(array->data + offset, rebuilt->data + offset, size);
		else
			memset(array->data + offset, 0, size);
	}
	stop_checking(array);
}

void fl_array_grow(struct fl_array *array, size_t needed)
{
	if (array->is_mapped) {
		const char *mapped = fl_array_at(array, 0, array->size);

		array->capacity = 0;
		array->data =
			memcpy(fl_grow(NULL, &array->capacity, needed, 1), mapped, array->size);
		array->is_mapped = false;
	} else {
		array->data = fl_grow(array->data, &array->capacity, needed, 1);
	}
	if (needed >= WORTH_HUGE_PAGES)
		fl_prefer_huge_pages(array->data);
}

void fl_array_free(struct fl_array *array)
{
	if (!array->is_mapped)
		free(array->data);
	free(array->is_checked);
	*array = (struct fl_array){ 0 };
}
