/* A caller's rank and size, from whatever started it. Mistakes are FL_EUSAGE. */
#pragma once
#include <stdint.h>

#include "base/error.h"

#define FL_UNKNOWN_PLACE UINT32_MAX

struct fl_place {
	const char *source; /* For messages. */
	uint32_t rank, size; /* The size may be FL_UNKNOWN_PLACE. */
};

/* Fill in those of the two that are FL_UNKNOWN_PLACE. One that is known must agree. */
enum fl_code fl_place_complete(const struct fl_place *place, uint32_t *rank, uint32_t *size,
			       struct fl_error *err) FL_MUST_USE;
/* The same from the environment: FL_RANK and FL_SIZE, then the first launcher that has set its. */
enum fl_code fl_launcher_place(uint32_t *rank, uint32_t *size, struct fl_error *err) FL_MUST_USE;
