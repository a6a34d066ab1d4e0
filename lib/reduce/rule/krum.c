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

void fl_list_neighbours(const struct fl_ballot *ballot, size_t input, struct fl_neighbour *list)
{
	size_t count = 0;

	for (size_t other = 0; other < ballot->n; other++)
		if (other != input)
			list[count++] =
				(struct fl_neighbour){ ballot->distances[fl_pair(input, other)],
						       other };
	qsort(list, count, sizeof(*list), by_distance);
}

void fl_krum_choose(const struct fl_ballot *ballot)
{
	const size_t neighbours = fl_krum_neighbours(ballot->n, ballot->method->hostile);
	struct fl_neighbour *list = fl_alloc(ballot->n, sizeof(*list));

	for (size_t input = 0; input < ballot->n; input++) {
		fl_list_neighbours(ballot, input, list);
		ballot->scores[input] = 0;
		for (size_t i = 0; i < neighbours; i++)
			ballot->scores[input] += list[i].distance;
	}
	for (size_t input = 0; input < ballot->n; input++)
		list[input] = (struct fl_neighbour){ ballot->scores[input], input };
	qsort(list, ballot->n, sizeof(*list), by_distance);
	for (size_t i = 0; i < FL_MAX(ballot->method->keep, 1); i++)
		ballot->chosen[list[i].input] = true;
	free(list);
}
