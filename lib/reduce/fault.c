#include "reduce/fault.h"

#include <math.h>

#include "base/memory.h"
#include "reduce/kernel/kernels.h"

#define BATCH 512

/* The index of a row's first element that is not finite, or `count`. */
static size_t first_not_finite(enum fl_dtype dtype, const char *row, size_t count)
{
	const struct fl_kernels *kernels = fl_kernels();
	double values[BATCH];

	for (size_t first = 0; first < count; first += BATCH) {
		const size_t length = FL_MIN(count - first, BATCH);

		kernels->widen(values, row + first * fl_dtype_size(dtype), dtype, length);
		if (kernels->fit(values, length, FL_F64))
			continue;
		for (size_t i = 0; i < length; i++)
			if (!isfinite(values[i]))
				return first + i;
	}
	return count;
}

bool fl_all_finite(enum fl_dtype dtype, const void *const *inputs, size_t n, size_t count,
		   struct fl_fault *fault)
{
	size_t clean = count;

	for (size_t i = 0; i < n && fl_dtype_is_float(dtype); i++) {
		const char *row = inputs[i];
		const size_t place = first_not_finite(dtype, row, clean);

		if (place < clean) {
			const double value =
				fl_dtype_load(dtype, row + place * fl_dtype_size(dtype));

			*fault = (struct fl_fault){ isnan(value) ? FL_FAULT_NAN : FL_FAULT_INFINITE,
						    i, place };
			clean = place;
		}
	}
	return clean == count;
}

const char *fl_fault_text(const struct fl_fault *fault)
{
	static const char *const texts[] = {
		[FL_FAULT_NAN] = "is NaN",
		[FL_FAULT_INFINITE] = "is infinite",
		[FL_FAULT_OVERFLOW] = "overflows",
	};

	return texts[fault->kind];
}
