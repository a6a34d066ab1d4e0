#include "model/dtype.h"

#include <math.h>
#include <string.h>
#include <strings.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are used as files hold them");

static const struct dtype {
	const char *name, *long_name;
	unsigned bits;
	enum fl_kind kind;
	/* For floats narrower than F32. `largest` and `nan` are bit patterns without the sign. */
	int fraction_bits, bias;
	unsigned largest, nan;
} dtypes[FL_STORED_DTYPE_COUNT] = {
	[FL_F64] = { "F64", "float64", 64, FL_KIND_FLOAT },
	[FL_F32] = { "F32", "float32", 32, FL_KIND_FLOAT },
	[FL_F16] = { "F16", "float16", 16, FL_KIND_FLOAT, 10, 15, 0x7bff, 0x7e00 },
	[FL_BF16] = { "BF16", "bfloat16", 16, FL_KIND_FLOAT, 7, 127, 0x7f7f, 0x7fc0 },
	[FL_F8_E4M3] = { "F8_E4M3", "float8_e4m3fn", 8, FL_KIND_FLOAT, 3, 7, 0x7e, 0x7f },
	[FL_F8_E5M2] = { "F8_E5M2", "float8_e5m2", 8, FL_KIND_FLOAT, 2, 15, 0x7b, 0x7e },
	[FL_I64] = { "I64", "int64", 64, FL_KIND_SIGNED },
	[FL_I32] = { "I32", "int32", 32, FL_KIND_SIGNED },
	[FL_I16] = { "I16", "int16", 16, FL_KIND_SIGNED },
	[FL_I8] = { "I8", "int8", 8, FL_KIND_SIGNED },
	[FL_U64] = { "U64", "uint64", 64, FL_KIND_UNSIGNED },
	[FL_U32] = { "U32", "uint32", 32, FL_KIND_UNSIGNED },
	[FL_U16] = { "U16", "uint16", 16, FL_KIND_UNSIGNED },
	[FL_U8] = { "U8", "uint8", 8, FL_KIND_UNSIGNED },
	[FL_BOOL] = { "BOOL", "bool", 8, FL_KIND_BOOL },
	[FL_C64] = { "C64", "complex64", 64, FL_KIND_UNSIGNED },
	[FL_F8_E4M3FNUZ] = { "F8_E4M3FNUZ", "float8_e4m3fnuz", 8, FL_KIND_UNSIGNED },
	[FL_F8_E5M2FNUZ] = { "F8_E5M2FNUZ", "float8_e5m2fnuz", 8, FL_KIND_UNSIGNED },
	[FL_F8_E8M0] = { "F8_E8M0", "float8_e8m0fnu", 8, FL_KIND_UNSIGNED },
	[FL_F6_E2M3] = { "F6_E2M3", NULL, 6, FL_KIND_UNSIGNED },
	[FL_F6_E3M2] = { "F6_E3M2", NULL, 6, FL_KIND_UNSIGNED },
	[FL_F4] = { "F4", NULL, 4, FL_KIND_UNSIGNED },
};

size_t fl_dtype_size(enum fl_dtype dtype)
{
	return (dtypes[dtype].bits + 7) / 8;
}

unsigned fl_dtype_bits(enum fl_dtype dtype)
{
	return dtypes[dtype].bits;
}

enum fl_kind fl_dtype_kind(enum fl_dtype dtype)
{
	return dtypes[dtype].kind;
}

const char *fl_dtype_name(enum fl_dtype dtype)
{
	return dtypes[dtype].name;
}

const char *fl_dtype_long_name(enum fl_dtype dtype)
{
	return dtypes[dtype].long_name;
}

bool fl_dtype_parse_stored(const char *text, enum fl_dtype *dtype)
{
	for (int i = 0; i < FL_STORED_DTYPE_COUNT; i++)
		if (strcasecmp(text, dtypes[i].name) == 0 ||
		    (dtypes[i].long_name && strcasecmp(text, dtypes[i].long_name) == 0)) {
			*dtype = (enum fl_dtype)i;
			return true;
		}
	return false;
}

bool fl_dtype_parse(const char *text, enum fl_dtype *dtype)
{
	return fl_dtype_parse_stored(text, dtype) && !fl_dtype_is_opaque(*dtype);
}

/* The floats are listed from the widest down. Of two with one width, neither holds the other. */
enum fl_dtype fl_dtype_widest(unsigned set)
{
	const enum fl_dtype first = (enum fl_dtype)__builtin_ctz(set);

	if (first == FL_F16 && set & 1U << FL_BF16)
		return FL_F32;
	return first == FL_F8_E4M3 && set & 1U << FL_F8_E5M2 ? FL_F16 : first;
}

