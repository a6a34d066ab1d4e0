#include "reduce/cast.h"

#include <math.h>

#include "base/memory.h"
#include "reduce/kernel/kernels.h"

#define BATCH 512

size_t fl_cast(void *to, enum fl_dtype to_type, const void *from, enum fl_dtype from_type,
	       size_t count)
{
	const struct fl_kernels *kernels = fl_kernels();
	const size_t size = fl_dtype_size(to_type);
	double values[BATCH];

	for (size_t first = 0; first < count; first += BATCH) {
		const size_t length = FL_MIN(count - first, BATCH);
		char *element = (char *)to + first * size;

		kernels->widen(values, (const char *)from + first * fl_dtype_size(from_type),
			       from_type, length);
		if (kernels->fit(values, length, to_type)) {
			kernels->narrow(element, values, to_type, length);
			continue;
		}
		for (size_t i = 0; i < length; i++, element += size) {
			fl_dtype_store(to_type, element, values[i]);

			const double stored = fl_dtype_load(to_type, element);

			if (!isfinite(stored) && stored != values[i] && !isnan(values[i]))
				return first + i;
		}
	}
	return count;
}
