#include "model/diff.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "model/element.h"

#define BATCH 16384

const char *const fl_diff_keys[] = { "name", "differs", "a", "b", "at", "by", "count", NULL };

struct difference {
	uint64_t count; /* Of elements that are further apart than the tolerance. */
	uint64_t at; /* The index of the first element with the largest difference. */
	double largest;
	char a[sizeof(uint64_t)], b[sizeof(uint64_t)];
};

struct side {
	struct fl_model *model;
	const struct fl_tensor *tensor;
	enum fl_dtype dtype;
	size_t width;
	char elements[BATCH * sizeof(uint64_t)];
};

/* The part of an integer beyond 2^53 that its conversion to `value` lost. */
static double excess(const struct side *side, const char *element, double value)
{
	if (fl_dtype_is_float(side->dtype))
		return 0;
	return (double)(fl_dtype_load_whole(side->dtype, element, 0) - (__int128)value);
}

/* The absolute difference at element i. It avoids long double, whose precision differs by CPU. */
static double distance(const struct side *a, const struct side *b, size_t i)
{
	const char *in_a = a->elements + i * a->width, *in_b = b->elements + i * b->width;
	const double x = fl_dtype_load(a->dtype, in_a), y = fl_dtype_load(b->dtype, in_b);

	if (fl_dtype_is_opaque(a->dtype))
		return memcmp(in_a, in_b, a->width) == 0 ? 0 : INFINITY;
	if (isnan(x) || isnan(y))
		return isnan(x) && isnan(y) ? 0 : INFINITY;
	return fabs((x == y ? 0 : x - y) + (excess(a, in_a, x) - excess(b, in_b, y)));
}

static void compare_batch(const struct side *a, const struct side *b, uint64_t first, size_t count,
			  double tolerance, struct difference *difference)
{
	if (a->dtype == b->dtype && memcmp(a->elements, b->elements, count * a->width) == 0)
		return;
	for (size_t i = 0; i < count; i++) {
		const double apart = distance(a, b, i);

		difference->count += apart > tolerance;
		if (apart > difference->largest) {
			difference->largest = apart;
			difference->at = first + i;
			memcpy(difference->a, a->elements + i * a->width, a->width);
			memcpy(difference->b, b->elements + i * b->width, b->width);
		}
	}
}

static enum fl_code read_batch(struct side *side, uint64_t first, size_t count,
			       struct fl_error *err)
{
	const size_t index = (size_t)(side->tensor - fl_model_layout(side->model)->tensors);

	side->dtype = side->tensor->dtype;
	side->width = fl_dtype_size(side->dtype);
	return fl_model_read(side->model, index, first, count, side->elements, err);
}

static void put_start(struct fl_buffer *lines, const char *name, const char *what, const char *a,
		      const char *b)
{
	fl_put(lines, "name", name);
	fl_put(lines, "differs", what);
	fl_put(lines, "a", a);
	fl_put(lines, "b", b);
}

static enum fl_code diff_values(struct side *a, struct side *b, double tolerance,
				struct fl_buffer *lines, struct fl_error *err)
{
	char in_a[FL_NUMBER_SIZE], in_b[FL_NUMBER_SIZE];
	struct difference difference = { 0 };

	for (uint64_t first = 0; first < a->tensor->count; first += BATCH) {
		const size_t count = FL_MIN(a->tensor->count - first, BATCH);

		FL_TRY(read_batch(a, first, count, err));
		FL_TRY(read_batch(b, first, count, err));
		compare_batch(a, b, first, count, tolerance, &difference);
	}
	if (difference.count == 0)
		return FL_OK;
	put_start(lines, a->tensor->name, "values", fl_print_element(in_a, a->dtype, difference.a),
		  fl_print_element(in_b, b->dtype, difference.b));
	fl_put_u64(lines, "at", difference.at);
	fl_put_real(lines, "by", difference.largest);
	fl_put_u64(lines, "count", difference.count);
	fl_put_end(lines);
	return FL_OK;
}

static enum fl_code diff_tensor(struct side *a, struct side *b, const double *tolerance,
				struct fl_buffer *lines, struct fl_error *err)
{
	const struct fl_tensor *x = a->tensor, *y = b->tensor;
	char in_a[FL_SHAPE_SIZE], in_b[FL_SHAPE_SIZE];

	if (!x || !y)
		put_start(lines, x ? x->name : y->name, "presence", x ? "yes" : "no",
			  y ? "yes" : "no");
	else if (!fl_tensor_same_shape(x, y))
		put_start(lines, x->name, "shape", fl_print_shape(in_a, x),
			  fl_print_shape(in_b, y));
	else if (x->dtype != y->dtype &&
		 (!tolerance || fl_dtype_is_opaque(x->dtype) || fl_dtype_is_opaque(y->dtype)))
		put_start(lines, x->name, "dtype", fl_dtype_name(x->dtype),
			  fl_dtype_name(y->dtype));
	else
		return diff_values(a, b, tolerance ? *tolerance : 0, lines, err);
	fl_put_end(lines);
	return FL_OK;
}

static enum fl_code diff_tensors(struct side *a, struct side *b, const double *tolerance,
				 struct fl_buffer *lines, struct fl_error *err)
{
	const struct fl_layout *x = fl_model_layout(a->model), *y = fl_model_layout(b->model);

	for (size_t i = 0; i < x->count; i++) {
		a->tensor = &x->tensors[i];
		b->tensor = fl_layout_find(y, x->tensors[i].name);
		FL_TRY(diff_tensor(a, b, tolerance, lines, err));
	}
	for (size_t i = 0; i < y->count; i++) {
		a->tensor = fl_layout_find(x, y->tensors[i].name);
		b->tensor = &y->tensors[i];
		if (!a->tensor)
			FL_TRY(diff_tensor(a, b, tolerance, lines, err));
	}
	FL_TRY(fl_model_verify(a->model, err));
	return fl_model_verify(b->model, err);
}

enum fl_code fl_models_diff(struct fl_model *a, struct fl_model *b, const double *tolerance,
			    struct fl_buffer *lines, struct fl_error *err)
{
	struct side *sides = fl_alloc(2, sizeof(*sides));

	sides[0].model = a;
	sides[1].model = b;

	const enum fl_code code = diff_tensors(&sides[0], &sides[1], tolerance, lines, err);

	free(sides);
	return code;
}
