#include "base/crc32.h"

#include <libdeflate.h>
#include <zlib.h>

#ifdef __x86_64__
#include <immintrin.h>

#define STEP 128 /* Bytes: four vectors. */

/* The CRC of whole steps. Debian 12's libdeflate multiplies 16 bytes at a time, which makes it the
 * larger part of reading a zip file. This multiplies 32. It folds each step into the next, which
 * keeps the remainder, and leaves the last to the library. */
__attribute__((target("avx2,vpclmulqdq"))) static uint32_t fold(uint32_t crc, const char *bytes,
								size_t size)
{
	/* x^(8 STEP + 31) and x^(8 STEP - 33) modulo the polynomial, with their bits reversed. */
	const __m256i powers = _mm256_setr_epi64x(0x33fff533, 0x910eeec1, 0x33fff533, 0x910eeec1);
	__m256i carried[4] = { _mm256_setr_epi64x(~crc, 0, 0, 0) }, sums[4] = { 0 };

	for (size_t done = 0; done < size; done += STEP)
#pragma GCC unroll 4
		for (size_t v = 0; v < 4; v++) {
			sums[v] = carried[v] ^
				  _mm256_loadu_si256((const void *)(bytes + done + 32 * v));
			carried[v] = _mm256_clmulepi64_epi128(sums[v], powers, 0x00) ^
				     _mm256_clmulepi64_epi128(sums[v], powers, 0x11);
		}

	const __m256i last[] = { sums[0], sums[1], sums[2], sums[3] };

	_mm256_zeroupper();
	return libdeflate_crc32(UINT32_MAX, last, STEP);
}
#endif

uint32_t fl_crc32(uint32_t crc, const void *bytes, size_t size)
{
#ifdef __x86_64__
	if (size > STEP && __builtin_cpu_supports("vpclmulqdq") && __builtin_cpu_supports("avx2"))
		return libdeflate_crc32(fold(crc, bytes, size - size % STEP),
					(const char *)bytes + size - size % STEP, size % STEP);
#endif
	return libdeflate_crc32(crc, bytes, size);
}

uint32_t fl_crc32_join(uint32_t first, uint32_t second, uint64_t second_size)
{
	return (uint32_t)crc32_combine(first, second, (z_off_t)second_size);
}
