/* The files that a reduction takes, with their weights. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "record/reader.h"

struct fl_reduce_input {
	char *path;
	char *id; /* May be NULL. */
	double weight;
	bool has_weight, has_checksum;
	uint64_t checksum;
	uint64_t of; /* How many records its own said there are, or 0. */
};

/* Zeroed, it is empty. */
struct fl_reduce_inputs {
	struct fl_reduce_input *items;
	size_t count, capacity;
	bool unweighted; /* Set it first, and the records' weights are not read. */
	bool from_records;
};

void fl_reduce_inputs_add(struct fl_reduce_inputs *inputs, const char *path, double weight);

/* From a file of records, or "-": model; weight, else samples; id, xxh3 and of. A record whose
 * status is failed or late adds nothing. They are put in the order of their ids, and an empty
 * (FL_ELATER), short, repeating or partly weighted list is refused. */
enum fl_code fl_reduce_inputs_read(struct fl_reduce_inputs *inputs, const char *path,
				   enum fl_input_format format, const struct fl_observer *observer,
				   struct fl_error *err) FL_MUST_USE;
void fl_reduce_inputs_free(struct fl_reduce_inputs *inputs); /* Leaves it empty. */
