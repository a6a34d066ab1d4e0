/* The loops of split_planes and join_planes, which each form of the kernels compiles for its own
 * vectors.
 *
 * A small change leaves the high bytes of a difference zero, once a zigzag has moved its sign to
 * the lowest bit. Each byte's place gets a plane, so that those zeros lie together. */
#pragma once
#include "reduce/kernel/kernels.h"

#define FL_FOR_WIDTH(width, call)      \
	if ((width) == 8) {            \
		typedef uint64_t WORD; \
		call;                  \
	} else if ((width) == 4) {     \
		typedef uint32_t WORD; \
		call;                  \
	} else if ((width) == 2) {     \
		typedef uint16_t WORD; \
		call;                  \
	} else {                       \
		typedef uint8_t WORD;  \
		call;                  \
	}
#define FL_EACH_ELEMENT                                     \
	for (size_t at = 0; at < count; at += FL_PLANE_RUN) \
		for (size_t lane = 0, i = at; lane < FL_PLANE_RUN; lane++, i++)
#define FL_EACH_PLANE _Pragma("GCC unroll 8") for (size_t p = 0; p < sizeof(WORD); p++)

static void split_planes(unsigned char *restrict planes, const void *restrict elements,
			 const void *restrict origin, size_t width, size_t count)
{
	FL_FOR_WIDTH(
		width, FL_EACH_ELEMENT {
			const WORD gap =
				(WORD)(((const WORD *)elements)[i] - ((const WORD *)origin)[i]);
			const WORD code =
				(WORD)(gap << 1) ^ (WORD)(0 - (gap >> (8 * sizeof(WORD) - 1)));

			FL_EACH_PLANE planes[p * FL_FRAME + i] = (unsigned char)(code >> 8 * p);
		})
}

static void join_planes(void *restrict elements, const unsigned char *restrict planes,
			const void *restrict origin, size_t width, size_t count)
{
	FL_FOR_WIDTH(
		width, FL_EACH_ELEMENT {
			WORD code = 0;

			FL_EACH_PLANE code |= (WORD)((WORD)planes[p * FL_FRAME + i] << 8 * p);
			((WORD *)elements)[i] = (WORD)(((const WORD *)origin)[i] +
						       (code >> 1 ^ (WORD)(0 - (code & 1))));
		})
}
