/* Values that stop a reduction: NaN, infinities and overflow. */
#pragma once
#include "base/error.h"
#include "model/dtype.h"

enum fl_fault_kind {
	FL_FAULT_NAN,
	FL_FAULT_INFINITE,
	FL_FAULT_OVERFLOW, /* The result does not fit the type; no one input is to blame. */
};

/* The first bad element of a block, and the first input that is bad there. */
struct fl_fault {
	enum fl_fault_kind kind;
	size_t input, element;
};

/* Whether the blocks, of any type, are free of NaN and infinities. If not, *fault says where. */
bool fl_all_finite(enum fl_dtype dtype, const void *const *inputs, size_t n, size_t count,
		   struct fl_fault *fault) FL_MUST_USE;
/* The same, but an infinity is no fault where all blocks have it, as in an attention mask. */
bool fl_all_sound(enum fl_dtype dtype, const void *const *inputs, size_t n, size_t count,
		  struct fl_fault *fault) FL_MUST_USE;
/* Report such faults for every input that has any, starting with its first. */
typedef void fl_fault_taker(void *context, struct fl_fault fault);
void fl_find_faults(enum fl_dtype dtype, const void *const *inputs, size_t n, size_t count,
		    fl_fault_taker *take, void *context);
/* What follows "element 7" in a message: "is NaN", "is infinite" or "overflows". */
const char *fl_fault_text(const struct fl_fault *fault);
