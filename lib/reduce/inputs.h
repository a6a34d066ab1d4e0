/* The files that a reduction takes, with their weights. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "model/survey.h"
#include "record/reader.h"

struct fl_reduce_input {
	char *path;
	char *id; /* May be NULL. */
	double weight;
	bool has_weight, has_checksum;
	uint64_t checksum;
	/* Of a model with that checksum, or NULL. It is borrowed. */
	const struct fl_survey *survey;
	uint64_t of; /* Its record's of=, the number of records in the whole list; or 0. */
	/* For adjust.c, in a reduction with a base. */
	char *base; /* The older model that it was made from, or NULL. */
	uint32_t staleness; /* How many versions older that is. */
	double work; /* The share of its task's work that it results from, or 0 for all. */
};

/* Zeroed, it is empty. */
struct fl_reduce_inputs {
	struct fl_reduce_input *items;
	size_t count, capacity;
	bool unweighted; /* Set this before reading to ignore the records' weights. */
	bool may_be_empty; /* Set this before reading to accept a list without any input. */
	bool from_records;
	char *ignored_key; /* The first key that looked like a weight and was not one, or NULL. */
};

void fl_reduce_inputs_add(struct fl_reduce_inputs *inputs, const char *path, double weight);

/* Read inputs from a file of records, or "-". The keys are model; weight, else samples; id, xxh3
 * and of. Records whose status is failed or late are skipped, and the rest sorted by id. A list
 * that is empty (FL_ELATER), short, repeating or only partly weighted is refused. `input` gives the
 * format, the encoding and the observer. */
enum fl_code fl_reduce_inputs_read(struct fl_reduce_inputs *inputs, const char *path,
				   struct fl_input input, struct fl_error *err) FL_MUST_USE;
/* FL_EDATA if the input's record gives another checksum than its open model has. With a survey,
 * it is fl_model_verify that finds this, which saves a pass. */
enum fl_code fl_reduce_input_check(const struct fl_reduce_input *input, struct fl_model *model,
				   struct fl_error *err) FL_MUST_USE;
void fl_reduce_inputs_free(struct fl_reduce_inputs *inputs); /* Leaves it empty. */
