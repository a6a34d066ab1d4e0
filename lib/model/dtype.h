/* The types of elements. In memory an element is little-endian and may be unaligned. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum fl_dtype {
	FL_F64,
	FL_F32,
	FL_F16,
	FL_BF16,
	FL_F8_E4M3,
	FL_F8_E5M2,
	FL_I64,
	FL_I32,
	FL_I16,
	FL_I8,
	FL_U64,
	FL_U32,
	FL_U16,
	FL_U8,
	FL_BOOL,
	FL_DTYPE_COUNT,
};

enum fl_kind {
	FL_KIND_FLOAT,
	FL_KIND_SIGNED,
	FL_KIND_UNSIGNED,
	FL_KIND_BOOL
};

size_t fl_dtype_size(enum fl_dtype dtype);
enum fl_kind fl_dtype_kind(enum fl_dtype dtype);
/* As safetensors spells it, and as we print it: F32, BF16, I64. */
const char *fl_dtype_name(enum fl_dtype dtype);
/* As NumPy and PyTorch spell it: float32, bfloat16, int64. */
const char *fl_dtype_long_name(enum fl_dtype dtype);
/* Accepts the short or the long name, in any letter case. */
bool fl_dtype_parse(const char *text, enum fl_dtype *dtype);

static inline bool fl_dtype_is_float(enum fl_dtype dtype)
{
	return dtype <= FL_F8_E5M2;
}

/* Exact, except for integers beyond 2^53. */
double fl_dtype_load(enum fl_dtype dtype, const void *element);
/* One rounding, to nearest with ties to even. A float that is too large becomes infinite (NaN
 * in F8_E4M3, which has no infinity), and every NaN becomes the one positive quiet NaN. An
 * integer or BOOL stops at the ends of its range, and takes NaN as 0. */
void fl_dtype_store(enum fl_dtype dtype, void *element, double value);

/* Integers and BOOL, exactly: signed types extend their sign, and a store keeps the low bits. */
uint64_t fl_dtype_load_integer(enum fl_dtype dtype, const void *element);
void fl_dtype_store_integer(enum fl_dtype dtype, void *element, uint64_t value);
