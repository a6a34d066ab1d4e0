/* cmocka, with the headers that it needs before it. */
#pragma once
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/random.h"

/* cmocka leaves a failed test by longjmp, which the analyser cannot see. */
#ifdef __clang_analyzer__
#include <stdlib.h>
#undef assert_true
#undef assert_non_null
#undef assert_int_equal
#define assert_true(condition) ((condition) ? (void)0 : abort())
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#define assert_int_equal(a, b) assert_true((uintmax_t)(a) == (uintmax_t)(b))
#endif

/* A fallible call succeeds; otherwise its message is shown. */
#define assert_ok(call, err)                            \
	do {                                            \
		if ((call) != FL_OK) {                  \
			fail_msg("%s", (err)->message); \
			__builtin_trap();               \
		}                                       \
	} while (0)

static inline double random_normal(struct fl_random *random)
{
	const uint64_t radius = fl_random_next(random);

	return fl_normal_from_bits(radius, fl_random_next(random));
}
