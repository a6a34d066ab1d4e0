#include "base/memory.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void (*fl_out_of_memory)(void) = abort;

static void *or_abort(void *memory)
{
	if (!memory) {
		fl_out_of_memory();
		abort();
	}
	return memory;
}

void *fl_alloc(size_t count, size_t size)
{
	return or_abort(calloc(count ? count : 1, size ? size : 1));
}

void *fl_resize(void *items, size_t count, size_t size)
{
	return or_abort(reallocarray(items, count ? count : 1, size ? size : 1));
}

void *fl_alloc_pages(size_t size)
{
	return or_abort(memalign((size_t)getpagesize(), size ? size : 1));
}

void *fl_grow(void *items, size_t *capacity, size_t needed, size_t size)
{
	if (items && needed <= *capacity)
		return items;
	*capacity = FL_MAX(FL_MAX(needed, 16), *capacity * 2);
	return fl_resize(items, *capacity, size);
}

char *fl_strdup(const char *text)
{
	return or_abort(strdup(text));
}

char *fl_strndup(const char *text, size_t length)
{
	return or_abort(strndup(text, length));
}

char *fl_format(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	return or_abort(text);
}

static void advise_whole_pages(char *memory, size_t size, int advice)
{
	const size_t page = (size_t)getpagesize(), lead = -(uintptr_t)memory % page;

	if (size >= lead + page)
		madvise(memory + lead, (size - lead) / page * page, advice);
}

void fl_prefault(void *memory, size_t size)
{
#ifdef MADV_POPULATE_WRITE /* Since glibc 2.35. Kernels before 5.14 refuse it, harmlessly. */
	advise_whole_pages(memory, size, MADV_POPULATE_WRITE);
#endif
}

/* Advise the whole mapping. Advice on a part would split it, and realloc would have to copy. */
void fl_prefer_huge_pages(void *allocation)
{
	const size_t lead = (uintptr_t)allocation % (size_t)getpagesize();

	madvise((char *)allocation - lead, lead + malloc_usable_size(allocation), MADV_HUGEPAGE);
}

void fl_discard_pages(void *memory, size_t size)
{
	advise_whole_pages(memory, size, MADV_DONTNEED);
}
