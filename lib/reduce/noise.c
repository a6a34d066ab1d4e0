#include "reduce/noise.h"

#include <openssl/rand.h>
#include <string.h>

#include "base/checksum.h"
#include "base/random.h"
#include "reduce/kernel/kernels.h"
#include "reduce/tile.h"

enum fl_code fl_add_noise(const struct fl_noise *noise, const char *tensor, uint64_t first,
			  double *values, size_t count, struct fl_error *err)
{
	uint64_t bits[2 * FL_TILE];

	if (noise->is_seeded) {
		struct fl_random random =
			fl_random_stream(fl_checksum(tensor, strlen(tensor), noise->seed), first);

		for (size_t i = 0; i < 2 * count; i++)
			bits[i] = fl_random_next(&random);
	} else if (RAND_priv_bytes((unsigned char *)bits, (int)(2 * count * sizeof(*bits))) != 1) {
		return fl_fail(err, FL_EIO, "--noise: the secure random generator failed");
	}
	fl_kernels()->add_normals(values, bits, noise->sigma, count);
	return FL_OK;
}
