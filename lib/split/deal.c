#include "split/deal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/maths.h"
#include "base/memory.h"

/* The draws that --min-rows may take. A large deal gets fewer, so that a refusal comes soon. */
#define DRAWS_MAX 1000
#define REDRAWN_QUOTAS_MAX 10000000

/* The logarithm of a Gamma(alpha) number, less a constant. It is Gamma(alpha + 1) by the method of
 * Marsaglia and Tsang, times U^(1 / alpha). With a small alpha the number itself would underflow.
 */
static double log_gamma_draw(struct fl_random *random, double alpha)
{
	const double d = alpha + 2.0 / 3;

	for (;;) {
		const uint64_t radius = fl_random_next(random);
		const double x = fl_normal_from_bits(radius, fl_random_next(random));
		const double root = 1 + x / sqrt(9 * d), v = root * root * root;

		if (v > 0 && fl_log(fl_random_unit(random)) < x * x / 2 + d * (1 - v + fl_log(v)))
			return fl_log(v) + fl_log(fl_random_unit(random)) / alpha;
	}
}

/* Gamma numbers, divided by their sum, follow the Dirichlet distribution. */
static void draw_dirichlet(struct fl_random *random, double alpha, double *weights, size_t count)
{
	double largest = -INFINITY;

	for (size_t i = 0; i < count; i++) {
		weights[i] = log_gamma_draw(random, alpha);
		largest = FL_MAX(largest, weights[i]);
	}
	for (size_t i = 0; i < count; i++)
		weights[i] = fl_exp(weights[i] - largest);
}

/* Set a quota to 1 where the client holds the class, and to 0 elsewhere. The clients draw from a
 * pool of the classes that is refilled only when empty, so all classes have about as many holders.
 */
static void draw_holders(struct fl_deal *deal, size_t class_count, size_t classes_each)
{
	size_t *pool = fl_alloc(class_count, sizeof(*pool)), left = 0;

	memset(deal->quotas, 0, class_count * deal->clients * sizeof(*deal->quotas));
	for (size_t i = 0; i < class_count; i++)
		pool[i] = i;
	for (size_t client = 0; client < deal->clients; client++)
		for (size_t held = 0; held < classes_each;) {
			left = left ? left : class_count;

			const size_t at = fl_random_below(&deal->random, left), class = pool[at];

			if (deal->quotas[class * deal->clients + client])
				continue;
			deal->quotas[class * deal->clients + client] = 1;
			pool[at] = pool[--left];
			pool[left] = class;
			held++;
		}
	free(pool);
}

/* Cut `rows` in proportion to the weights, each quota within 1 of its exact share. All cuts move by
 * one random fraction of a row, so that the rounding favours no client. */
static void apportion(struct fl_deal *deal, uint64_t rows, const double *weights, uint64_t *quotas)
{
	const double shift = fl_random_unit(&deal->random);
	double total = 0, sum = 0;
	uint64_t given = 0;

	for (size_t i = 0; i < deal->clients; i++)
		total += weights[i];
	for (size_t i = 0; i < deal->clients; i++) {
		sum += weights[i];

		const uint64_t cut = (uint64_t)(sum / total * (double)rows + shift);

		quotas[i] = FL_MIN(cut, rows) - given;
		given += quotas[i];
		deal->portions[i].kept += quotas[i];
	}
}

static enum fl_code draw_quotas(struct fl_deal *deal, const struct fl_deal_rule *rule,
				const struct fl_class *classes, size_t class_count,
				struct fl_error *err)
{
	double *weights = fl_alloc(deal->clients, sizeof(*weights));
	enum fl_code code = FL_OK;

	memset(deal->portions, 0, deal->clients * sizeof(*deal->portions));
	if (rule->classes_each)
		draw_holders(deal, class_count, rule->classes_each);
	for (size_t class = 0; code == FL_OK && class < class_count; class ++) {
		uint64_t *quotas = deal->quotas + class * deal->clients, holders = 0;

		for (size_t i = 0; i < deal->clients; i++) {
			weights[i] = rule->classes_each ? (double)quotas[i] : 1;
			holders += weights[i] > 0;
		}
		if (rule->alpha > 0)
			draw_dirichlet(&deal->random, rule->alpha, weights, deal->clients);
		if (rule->classes_each && classes[class].rows < holders)
			code = fl_fail(err, FL_EDATA,
				       "the class %s has too few rows (%" PRIu64
				       ") for the %" PRIu64
				       " clients that are to hold it; lower --clients or --classes",
				       classes[class].name, classes[class].rows, holders);
		apportion(deal, classes[class].rows, weights, quotas);
	}
	free(weights);
	return code;
}

static uint64_t share_of(uint64_t rows, double share)
{
	return (uint64_t)((double)rows * share + 0.5);
}

/* Move a share of each portion to its held-out rows, and return the fewest that any keeps. Rounding
 * the running total keeps the share of the whole right, however small the portions. */
static uint64_t hold_out(struct fl_deal *deal, double share)
{
	uint64_t rows = 0, fewest = UINT64_MAX;

	for (struct fl_portion *portion = deal->portions; portion < deal->portions + deal->clients;
	     portion++) {
		portion->held_out = share_of(rows + portion->kept, share) - share_of(rows, share);
		rows += portion->kept;
		portion->kept -= portion->held_out;
		fewest = FL_MIN(fewest, portion->kept);
	}
	return fewest;
}

