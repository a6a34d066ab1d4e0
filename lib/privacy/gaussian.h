/* The discrete Gaussian of Canonne, Kamath and Steinke (2020). It is drawn in integers alone, since
 * the low bits of floating-point noise can betray what the noise was added to. */
#pragma once
#include "privacy/masks.h"

#define FL_SIGMA_MAX ((uint64_t)1 << 50)

/* Add a draw with the scale `sigma`, from 1 to FL_SIGMA_MAX, to each word. The draws depend only on
 * `sigma`, `key` and `block`. */
void fl_add_gaussian(uint64_t *words, size_t count, uint64_t sigma, const struct fl_digest *key,
		     uint64_t block);
