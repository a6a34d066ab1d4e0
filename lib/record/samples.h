/* The many names that people give to a client's count of samples, which is its model's weight. */
#pragma once
#include "record/record.h"

/* How surely a key names the count of samples: from 1 for `size`, which may well mean bytes, to 4
 * for `samples` itself. 0 for any other key. */
size_t fl_samples_rank(const char *key);
/* In a record with neither samples nor weight, copy a count such as num_samples to samples. Returns
 * a key that looks like the count and still does not give the weight, for a warning, or NULL. */
const char *fl_samples_settle(struct fl_record *record);

#define FL_NOT_THE_WEIGHT "%.40s looks like a count, but only samples or weight gives the weight"
