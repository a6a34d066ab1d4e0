/* Bulyan's choice: Krum is run n - 2f times, each time on the inputs not yet chosen.
 *
 * Adding up every score in every round would take n^3 steps. But a round takes just one distance
 * out of each score, so a lower bound on the score is cheap to keep. Only the few scores whose
 * bounds could win are added up again, and the winners are the same. */
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/memory.h"
#include "reduce/rule/distances.h"

_Static_assert(FL_CANDIDATES_MAX <= UINT16_MAX, "an input's number must fit in a list");

struct candidate {
	uint16_t *nearest; /* The others, nearest first. */
	size_t counted; /* Its score sums the unchosen inputs among this many of `nearest`. */
	double bound; /* Its score is at least this. */
};

struct bulyan_choice {
	const struct fl_distances *distances;
	struct candidate *candidates;
	size_t neighbours; /* How many neighbours a score counts in this round. */
};

size_t fl_bulyan_least_inputs(const struct fl_method *method)
{
	return 4 * method->hostile + 3;
}

static double score_of(const struct bulyan_choice *choice, size_t input)
{
	const struct fl_distances *distances = choice->distances;
	struct candidate *candidate = &choice->candidates[input];
	double score = 0;

	candidate->counted = 0;
	for (size_t wanted = choice->neighbours; wanted > 0;) {
		const size_t other = candidate->nearest[candidate->counted++];

		if (!distances->chosen[other]) {
			score += distances->squared[fl_pair(input, other)];
			wanted--;
		}
	}
	/* The margin covers the rounding of this sum, of a later one, and of the steps between. */
	candidate->bound = fmin(score, DBL_MAX) * (1 - 4 * (double)distances->n * DBL_EPSILON);
	return score;
}

static size_t most_promising(const struct bulyan_choice *choice)
{
	const struct candidate *candidates = choice->candidates;
	const size_t n = choice->distances->n;
	size_t best = n;

	for (size_t input = 0; input < n; input++)
		if (!choice->distances->chosen[input] &&
		    (best == n || candidates[input].bound < candidates[best].bound))
			best = input;
	return best;
}

/* The unchosen input with the least score; the first, if several tie. */
static size_t find_winner(const struct bulyan_choice *choice)
{
	size_t winner = most_promising(choice);
	double best = score_of(choice, winner);

	for (size_t input = 0; input < choice->distances->n; input++) {
		const double bound = choice->candidates[input].bound;

		if (choice->distances->chosen[input] || input == winner || bound > best ||
		    (bound == best && input > winner))
			continue;

		const double score = score_of(choice, input);

		if (score < best || (score == best && input < winner)) {
			winner = input;
			best = score;
		}
	}
	return winner;
}

/* Lower a bound by the neighbour that its score loses: the winner if counted, else the farthest. */
static void lose_neighbour(const struct fl_distances *distances, size_t input,
			   struct candidate *candidate, size_t winner)
{
	while (distances->chosen[candidate->nearest[candidate->counted - 1]])
		candidate->counted--;

	const size_t farthest = candidate->nearest[candidate->counted - 1];
	const double to_farthest = distances->squared[fl_pair(input, farthest)];
	const double to_winner = distances->squared[fl_pair(input, winner)];

	if (to_winner > to_farthest || (to_winner == to_farthest && winner > farthest))
		candidate->counted--;
	candidate->bound = fmax(0, candidate->bound - fmin(to_winner, to_farthest));
}

static void choose_one(struct bulyan_choice *choice, size_t left)
{
	const struct fl_distances *distances = choice->distances;
	const size_t winner = find_winner(choice), before = choice->neighbours;

	choice->neighbours = fl_krum_neighbours(left - 1, distances->method->hostile);
	for (size_t input = 0; input < distances->n; input++)
		/* A score keeps its last neighbour, so the bound cannot follow it. */
		if (before <= 1)
			choice->candidates[input].bound = 0;
		else if (input != winner && !distances->chosen[input])
			lose_neighbour(distances, input, &choice->candidates[input], winner);
	distances->chosen[winner] = true;
}

void fl_bulyan_choose(const struct fl_distances *distances)
{
	const size_t n = distances->n, hostile = distances->method->hostile;
	struct bulyan_choice choice = { distances, fl_alloc(n, sizeof(struct candidate)),
					fl_krum_neighbours(n, hostile) };
	struct fl_neighbour *list = fl_alloc(n, sizeof(*list));
	uint16_t *lists = fl_alloc(n * n, sizeof(*lists));

	for (size_t input = 0; input < n; input++) {
		choice.candidates[input].nearest = lists + input * n;
		fl_list_neighbours(distances, input, list);
		for (size_t i = 0; i + 1 < n; i++)
			lists[input * n + i] = (uint16_t)list[i].input;
		distances->scores[input] = score_of(&choice, input);
	}
	for (size_t left = n; left > 2 * hostile; left--)
		choose_one(&choice, left);
	free(lists);
	free(list);
	free(choice.candidates);
}
