/* Deciding which client gets each row. Nothing here does I/O.
 *
 * A class is the rows with one value in the chosen column, or all rows if none is chosen. The deal
 * first settles quotas: how many rows of each class each client gets. Each row then draws its
 * client from what is left of its class's quotas. That is a shuffle, without the rows in memory. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "base/random.h"

#define FL_DEAL_CLIENTS_MAX 1000000
#define FL_DEAL_QUOTAS_MAX 20000000 /* Classes times clients. */

struct fl_deal_rule {
	size_t clients; /* 0: each class is a client. */
	/* At most one of these two is not 0. Without either, the shares are equal. */
	double alpha;
	size_t classes_each;
	uint64_t min_rows, seed;
	double holdout;
};

struct fl_class {
	const char *name;
	uint64_t rows;
};

struct fl_portion {
	uint64_t kept, held_out;
	bool is_left_out; /* Each class is a client, and this one has too few rows. */
};

struct fl_deal {
	size_t clients;
	struct fl_portion *portions; /* What each client gets in all. */

	struct fl_portion *portions_left;
	uint64_t *classes_left;
	/* A quota for each class and client. NULL if the classes are the clients. */
	uint64_t *quotas;
	struct fl_random random;
};

/* FL_EDATA, without a place, if the rule cannot be met. Free the deal on failure too. */
enum fl_code fl_deal_start(struct fl_deal *deal, const struct fl_deal_rule *rule,
			   const struct fl_class *classes, size_t class_count,
			   struct fl_error *err) FL_MUST_USE;
/* The client of the next row of a class. Call it once for each row that was counted. */
size_t fl_deal_next(struct fl_deal *deal, size_t class, bool *is_held_out);
void fl_deal_free(struct fl_deal *deal);
