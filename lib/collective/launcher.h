/* A caller's rank and size, from whatever started it. Mistakes are FL_EUSAGE. */
#pragma once
#include <stdint.h>

#include "base/error.h"

#define FL_UNSET UINT32_MAX

struct fl_rank_source {
	const char *name; /* For messages. */
	uint32_t rank, size; /* The size may be FL_UNSET. */
};

/* Fill in those of the two that are FL_UNSET. One that is known must agree. */
enum fl_code fl_rank_complete(const struct fl_rank_source *found, uint32_t *rank, uint32_t *size,
			      struct fl_error *err) FL_MUST_USE;
/* The same from the environment: FL_RANK and FL_SIZE, then the first launcher that has set its. */
enum fl_code fl_launcher_find_rank(uint32_t *rank, uint32_t *size,
				   struct fl_error *err) FL_MUST_USE;
