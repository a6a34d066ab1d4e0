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
	FL_FLOAT_COUNT,
	FL_I64 = FL_FLOAT_COUNT,
	FL_I32,
	FL_I16,
	FL_I8,
	FL_U64,
	FL_U32,
	FL_U16,
	FL_U8,
	FL_BOOL,
	FL_DTYPE_COUNT,
	/* The opaque types, which are only listed, compared and copied. */
	FL_C64 = FL_DTYPE_COUNT,
	FL_F8_E4M3FNUZ,
	FL_F8_E5M2FNUZ,
	FL_F8_E8M0,
	FL_F6_E2M3,
	FL_F6_E3M2,
	FL_F4,
	FL_STORED_DTYPE_COUNT,
};

enum fl_kind {
	FL_KIND_FLOAT,
	FL_KIND_SIGNED,
	FL_KIND_UNSIGNED,
	FL_KIND_BOOL
};

/* In bytes. F4 and F6 have 1: their packed bytes are handled as their elements. */
size_t fl_dtype_size(enum fl_dtype dtype);
unsigned fl_dtype_bits(enum fl_dtype dtype);
enum fl_kind fl_dtype_kind(enum fl_dtype dtype);
/* As safetensors spells it, and as we print it: F32, BF16, I64. */
const char *fl_dtype_name(enum fl_dtype dtype);
/* As NumPy and PyTorch spell it: float32, bfloat16, int64. NULL if they lack it. */
const char *fl_dtype_long_name(enum fl_dtype dtype);
/* Both accept the short or the long name, in any letter case. The first refuses opaque types. */
bool fl_dtype_parse(const char *text, enum fl_dtype *dtype);
bool fl_dtype_parse_stored(const char *text, enum fl_dtype *dtype);

static inline bool fl_dtype_is_opaque(enum fl_dtype dtype)
{
	return dtype >= FL_DTYPE_COUNT;
}

static inline bool fl_dtype_is_float(enum fl_dtype dtype)
{
	return dtype < FL_FLOAT_COUNT;
}

/* The narrowest type that holds all values of a set of float types, given as a bit for each. The
 * set may also be a single type of any kind. */
enum fl_dtype fl_dtype_widest(unsigned set);

/* Exact, except for integers beyond 2^53. */
double fl_dtype_load(enum fl_dtype dtype, const void *element);
/* One rounding, to nearest with ties to even. A float that is too large becomes infinite (NaN
 * in F8_E4M3, which has no infinity), and every NaN becomes the one positive quiet NaN. An
 * integer or BOOL stops at the ends of its range, and takes NaN as 0. */
void fl_dtype_store(enum fl_dtype dtype, void *element, double value);

/* Integers and BOOL, exactly: signed types extend their sign, and a store keeps the low bits. */
uint64_t fl_dtype_load_integer(enum fl_dtype dtype, const void *element);
void fl_dtype_store_integer(enum fl_dtype dtype, void *element, uint64_t value);

/* The value of element `i` in a row of any integer type, or BOOL. */
static inline __int128 fl_dtype_load_whole(enum fl_dtype dtype, const void *row, size_t i)
{
	const uint64_t bits =
		fl_dtype_load_integer(dtype, (const char *)row + i * fl_dtype_size(dtype));

	return fl_dtype_kind(dtype) == FL_KIND_SIGNED ? (__int128)(int64_t)bits : bits;
}
