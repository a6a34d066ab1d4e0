#include "reduce/kernel/kernels.h"

#include <float.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct fl_kernels forms[3];
static size_t form_count;
static _Atomic(const struct fl_kernels *) chosen;

static void choose(void)
{
	const char *off = getenv("FL_NO_SIMD");

	forms[form_count++] = fl_portable_kernels;
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx2")) /* Every CPU with AVX2 has F16C too. */
		forms[form_count++] = fl_avx2_kernels;
	/* VBMI2 is not used. It marks the CPUs whose clock does not drop for wide vectors. */
	if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vbmi2")) {
		forms[form_count] = fl_avx2_kernels;
		fl_upgrade_to_avx512(&forms[form_count++]);
	}
#endif
	chosen = &forms[off && *off ? 0 : form_count - 1];
}

const struct fl_kernels *fl_kernels(void)
{
	if (!chosen)
		pthread_once(&once, choose);
	return chosen;
}

bool fl_kernels_force(size_t form)
{
	pthread_once(&once, choose);
	if (form < form_count)
		chosen = &forms[form];
	return form < form_count;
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
