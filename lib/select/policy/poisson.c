/* Each eligible client is chosen by itself with the same chance, so the cohort may have any size,
 * or be empty. The draws are secret ones from the kernel: a privacy budget counts on nobody being
 * able to work out who was chosen. */
#include <stdlib.h>
#include <sys/random.h>

#include "select/policy/policy.h"

#define BATCH 32 /* getrandom always gives up to 256 bytes whole. */

enum fl_code fl_choose_poisson(struct fl_draw *draw, double rate, struct fl_error *err)
{
	uint64_t bits[BATCH];
	size_t left = 0;

	for (uint32_t i = 0; i < draw->census.end; i++) {
		if (!fl_is_eligible(draw, i))
			continue;
		if (!left && getrandom(bits, sizeof(bits), 0) != sizeof(bits))
			return fl_fail_errno(err, "getrandom");
		left = (left ? left : BATCH) - 1;
		fl_explain(draw, i, 1, FL_POOL_ALL);
		/* The product is rounded down, so that the true chance is never above the rate. */
		if (rate == 1 || bits[left] < (uint64_t)(rate * 0x1p64))
			draw->picks[draw->pick_count++] = (struct fl_pick){ i, FL_POOL_ALL };
	}
	fl_put_real(&draw->figures, "sample_rate", rate);
	/* A random tag tells this draw from another of the same round, as after a restore. */
	if (rate < 1)
		fl_put_checksum(&draw->figures, "draw",
				(uint64_t)arc4random() << 32 | arc4random());
	return FL_OK;
}
