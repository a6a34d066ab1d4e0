#include "reduce/noise.h"

#include <openssl/rand.h>
#include <string.h>

#include "base/checksum.h"
#include "base/random.h"
#include "reduce/tile.h"

enum fl_code fl_add_noise(const struct fl_noise *noise, const char *tensor, uint64_t first,
			  double *values, size_t count, struct fl_error *err)
{
	uint64_t bits[FL_TILE][2];

	if (noise->is_seeded) {
		struct fl_random random =
			fl_random_stream(fl_checksum(tensor, strlen(tensor), noise->seed), first);

		for (size_t i = 0; i < count; i++) {
			bits[i][0] = fl_random_next(&random);
			bits[i][1] = fl_random_next(&random);
		}
	} else if (RAND_priv_bytes((unsigned char *)bits, (int)(count * sizeof(bits[0]))) != 1) {
		return fl_fail(err, FL_EIO, "--noise: the secure random generator failed");
	}
	for (size_t i = 0; i < count; i++)
		values[i] += noise->sigma * fl_normal_from_bits(bits[i][0], bits[i][1]);
	return FL_OK;
}
