/* Allocation that does not fail. Bound every size that comes from input before asking. */
#pragma once
#include <stddef.h>

#include "base/error.h"

#define FL_ALLOCATES __attribute__((returns_nonnull, warn_unused_result))

/* Called when memory runs out, and must not return. It is abort() unless a program replaces it. */
extern void (*fl_out_of_memory)(void);

/* `count` zeroed items. Everything here is released with free(). */
void *fl_alloc(size_t count, size_t size) FL_ALLOCATES;
/* As reallocarray: what is added is not zeroed. */
void *fl_resize(void *items, size_t count, size_t size) FL_ALLOCATES;
/* A buffer to read files into, which starts on a page and is not zeroed. AMD's CPUs copy four times
 * slower to a place just past the source's in its page, which is where a large malloc starts. */
void *fl_alloc_pages(size_t size) FL_ALLOCATES;
/* Room for at least `needed` items, growing *capacity by doubling. */
void *fl_grow(void *items, size_t *capacity, size_t needed, size_t size) FL_ALLOCATES;
char *fl_strdup(const char *text) FL_ALLOCATES;
char *fl_strndup(const char *text, size_t length) FL_ALLOCATES;
char *fl_format(const char *format, ...) FL_PRINTF(1, 2) FL_ALLOCATES;
/* Hint that all this fresh memory will be written: one call is cheaper than its page faults. */
void fl_prefault(void *memory, size_t size);
/* A hint for an allocation of many megabytes: larger pages save faults and misses of the TLB. */
void fl_prefer_huge_pages(void *allocation);
/* A hint that these bytes are never read again. Their whole pages go back to the kernel. */
void fl_discard_pages(void *memory, size_t size);

#define FL_MIN(a, b) ((a) < (b) ? (a) : (b))
#define FL_MAX(a, b) ((a) > (b) ? (a) : (b))
