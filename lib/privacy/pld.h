/* The accountant that composes privacy loss distributions (PLD) on a grid. */
#pragma once
#include <stddef.h>

#define FL_PLD_GROUPS_MAX 32

struct fl_pld_group {
	double sample_rate, noise, rounds;
};

/* An upper bound on the epsilon of 1 to FL_PLD_GROUPS_MAX groups, each of a whole number of rounds.
 * It may be negative, and is INFINITY if no grid within the limits of time and memory gives one. */
double fl_pld_epsilon(const struct fl_pld_group *groups, size_t count, double delta);
