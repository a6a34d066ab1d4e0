#include "reduce/kernels.h"

#include <float.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static _Atomic(const struct fl_kernels *) chosen;

static const struct fl_kernels *choose(void)
{
	const char *off = getenv("FL_NO_SIMD");

	if (off && *off)
		return &fl_portable_kernels;
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx2")) /* Every CPU with AVX2 has F16C too. */
		return &fl_avx2_kernels;
#endif
	return &fl_portable_kernels;
}

const struct fl_kernels *fl_kernels(void)
{
	const struct fl_kernels *kernels = chosen;

	if (!kernels)
		chosen = kernels = choose();
	return kernels;
}

void fl_kernels_force(const struct fl_kernels *kernels)
{
	chosen = kernels;
}

double fl_largest_finite(enum fl_dtype dtype)
{
	static const double largest[] = {
		[FL_F64] = DBL_MAX,	[FL_F32] = FLT_MAX, [FL_F16] = 65504,
		[FL_BF16] = 0x1.fep127, [FL_F8_E4M3] = 448, [FL_F8_E5M2] = 57344,
	};

	return largest[dtype];
}

FL_INLINE void load_words(uint64_t *words, const char *row, size_t size, bool is_signed,
			  size_t count)
{
	const uint64_t sign = is_signed ? (uint64_t)1 << (8 * size - 1) : 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t bits = 0;

		memcpy(&bits, row + i * size, size);
		words[i] = (bits ^ sign) - sign;
	}
}

void fl_load_integers(uint64_t *words, const void *row, enum fl_dtype dtype, size_t count)
{
	const bool is_signed = fl_dtype_kind(dtype) == FL_KIND_SIGNED;
	const size_t size = fl_dtype_size(dtype);

	if (size == 8)
		memcpy(words, row, count * 8);
	else if (size == 4)
		load_words(words, row, 4, is_signed, count);
	else if (size == 2)
		load_words(words, row, 2, is_signed, count);
	else
		load_words(words, row, 1, is_signed, count);
	for (size_t i = 0; dtype == FL_BOOL && i < count; i++)
		words[i] = words[i] != 0;
}

FL_INLINE void store_words(char *row, const uint64_t *words, size_t size, size_t count)
{
	for (size_t i = 0; i < count; i++)
		memcpy(row + i * size, &words[i], size);
}

void fl_store_integers(void *row, const uint64_t *words, enum fl_dtype dtype, size_t count)
{
	const size_t size = fl_dtype_size(dtype);

	if (dtype == FL_BOOL)
		for (size_t i = 0; i < count; i++)
			((uint8_t *)row)[i] = words[i] != 0;
	else if (size == 8)
		memcpy(row, words, count * 8);
	else if (size == 4)
		store_words(row, words, 4, count);
	else if (size == 2)
		store_words(row, words, 2, count);
	else
		store_words(row, words, 1, count);
}
