/* The inner loops. Their portable, AVX2 and AVX-512 forms give the same bytes.
 * Nothing needs to be aligned. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "model/dtype.h"

#define FL_VECTOR 64 /* The bytes in the widest form's vector. */
#define FL_LANES 8 /* A sum of squares keeps 8 partial sums, which are then added by halves. */
#define FL_NARROWEST_ROW 256 /* Bytes. Sorting narrower rows would not pay for the loop. */
#define FL_FRAME 262144 /* The most elements in a pack's frame, and the spacing of its planes. */
#define FL_PLANE_RUN 64
#define FL_UPDATES_STEP 16
#define FL_INLINE static inline __attribute__((always_inline))

/* Run `call` with TYPE as a constant equal to `dtype`, so that it is compiled for each type. */
#define FL_CASE_OF_TYPE(constant, call)              \
	case constant: {                             \
		const enum fl_dtype TYPE = constant; \
		call;                                \
	} break
#define FL_FOR_FLOAT_TYPE(dtype, call)             \
	switch (dtype) {                           \
		FL_CASE_OF_TYPE(FL_F64, call);     \
		FL_CASE_OF_TYPE(FL_F32, call);     \
		FL_CASE_OF_TYPE(FL_F16, call);     \
		FL_CASE_OF_TYPE(FL_BF16, call);    \
		FL_CASE_OF_TYPE(FL_F8_E4M3, call); \
		FL_CASE_OF_TYPE(FL_F8_E5M2, call); \
	default:                                   \
		__builtin_trap();                  \
	}

/* Masks that turn the elements in a 64-bit word into sort keys (see rule/order.c), and back. */
struct fl_key_masks {
	uint64_t float_signs, unsigned_tops;
	/* Added to a float's magnitude, this carries into the sign unless the float is finite. */
	uint64_t headroom;
	unsigned top_bit;
};

/* Rows of one type, and the row from which their updates are measured. */
struct fl_updates {
	const void *const *rows, *origin;
	size_t n, count; /* `count` is a multiple of FL_UPDATES_STEP. */
	enum fl_dtype dtype;
};

struct fl_kernels {
	/* add_rows from zero, divide and narrow in one loop. Returns how many elements it wrote: it
	 * may stop early, and always stops before a value that does not `fit`. It may be NULL. */
	size_t (*quick_mean)(void *out, const void *const *rows, const double *weights, size_t n,
			     enum fl_dtype dtype, size_t count, double divisor);
	/* Bulyan's common case in one loop: the mean of the `width` values nearest to the median in
	 * each sorted column. False if it cannot do all of them. It may be NULL. */
	bool (*quick_window)(void *out, enum fl_dtype out_dtype, const void *const *rows, size_t n,
			     size_t width, enum fl_dtype dtype, size_t count);
	/* widen and add_distances in one loop. It may be NULL. */
	void (*quick_norms)(double *totals, const struct fl_updates *updates);
	/* widen, draw_towards where a factor is below 1, add_rows from zero, and divide, in one
	 * loop. `weights` is NULL for ones. False unless all means are finite. It comes with
	 * quick_norms. */
	bool (*quick_clipped_mean)(double *means, const struct fl_updates *updates,
				   const double *factors, const double *weights, double divisor);
	void (*widen)(double *values, const void *row, enum fl_dtype dtype, size_t count);
	/* Round values that `fit` to a float type. */
	void (*narrow)(void *row, const double *values, enum fl_dtype dtype, size_t count);
	/* Whether all are within the type's finite range, so none is NaN. */
	bool (*fit)(const double *values, size_t count, enum fl_dtype dtype);
	/* sums[i] += weights[r] x rows[r][i] for each row in turn, for first <= i < count. */
	void (*add_rows)(double *sums, const void *const *rows, const double *weights, size_t n,
			 enum fl_dtype dtype, size_t first, size_t count);
	void (*divide)(double *values, size_t count, double divisor);
	/* values[i] = origin[i] + factor x (values[i] - origin[i]) */
	void (*draw_towards)(double *values, const double *origin, double factor, size_t count);
	/* totals[r] += the squared distance from `row` to each of n rows that lie `stride` apart.
	 * `count` is a multiple of FL_LANES. */
	void (*add_distances)(double *totals, const double *row, const double *others,
			      size_t stride, size_t n, size_t count);
	/* add_distances from each of four rows to four others. It may be NULL. */
	void (*add_distance_square)(double *const totals[4], const double *rows,
				    const double *others, size_t stride, size_t count);
	/* values[i] += sigma x fl_normal_from_bits(bits[2i], bits[2i + 1]) */
	void (*add_normals)(double *values, const uint64_t *bits, double sigma, size_t count);
	/* steps[i] = rate x first[i] / (sqrt(second[i]) + tau) */
	void (*adapt)(double *steps, const double *first, const double *second, double rate,
		      double tau, size_t count);
	/* Copy `size` bytes, turning elements into keys or keys into elements.
	 * Returns whether `from`, taken as elements, is all finite. */
	bool (*flip)(void *to, const void *from, size_t size, const struct fl_key_masks *masks);
	/* Leave the lesser of each pair of keys in `low`. `size` is a multiple of FL_VECTOR. */
	void (*exchange)(void *low, void *high, size_t size, size_t key_size);
	/* Sort each column of n rows of keys. The rows have `size` bytes and lie `stride` apart. */
	void (*sort)(char *cells, size_t stride, size_t n, size_t size, size_t key_size);
	/* Subtract aligned elements of `width` bytes as integers, and deal the bytes of each
	 * difference to planes; and the reverse. Both round `count` up to a multiple of
	 * FL_PLANE_RUN. */
	void (*split_planes)(unsigned char *planes, const void *elements, const void *origin,
			     size_t width, size_t count);
	void (*join_planes)(void *elements, const unsigned char *planes, const void *origin,
			    size_t width, size_t count);
	/* Multiply each value by `factor`, or if its bit is set by -factor. For this and the
	 * unscaled Hadamard transform, `count` is a power of two from 64 up. */
	void (*apply_signs)(double *values, const uint64_t *bits, double factor, size_t count);
	void (*hadamard)(double *values, size_t count);
};

extern const struct fl_kernels fl_portable_kernels;
/* On x86-64 only. The upgrade replaces those AVX2 kernels that are faster with AVX-512. */
extern const struct fl_kernels fl_avx2_kernels;
void fl_avx2_quick_norms(double *totals, const struct fl_updates *updates);
bool fl_avx2_quick_clipped_mean(double *means, const struct fl_updates *updates,
				const double *factors, const double *weights, double divisor);
void fl_avx2_add_normals(double *values, const uint64_t *bits, double sigma, size_t count);
void fl_avx2_apply_signs(double *values, const uint64_t *bits, double factor, size_t count);
void fl_avx2_hadamard(double *values, size_t count);
void fl_upgrade_to_avx512(struct fl_kernels *kernels);

/* The fastest that this CPU runs, or the portable ones if FL_NO_SIMD is set and not empty. */
const struct fl_kernels *fl_kernels(void);
/* For tests: make fl_kernels return this form (0 is portable). False if the CPU cannot run it. */
bool fl_kernels_force(size_t form);

double fl_largest_finite(enum fl_dtype dtype);

/* Convert an integer row to 64-bit words, as fl_dtype_load_integer does, and back. */
void fl_load_integers(uint64_t *words, const void *row, enum fl_dtype dtype, size_t count);
void fl_store_integers(void *row, const uint64_t *words, enum fl_dtype dtype, size_t count);
