/* With the two sides as the columns of L and R, take L = Q S and R = P T by Householder's
 * reflections. The sum is Q (S T') P', so only the small S T' needs decomposing. One-sided Jacobi
 * does that: it rotates pairs of columns until all are orthogonal. */
#include "reduce/lora/low_rank.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define SWEEPS_MAX 60 /* Jacobi's method needs about ten. */

/* A matrix by columns, as Q times a triangle. Each column holds its reflection's unit vector from
 * the diagonal down, and the triangle's entries above that. */
struct qr {
	double *columns, *diagonal;
	size_t height, steps;
};

double fl_dot(const double *a, const double *b, size_t count)
{
	double sums[4] = { 0 };
	size_t i = 0;

	for (; i + 4 <= count; i += 4)
		for (size_t lane = 0; lane < 4; lane++)
			sums[lane] += a[i + lane] * b[i + lane];
	for (; i < count; i++)
		sums[0] += a[i] * b[i];
	return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static void reflect(const struct qr *qr, size_t step, double *vector)
{
	const double *unit = qr->columns + step * qr->height;
	const double twice = 2 * fl_dot(unit + step, vector + step, qr->height - step);

	for (size_t i = step; i < qr->height; i++)
		vector[i] -= twice * unit[i];
}

/* Factor the columns in place. */
static struct qr factor(double *columns, size_t height, size_t width)
{
	const size_t steps = FL_MIN(height, width);
	const struct qr qr = { columns, fl_alloc(steps, sizeof(double)), height, steps };

	for (size_t step = 0; step < steps; step++) {
		double *lower = columns + step * height + step;
		const size_t count = height - step;

		qr.diagonal[step] = -copysign(sqrt(fl_dot(lower, lower, count)), lower[0]);
		lower[0] -= qr.diagonal[step];

		const double length = sqrt(fl_dot(lower, lower, count));

		for (size_t i = 0; length > 0 && i < count; i++)
			lower[i] /= length;
		for (size_t later = step + 1; later < width; later++)
			reflect(&qr, step, columns + later * height);
	}
	return qr;
}

/* For a row that is not below the diagonal. */
static double triangle_at(const struct qr *qr, size_t row, size_t column)
{
	return row == column ? qr->diagonal[row] : qr->columns[column * qr->height + row];
}

/* Make two columns orthogonal in their first `height` entries, and rotate all `stride` of them
 * alike. False if they were already, or if one is `negligible` in its squared length. */
static bool rotate(double *a, double *b, size_t height, size_t stride, double negligible)
{
	const double aa = fl_dot(a, a, height), bb = fl_dot(b, b, height),
		     ab = fl_dot(a, b, height);

	if (fmin(aa, bb) <= negligible || !(fabs(ab) > 1e-15 * sqrt(aa) * sqrt(bb)))
		return false;

	const double zeta = (bb - aa) / (2 * ab);
	const double tangent = copysign(1, zeta) / (fabs(zeta) + sqrt(1 + zeta * zeta));
	const double cosine = 1 / sqrt(1 + tangent * tangent), sine = cosine * tangent;

	for (size_t i = 0; i < stride; i++) {
		const double old = a[i];

		a[i] = cosine * old - sine * b[i];
		b[i] = sine * old + cosine * b[i];
	}
	return true;
}

/* Returns the columns of S T', made orthogonal. Each is followed by the mix of the first columns
 * that gives it, which is a right singular vector. */
static double *decompose_product(const struct qr qr[2], size_t width)
{
	const size_t height = qr[0].steps, count = qr[1].steps, stride = height + count;
	double *columns = fl_alloc(count, stride * sizeof(double)), total = 0;
	bool has_rotated = true;

	for (size_t j = 0; j < count; j++) {
		double *column = columns + j * stride;

		for (size_t k = j; k < width; k++)
			for (size_t i = 0; i < height && i <= k; i++)
				column[i] += triangle_at(&qr[0], i, k) * triangle_at(&qr[1], j, k);
		column[height + j] = 1;
		total += fl_dot(column, column, height);
	}
	for (int sweep = 0; sweep < SWEEPS_MAX && has_rotated; sweep++) {
		has_rotated = false;
		for (size_t a = 0; a < count; a++)
			for (size_t b = a + 1; b < count; b++)
				has_rotated |= rotate(columns + a * stride, columns + b * stride,
						      height, stride, 1e-30 * total);
	}
	return columns;
}

/* Longer columns come first, and equal ones keep their order. */
static int by_length(const void *a, const void *b, void *height)
{
	const double *x = *(const double *const *)a, *y = *(const double *const *)b;
	const double difference = fl_dot(y, y, *(size_t *)height) - fl_dot(x, x, *(size_t *)height);

	return difference < 0 ? -1 : difference > 0 ? 1 : (x > y) - (x < y);
}

void fl_low_rank_truncate(struct fl_low_rank *sum, size_t most)
{
	struct qr qr[2] = { factor(sum->sides[0], sum->lengths[0], sum->count),
			    factor(sum->sides[1], sum->lengths[1], sum->count) };
	double *columns = decompose_product(qr, sum->count);
	const double **sorted = fl_alloc(qr[1].steps, sizeof(*sorted));

	for (size_t j = 0; j < qr[1].steps; j++)
		sorted[j] = columns + j * (qr[0].steps + qr[1].steps);
	qsort_r(sorted, qr[1].steps, sizeof(*sorted), by_length, &qr[0].steps);
	sum->count = FL_MIN(most, FL_MIN(qr[0].steps, qr[1].steps));
	for (int side = 0; side < 2; side++) {
		sum->sides[side] = fl_alloc(sum->count, sum->lengths[side] * sizeof(double));
		for (size_t k = 0; k < sum->count; k++) {
			double *vector = sum->sides[side] + k * sum->lengths[side];

			memcpy(vector, sorted[k] + side * qr[0].steps,
			       qr[side].steps * sizeof(double));
			for (size_t step = qr[side].steps; step-- > 0;)
				reflect(&qr[side], step, vector);
		}
		free(qr[side].columns);
		free(qr[side].diagonal);
	}
	free(sorted);
	free(columns);
}
