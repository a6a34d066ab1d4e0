/* Krum (Blanchard and others, 2017). An input's score is the sum of the squared distances to its
 * n - hostile - 2 nearest neighbours. The `keep` with the least scores are averaged. */
#include <stdlib.h>

#include "base/memory.h"
#include "reduce/rule/distances.h"

size_t fl_krum_least_inputs(const struct fl_method *method)
{
	return FL_MAX(method->hostile + 1, method->keep);
}

size_t fl_krum_neighbours(size_t n, size_t hostile)
{
	return n > hostile + 2 ? n - hostile - 2 : n > 1;
}

static int by_distance(const void *left, const void *right)
{
	const struct fl_neighbour *a = left, *b = right;

	if (a->distance != b->distance)
		return a->distance < b->distance ? -1 : 1;
	return (a->input > b->input) - (a->input < b->input);
}

void fl_list_neighbours(const struct fl_distances *distances, size_t input,
			struct fl_neighbour *list)
{
	size_t count = 0;

	for (size_t other = 0; other < distances->n; other++)
		if (other != input)
			list[count++] =
				(struct fl_neighbour){ distances->squared[fl_pair(input, other)],
						       other };
	qsort(list, count, sizeof(*list), by_distance);
}

void fl_krum_choose(const struct fl_distances *distances)
{
	const size_t neighbours = fl_krum_neighbours(distances->n, distances->method->hostile);
	struct fl_neighbour *list = fl_alloc(distances->n, sizeof(*list));

	for (size_t input = 0; input < distances->n; input++) {
		fl_list_neighbours(distances, input, list);
		distances->scores[input] = 0;
		for (size_t i = 0; i < neighbours; i++)
			distances->scores[input] += list[i].distance;
	}
	for (size_t input = 0; input < distances->n; input++)
		list[input] = (struct fl_neighbour){ distances->scores[input], input };
	qsort(list, distances->n, sizeof(*list), by_distance);
	for (size_t i = 0; i < FL_MAX(distances->method->keep, 1); i++)
		distances->chosen[list[i].input] = true;
	free(list);
}