static uint64_t top_bit(const struct dtype *type)
{
	return (uint64_t)1 << (type->bits - 1);
}

uint64_t fl_dtype_load_integer(enum fl_dtype dtype, const void *element)
{
	const struct dtype *type = &dtypes[dtype];
	uint64_t bits = 0;

	if (type->bits == 16) /* A constant size makes the copy one instruction. */
		memcpy(&bits, element, 2);
	else
		memcpy(&bits, element, fl_dtype_size(dtype));
	if (type->kind == FL_KIND_SIGNED)
		return (bits ^ top_bit(type)) - top_bit(type);
	return type->kind == FL_KIND_BOOL ? bits != 0 : bits;
}

void fl_dtype_store_integer(enum fl_dtype dtype, void *element, uint64_t value)
{
	if (dtype == FL_BOOL)
		value = value != 0;
	memcpy(element, &value, fl_dtype_size(dtype));
}

/* For exponents within a double's normal range, and several times as fast as ldexp. */
static double power_of_two(int exponent)
{
	const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
	double power;

	memcpy(&power, &bits, sizeof(power));
	return power;
}

static double widen(const struct dtype *type, uint64_t bits)
{
	const unsigned code = (unsigned)(bits & ~top_bit(type)), one = 1U << type->fraction_bits;
	const int exponent = (int)(code >> type->fraction_bits);
	const int scale = -type->bias - type->fraction_bits;
	double size;

	if (code > type->largest)
		size = code == type->largest + 1 && code != type->nan ? INFINITY : NAN;
	else if (exponent == 0)
		size = code * power_of_two(1 + scale);
	else
		size = (one | (code & (one - 1))) * power_of_two(exponent + scale);
	return copysign(size, (double)(int64_t)(bits << (64 - type->bits)));
}

/* Round to a small float by counting the value in units of its last place. If rounding overflows
 * the fraction, the carry correctly raises the exponent. */
static uint64_t narrow(const struct dtype *type, double value)
{
	const double size = fmin(fabs(value), 0x1p200), least_normal = ldexp(1, 1 - type->bias);
	const int exponent = ilogb(fmax(size, least_normal));
	const uint64_t units = (uint64_t)rint(ldexp(size, type->fraction_bits - exponent));
	uint64_t code = ((uint64_t)(exponent + type->bias - 1) << type->fraction_bits) + units;

	if (code > type->largest)
		code = type->largest + 1;
	if (isnan(value) || code == type->nan)
		return type->nan;
	return signbit(value) ? code | top_bit(type) : code;
}

static uint64_t nearest_integer(const struct dtype *type, double value)
{
	const double whole = isnan(value) ? 0 : rint(value), half_range = (double)top_bit(type);

	if (type->kind != FL_KIND_SIGNED)
		return whole <= 0 ? 0 : whole >= 2 * half_range ? UINT64_MAX : (uint64_t)whole;
	if (whole >= half_range)
		return top_bit(type) - 1;
	return (uint64_t)(int64_t)fmax(whole, -half_range);
}

double fl_dtype_load(enum fl_dtype dtype, const void *element)
{
	double wide;
	float single;
	uint16_t half;

	if (dtype == FL_F64) {
		memcpy(&wide, element, sizeof(wide));
		return wide;
	}
	if (dtype == FL_F32) {
		memcpy(&single, element, sizeof(single));
		return single;
	}
	if (dtype == FL_BF16) { /* The upper half of an F32. */
		memcpy(&half, element, sizeof(half));
		memcpy(&single, &(uint32_t){ (uint32_t)half << 16 }, sizeof(single));
		return single;
	}

	const uint64_t bits = fl_dtype_load_integer(dtype, element);

	if (fl_dtype_is_float(dtype))
		return widen(&dtypes[dtype], bits);
	return dtypes[dtype].kind == FL_KIND_SIGNED ? (double)(int64_t)bits : (double)bits;
}

void fl_dtype_store(enum fl_dtype dtype, void *element, double value)
{
	if (dtype == FL_F64) {
		const double wide = isnan(value) ? NAN : value;

		memcpy(element, &wide, sizeof(wide));
	} else if (dtype == FL_F32) {
		const float single = isnan(value) ? NAN : (float)value;

		memcpy(element, &single, sizeof(single));
	} else if (fl_dtype_is_float(dtype)) {
		fl_dtype_store_integer(dtype, element, narrow(&dtypes[dtype], value));
	} else {
		fl_dtype_store_integer(dtype, element, nearest_integer(&dtypes[dtype], value));
	}
}