static enum fl_code check_rule(const struct fl_deal_rule *rule, const struct fl_class *classes,
			       size_t class_count, struct fl_error *err)
{
	uint64_t rows = 0;

	for (size_t i = 0; i < class_count; i++)
		rows += classes[i].rows;
	rows -= share_of(rows, rule->holdout);
	if (class_count * rule->clients > FL_DEAL_QUOTAS_MAX)
		return fl_fail(err, FL_EDATA,
			       "%zu classes times %zu clients is over the limit of %d", class_count,
			       rule->clients, FL_DEAL_QUOTAS_MAX);
	if (rule->min_rows > rows / rule->clients)
		return fl_fail(err, FL_EDATA,
			       "%" PRIu64
			       " rows are too few for %zu clients with --min-rows %" PRIu64,
			       rows, rule->clients, rule->min_rows);
	if (rule->classes_each > class_count)
		return fl_fail(err, FL_EDATA, "--classes is %zu, but the table has only %zu",
			       rule->classes_each, class_count);
	if (rule->classes_each && rule->classes_each * rule->clients < class_count)
		return fl_fail(
			err, FL_EDATA,
			"%zu clients with --classes %zu cannot hold all %zu classes; raise either",
			rule->clients, rule->classes_each, class_count);
	return FL_OK;
}

static enum fl_code draw_until_enough(struct fl_deal *deal, const struct fl_deal_rule *rule,
				      const struct fl_class *classes, size_t class_count,
				      struct fl_error *err)
{
	const size_t quota_count = class_count * deal->clients;
	const size_t draws = FL_MIN(DRAWS_MAX, 1 + REDRAWN_QUOTAS_MAX / quota_count);
	uint64_t best = 0;

	FL_TRY(check_rule(rule, classes, class_count, err));
	deal->quotas = fl_alloc(quota_count, sizeof(*deal->quotas));
	for (size_t i = 0; i < draws; i++) {
		FL_TRY(draw_quotas(deal, rule, classes, class_count, err));

		const uint64_t fewest = hold_out(deal, rule->holdout);

		if (fewest >= rule->min_rows)
			return FL_OK;
		best = FL_MAX(best, fewest);
	}
	return fl_fail(err, FL_EDATA,
		       "none of %zu draws met --min-rows %" PRIu64 ", and the best met %" PRIu64
		       "; lower it or --clients%s",
		       draws, rule->min_rows, best,
		       rule->alpha > 0 ? ", or raise --dirichlet" : "");
}

static enum fl_code make_classes_clients(struct fl_deal *deal, const struct fl_deal_rule *rule,
					 const struct fl_class *classes, struct fl_error *err)
{
	uint64_t most = 0;

	for (size_t i = 0; i < deal->clients; i++)
		deal->portions[i].kept = classes[i].rows;
	hold_out(deal, rule->holdout);
	for (size_t i = 0; i < deal->clients; i++) {
		deal->portions[i].is_left_out = deal->portions[i].kept < rule->min_rows;
		most = FL_MAX(most, deal->portions[i].kept);
	}
	if (most < rule->min_rows)
		return fl_fail(err, FL_EDATA,
			       "no client meets --min-rows %" PRIu64 "; the largest has %" PRIu64,
			       rule->min_rows, most);
	return FL_OK;
}

/* Make the quotas a Fenwick tree: counted from 1, entry i becomes the sum of the i & -i quotas that
 * end with it. A row then finds its client in logarithmic time. */
static void build_tree(uint64_t *quotas, size_t count)
{
	for (size_t i = 1; i <= count; i++)
		if (i + (i & -i) <= count)
			quotas[i + (i & -i) - 1] += quotas[i - 1];
}

/* With the quotas laid end to end, find the one that covers `position`, and lower it by 1. */
static size_t take_from_tree(uint64_t *tree, size_t count, uint64_t position)
{
	size_t passed = 0;

	for (size_t step = (size_t)1 << (63 - __builtin_clzll(count)); step; step /= 2) {
		if (passed + step > count)
			continue;

		uint64_t *sum = &tree[passed + step - 1];
		const bool is_past = position >= *sum; /* Too random for a branch to predict. */

		position -= is_past * *sum;
		passed += is_past * step;
		*sum -= !is_past;
	}
	return passed;
}

enum fl_code fl_deal_start(struct fl_deal *deal, const struct fl_deal_rule *rule,
			   const struct fl_class *classes, size_t class_count, struct fl_error *err)
{
	const size_t clients = rule->clients ? rule->clients : class_count;

	*deal = (struct fl_deal){
		.clients = clients,
		.portions = fl_alloc(clients, sizeof(*deal->portions)),
		.portions_left = fl_alloc(clients, sizeof(*deal->portions)),
		.classes_left = fl_alloc(class_count, sizeof(*deal->classes_left)),
		.random = fl_random_stream(rule->seed, 0),
	};
	FL_TRY(rule->clients ? draw_until_enough(deal, rule, classes, class_count, err) :
			       make_classes_clients(deal, rule, classes, err));
	memcpy(deal->portions_left, deal->portions, clients * sizeof(*deal->portions));
	for (size_t i = 0; deal->quotas && i < class_count; i++) {
		deal->classes_left[i] = classes[i].rows;
		build_tree(deal->quotas + i * clients, clients);
	}
	return FL_OK;
}

size_t fl_deal_next(struct fl_deal *deal, size_t class, bool *is_held_out)
{
	size_t client = class;

	if (deal->quotas)
		client =
			take_from_tree(deal->quotas + class * deal->clients, deal->clients,
				       fl_random_below(&deal->random, deal->classes_left[class]--));

	struct fl_portion *left = &deal->portions_left[client];

	*is_held_out = left->held_out &&
		       fl_random_below(&deal->random, left->kept + left->held_out) < left->held_out;
	--*(*is_held_out ? &left->held_out : &left->kept);
	return client;
}

void fl_deal_free(struct fl_deal *deal)
{
	free(deal->portions);
	free(deal->portions_left);
	free(deal->classes_left);
	free(deal->quotas);
}
