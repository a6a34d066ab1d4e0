#include "reduce/fault.h"

#include <math.h>

#include "base/memory.h"
#include "reduce/kernel/kernels.h"

#define BATCH 512

/* Part of each row. */
struct batch {
	enum fl_dtype dtype;
	const void *const *rows;
	size_t n, first, count;
};

/* Returns whether the values are all finite. */
static bool load(const struct batch *batch, size_t row, double *values)
{
	const char *elements =
		(const char *)batch->rows[row] + batch->first * fl_dtype_size(batch->dtype);

	fl_kernels()->widen(values, elements, batch->dtype, batch->count);
	return fl_kernels()->fit(values, batch->count, FL_F64);
}

/* For each column, find a finite value, or if there is none the infinity that all must have. */
static void find_expected(const struct batch *batch, double *expected)
{
	double values[BATCH];

	if (load(batch, 0, expected))
		return;
	for (size_t row = 1; row < batch->n; row++) {
		load(batch, row, values);
		for (size_t i = 0; i < batch->count; i++)
			if (!isfinite(expected[i]))
				expected[i] = isfinite(values[i]) ? values[i] :
								    fmin(expected[i], values[i]);
	}
}

static void find_faults(struct batch batch, bool allows_shared, fl_fault_taker *take, void *context)
{
	const size_t end = fl_dtype_is_float(batch.dtype) ? batch.count : 0;
	double expected[BATCH], values[BATCH];

	for (; batch.first < end; batch.first += BATCH) {
		batch.count = FL_MIN(end - batch.first, BATCH);
		if (allows_shared)
			find_expected(&batch, expected);
		for (size_t row = 0; row < batch.n; row++) {
			size_t i = load(&batch, row, values) ? batch.count : 0;

			while (i < batch.count &&
			       (isfinite(values[i]) || (allows_shared && values[i] == expected[i])))
				i++;
			if (i < batch.count)
				take(context,
				     (struct fl_fault){ isnan(values[i]) ? FL_FAULT_NAN :
									   FL_FAULT_INFINITE,
							row, batch.first + i });
		}
	}
}

void fl_find_faults(enum fl_dtype dtype, const void *const *inputs, size_t n, size_t count,
		    fl_fault_taker *take, void *context)
{
	find_faults((struct batch){ dtype, inputs, n, 0, count }, true, take, context);
}

static void keep_earliest(void *context, struct fl_fault fault)
{
	struct fl_fault *earliest = context;

	if (fault.element < earliest->element)
		*earliest = fault;
}

bool fl_all_finite(enum fl_dtype dtype, const void *const *inputs, size_t n, size_t count,
		   struct fl_fault *fault)
{
	fault->element = count;
	find_faults((struct batch){ dtype, inputs, n, 0, count }, false, keep_earliest, fault);
	return fault->element == count;
}

bool fl_all_sound(enum fl_dtype dtype, const void *const *inputs, size_t n, size_t count,
		  struct fl_fault *fault)
{
	fault->element = count;
	fl_find_faults(dtype, inputs, n, count, keep_earliest, fault);
	return fault->element == count;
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
