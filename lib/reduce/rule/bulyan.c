/* Bulyan (El Mhamdi and others, 2018), with f hostile inputs. bulyan_choice.c chooses n - 2f of the
 * inputs. Then, coordinate by coordinate, the 2f chosen values that lie farthest from their median
 * are dropped, and the rest averaged. */
#include <string.h>

#include "base/memory.h"
#include "reduce/kernel/kernels.h"
#include "reduce/tile.h"

/* In a sorted column, the values to keep form a window of `width` rows. It starts at row 0, and
 * moves up while the value that would enter is nearer to the median than the one that would
 * leave. */
struct window {
	const struct fl_tile *sorted;
	size_t width;
	uint32_t starts[FL_TILE];
};

static void place_among_floats(struct window *window)
{
	const struct fl_tile *tile = window->sorted;
	const struct fl_kernels *kernels = fl_kernels();
	double medians[FL_TILE] = { 0 }, low[FL_TILE] = { 0 }, high[FL_TILE] = { 0 };

	kernels->widen(low, tile->rows[(tile->n - 1) / 2], tile->dtype, tile->count);
	kernels->widen(high, tile->rows[tile->n / 2], tile->dtype, tile->count);
	for (size_t i = 0; i < tile->count; i++)
		medians[i] = low[i] / 2 + high[i] / 2;
	for (size_t r = 0; r + window->width < tile->n; r++) {
		kernels->widen(low, tile->rows[r], tile->dtype, tile->count);
		kernels->widen(high, tile->rows[r + window->width], tile->dtype, tile->count);
		for (size_t i = 0; i < tile->count; i++)
			window->starts[i] += high[i] - medians[i] < medians[i] - low[i];
	}
}

static __int128 sum_of_two(const struct fl_tile *tile, size_t a, size_t b, size_t element)
{
	return fl_dtype_load_whole(tile->dtype, tile->rows[a], element) +
	       fl_dtype_load_whole(tile->dtype, tile->rows[b], element);
}

static void place_among_integers(struct window *window)
{
	const struct fl_tile *tile = window->sorted;

	for (size_t i = 0; i < tile->count; i++) {
		const __int128 twice_median = sum_of_two(tile, (tile->n - 1) / 2, tile->n / 2, i);

		for (size_t r = 0; r + window->width < tile->n; r++)
			window->starts[i] +=
				sum_of_two(tile, r, r + window->width, i) < twice_median;
	}
}

/* Move each column's window down to the first rows. */
FL_INLINE void align_windows(const struct window *window, size_t size)
{
	const size_t stride = window->sorted->buffer->stride, count = window->sorted->count;

	for (size_t r = 0; r < window->width; r++) {
		char *cell = fl_row_buffer_row(window->sorted->buffer, r);

		for (size_t i = 0; i < count; i++, cell += size)
			memmove(cell, cell + window->starts[i] * stride, size);
	}
}

static bool average_windows(const struct fl_tile *sorted, size_t width, struct fl_fault *fault)
{
	const size_t size = fl_dtype_size(sorted->dtype);
	struct window window = { .sorted = sorted, .width = width };
	struct fl_tile nearest = *sorted;

	if (fl_dtype_is_float(sorted->dtype))
		place_among_floats(&window);
	else
		place_among_integers(&window);
	if (size == 4)
		align_windows(&window, 4);
	else if (size == 2)
		align_windows(&window, 2);
	else
		align_windows(&window, size);
	nearest.n = window.width;
	return fl_mean(&nearest, fault);
}

static bool average_nearest(const struct fl_tile *sorted, struct fl_fault *fault)
{
	const struct fl_kernels *kernels = fl_kernels();
	const size_t width = sorted->n - FL_MIN(2 * sorted->method->hostile, sorted->n - 1);

	if (kernels->quick_window && fl_dtype_is_float(sorted->dtype) &&
	    kernels->quick_window(sorted->out, sorted->out_dtype, sorted->rows, sorted->n, width,
				  sorted->dtype, sorted->count))
		return true;
	return average_windows(sorted, width, fault);
}

bool fl_bulyan(const struct fl_tile *tile, struct fl_fault *fault)
{
	return fl_reduce_sorted(tile, 0, average_nearest, fault);
}
