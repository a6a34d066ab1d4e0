/* Bulyan's choice: Krum is run n - 2f times, each winner leaving the field.
 *
 * To add up every score in every round would take n^3 steps. But a round takes just one distance
 * out of each score, which is cheap to follow to within rounding. So only the few scores that may
 * be the least are added up again, and the winners are the same. */
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#include "base/memory.h"
#include "reduce/rule/distances.h"

_Static_assert(FL_CANDIDATES_MAX <= UINT16_MAX, "an input's number must fit in a list");

struct candidate {
	uint16_t *nearest; /* The others, nearest first. */
	size_t counted; /* Its score is made of those among so many that are still in the field. */
	double bound; /* Its score is at least this. */
};

struct election {
	const struct fl_ballot *ballot;
	struct candidate *candidates;
	size_t neighbours; /* In a score of this round. */
};

size_t fl_bulyan_least_inputs(const struct fl_method *method)
{
	return 4 * method->hostile + 3;
}

static double score_of(const struct election *election, size_t input)
{
	const struct fl_ballot *ballot = election->ballot;
	struct candidate *candidate = &election->candidates[input];
	double score = 0;

	candidate->counted = 0;
	for (size_t wanted = election->neighbours; wanted > 0;) {
		const size_t other = candidate->nearest[candidate->counted++];

		if (!ballot->chosen[other]) {
			score += ballot->distances[fl_pair(input, other)];
			wanted--;
		}
	}
	/* The margin covers the rounding of this sum, of a later one, and of the steps between. */
	candidate->bound = fmin(score, DBL_MAX) * (1 - 4 * (double)ballot->n * DBL_EPSILON);
	return score;
}

static size_t most_promising(const struct election *election)
{
	const struct candidate *candidates = election->candidates;
	const size_t n = election->ballot->n;
	size_t best = n;

	for (size_t input = 0; input < n; input++)
		if (!election->ballot->chosen[input] &&
		    (best == n || candidates[input].bound < candidates[best].bound))
			best = input;
	return best;
}

/* The first of those with the least score. */
static size_t find_winner(const struct election *election)
{
	size_t winner = most_promising(election);
	double best = score_of(election, winner);

	for (size_t input = 0; input < election->ballot->n; input++) {
		const double bound = election->candidates[input].bound;

		if (election->ballot->chosen[input] || input == winner || bound > best ||
		    (bound == best && input > winner))
			continue;

		const double score = score_of(election, input);

		if (score < best || (score == best && input < winner)) {
			winner = input;
			best = score;
		}
	}
	return winner;
}

/* A score loses the winner if it counted that, and otherwise its farthest neighbour. */
static void lose_neighbour(const struct fl_ballot *ballot, size_t input,
			   struct candidate *candidate, size_t winner)
{
	while (ballot->chosen[candidate->nearest[candidate->counted - 1]])
		candidate->counted--;

	const size_t farthest = candidate->nearest[candidate->counted - 1];
	const double to_farthest = ballot->distances[fl_pair(input, farthest)];
	const double to_winner = ballot->distances[fl_pair(input, winner)];

	if (to_winner > to_farthest || (to_winner == to_farthest && winner > farthest))
		candidate->counted--;
	candidate->bound = fmax(0, candidate->bound - fmin(to_winner, to_farthest));
}

static void elect_one(struct election *election, size_t left)
{
	const struct fl_ballot *ballot = election->ballot;
	const size_t winner = find_winner(election), before = election->neighbours;

	election->neighbours = fl_krum_neighbours(left - 1, ballot->method->hostile);
	for (size_t input = 0; input < ballot->n; input++)
		if (before <= 1) /* The last rounds count one neighbour, whoever has left. */
			election->candidates[input].bound = 0;
		else if (input != winner && !ballot->chosen[input])
			lose_neighbour(ballot, input, &election->candidates[input], winner);
	ballot->chosen[winner] = true;
}

void fl_bulyan_choose(const struct fl_ballot *ballot)
{
	const size_t n = ballot->n, hostile = ballot->method->hostile;
	struct election election = { ballot, fl_alloc(n, sizeof(struct candidate)),
				     fl_krum_neighbours(n, hostile) };
	struct fl_neighbour *list = fl_alloc(n, sizeof(*list));
	uint16_t *lists = fl_alloc(n * n, sizeof(*lists));

	for (size_t input = 0; input < n; input++) {
		election.candidates[input].nearest = lists + input * n;
		fl_list_neighbours(ballot, input, list);
		for (size_t i = 0; i + 1 < n; i++)
			lists[input * n + i] = (uint16_t)list[i].input;
		ballot->scores[input] = score_of(&election, input);
	}
	for (size_t left = n; left > 2 * hostile; left--)
		elect_one(&election, left);
	free(lists);
	free(list);
	free(election.candidates);
}
