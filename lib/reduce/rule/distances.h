/* Choosing whole models by their distances from one another. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "reduce/rule/rule.h"

struct fl_distances {
	const struct fl_method *method;
	size_t n;
	const double *squared; /* The squared distance of each pair, indexed by fl_pair. */
	bool *chosen; /* Output: the inputs to use. The caller sets all to false. */
	double *scores; /* Output: each input's Krum score among all n. */
};

static inline size_t fl_pair_count(size_t n)
{
	return n * (n - 1) / 2;
}

static inline size_t fl_pair(size_t a, size_t b)
{
	return a > b ? fl_pair_count(a) + b : fl_pair_count(b) + a;
}

/* How many nearest neighbours a Krum score counts among n inputs. */
size_t fl_krum_neighbours(size_t n, size_t hostile);
struct fl_neighbour {
	double distance;
	size_t input;
};
/* Fill `list` with the n - 1 other inputs, nearest to `input` first. */
void fl_list_neighbours(const struct fl_distances *distances, size_t input,
			struct fl_neighbour *list);

size_t fl_krum_least_inputs(const struct fl_method *method);
void fl_krum_choose(const struct fl_distances *distances);
size_t fl_bulyan_least_inputs(const struct fl_method *method);
void fl_bulyan_choose(const struct fl_distances *distances);
