/* Updates as 64-bit whole numbers, which can be masked, summed and given exact noise.
 *
 * A file of words has one for each element of the encoded tensors, in the order of their names, and
 * then the tail. A word is weight x (model - base) x 2^24, rounded with ties to even; an integer
 * tensor's has no 2^24. On the grid of a privacy budget it is (model - base) x 2^30 / clip, rounded
 * toward zero, and only floats are encoded. */
#pragma once
#include "model/file.h"
#include "privacy/masks.h"
#include "reduce/reduction.h"

#define FL_WORD_SCALE 0x1p24
#define FL_GRID_SCALE 0x1p30
/* The largest weight. The sum of 256 such weights is still exact in a double. */
#define FL_WHOLE_WEIGHT_MAX ((uint64_t)1 << 44)
#define FL_WORDS_BLOCK ((size_t)1 << 15) /* Words that are read or written at a time. */

struct fl_words_tail {
	int64_t unclipped; /* On the grid: half of its scale, negated if the update was clipped. */
	uint64_t weight, count;
};

#define FL_TAIL_WORDS (sizeof(struct fl_words_tail) / sizeof(uint64_t))

/* The caller sets the fields up to `name`, and zeroes the rest. */
struct fl_words {
	const struct fl_recipe *recipe; /* Its clip, deltas, choice and dtype count. */
	bool is_on_grid;
	const char *base_path; /* NULL: zeros. */
	int fd; /* The file of words, which starts empty. With -1, a scratch file is made. */
	const char *name; /* Of that file, for messages. */

	struct fl_model *base;
	struct fl_layout layout;
	bool *encoded; /* For each tensor: whether it has words, and the index of the first. */
	uint64_t *firsts;
	uint64_t count; /* Without the tail. */
	struct fl_words_tail tail;
	bool owns_fd;
};

/* Whether the rule's result follows from a sum of words. */
static inline bool fl_words_serve(const struct fl_rule *rule)
{
	return rule == fl_rule_named("mean") || rule == fl_rule_named("sum");
}

/* Lay the words out for the base, or without one for `layout`. Close them, on failure too. */
enum fl_code fl_words_open(struct fl_words *words, const struct fl_layout *layout,
			   struct fl_error *err) FL_MUST_USE;
void fl_words_close(struct fl_words *words);

static inline uint64_t fl_words_size(const struct fl_words *words)
{
	return (words->count + FL_TAIL_WORDS) * sizeof(uint64_t);
}

/* Threads may call both at once. Words that were never written read as zeros. */
enum fl_code fl_words_read(const struct fl_words *words, uint64_t first, size_t count,
			   uint64_t *values, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_words_write(const struct fl_words *words, uint64_t first, size_t count,
			    const uint64_t *values, struct fl_error *err) FL_MUST_USE;

/* A file that ends with masked words. `see` gets their bytes in order, so that it can hash them. */
struct fl_masked_words {
	const struct fl_file *file;
	fl_block_taker *see;
	void *context;
};

/* Make the words the sum of these, with `masks` applied. FL_EDATA if masks are left in the sum. */
enum fl_code fl_words_sum(struct fl_words *words, const struct fl_masked_words *terms, size_t count,
			  const struct fl_masks *masks, struct fl_error *err) FL_MUST_USE;

/* encode.c. One update, on its way into the words. */
struct fl_encoding {
	struct fl_model *model;
	uint64_t weight;
	size_t terms; /* How many updates will be summed, which bounds the size of a word. */
	const struct fl_masks *masks; /* May be NULL. */
	double factor; /* By which clipping scales it. */
};

/* Open an update that must match the base. *model is NULL on failure. */
enum fl_code fl_words_open_update(const struct fl_words *words, const char *path,
				  struct fl_model **model, struct fl_error *err) FL_MUST_USE;
/* Set the update's factor. With a clip, this finds whatever is wrong with the update. */
enum fl_code fl_words_measure(const struct fl_words *words, struct fl_encoding *update,
			      struct fl_error *err) FL_MUST_USE;
/* Add a measured update. A value that is not finite, or too large to sum, is FL_EDATA. */
enum fl_code fl_words_add(struct fl_words *words, const struct fl_encoding *update,
			  struct fl_error *err) FL_MUST_USE;

/* decode.c. The result is `base_times` x base + sum / `divisor`. */
struct fl_decoding {
	double divisor;
	uint64_t base_times;
};

/* The mean or the sum, as the recipe's rule says. FL_EDATA for a mean of no weight. */
enum fl_code fl_words_decoding(const struct fl_words *words, const struct fl_recipe *recipe,
			       struct fl_decoding *decoding, struct fl_error *err) FL_MUST_USE;
/* Write the result as fl_reduce_files would, with the reduction's optimiser. Its inputs and base
 * are not read: all that has no words comes from the words' base. */
enum fl_code fl_words_decode(const struct fl_words *words, struct fl_decoding decoding,
			     const struct fl_reduction *reduction, uint64_t *checksum,
			     struct fl_error *err) FL_MUST_USE;
/* Write sum / `divisor` alone, with zeros for the tensors that have no words. `options` are those
 * of fl_model_create. */
enum fl_code fl_words_decode_bare(const struct fl_words *words, double divisor, const char *path,
				  const struct fl_model_output_options *options, uint64_t *checksum,
				  struct fl_error *err) FL_MUST_USE;
