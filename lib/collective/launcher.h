/* A caller's rank and size, from whatever started it, such as mpirun. Mistakes are FL_EUSAGE. */
#pragma once
#include <stdint.h>

#include "base/error.h"

#define FL_UNSET UINT32_MAX

struct fl_rank_source {
	const char *name; /* Of the variable or transport, for messages. */
	uint32_t rank, size; /* The size may be FL_UNSET. */
};

/* Fill in whichever of *rank and *size is FL_UNSET. One that is set must agree with `found`. */
enum fl_code fl_rank_complete(const struct fl_rank_source *found, uint32_t *rank, uint32_t *size,
			      struct fl_error *err) FL_MUST_USE;
/* Fill them in from FL_RANK and FL_SIZE, then from the first launcher whose variables are set. */
enum fl_code fl_launcher_find_rank(uint32_t *rank, uint32_t *size,
				   struct fl_error *err) FL_MUST_USE;
