/* The sorting network, which each form of the kernels compiles around its own exchange. */
#pragma once
#include "reduce/kernel/kernels.h"

typedef void fl_exchange(void *low, void *high, size_t size, size_t key_size);

/* Batcher's merge exchange: Knuth, The Art of Computer Programming, algorithm 5.2.2M. */
FL_INLINE void fl_run_network(fl_exchange *exchange, char *cells, size_t stride, size_t n,
			      size_t size, size_t key_size)
{
	size_t top = 1;

	while (2 * top < n)
		top *= 2;
	for (size_t p = top; p > 0; p /= 2)
		for (size_t q = top, r = 0, d = p; d > 0; d = q - p, q /= 2, r = p) {
			for (size_t i = r; i + d < n; i = ((i + 1) & p) == r ? i + 1 : i + 1 + p)
				exchange(cells + i * stride, cells + (i + d) * stride, size,
					 key_size);
			if (q == p)
				break;
		}
}

/* Run the network, with constant sizes in the cases that many inputs of 2 or 4 bytes give. */
FL_INLINE void fl_sort_with(fl_exchange *exchange, char *cells, size_t stride, size_t n,
			    size_t size, size_t key_size)
{
	if (key_size == 4 && size == FL_NARROWEST_ROW)
		fl_run_network(exchange, cells, stride, n, FL_NARROWEST_ROW, 4);
	else if (key_size == 2 && size == FL_NARROWEST_ROW)
		fl_run_network(exchange, cells, stride, n, FL_NARROWEST_ROW, 2);
	else
		fl_run_network(exchange, cells, stride, n, size, key_size);
}
