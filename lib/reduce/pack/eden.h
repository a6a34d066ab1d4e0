/* EDEN (Vargaftik and others, ICML 2022): an unbiased quantiser for blocks of differences.
 *
 * A random rotation makes any block look normally distributed, so that one fixed set of levels
 * suits it. A block's bytes are its scale as F32, and then a code for each value. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "base/random.h"

#define FL_EDEN_BLOCK 4096
#define FL_EDEN_LEAST 64
#define FL_EDEN_BYTES(count, bits) (sizeof(float) + (size_t)(count) * (bits) / 8)

/* The size of the next block, with `left` values to go. It is 0 if they are too few for one. */
size_t fl_eden_block_size(uint64_t left);
/* It overwrites `values`. False if they are not all finite, or are too large for an F32 scale. */
bool fl_eden_encode(unsigned char *bytes, double *values, size_t count, unsigned bits,
		    struct fl_random random);
void fl_eden_decode(double *values, const unsigned char *bytes, size_t count, unsigned bits,
		    struct fl_random random);
