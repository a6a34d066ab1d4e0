/* The rules that combine inputs, and their parameters. Each rule is a row of table.c. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "model/dtype.h"

#define FL_DEFAULT_TRIM 0.2
#define FL_INPUTS_MAX 100000
#define FL_CANDIDATES_MAX 10000 /* For a rule that chooses: it keeps a distance for every pair. */

struct fl_distances;
struct fl_fault;
struct fl_tile;

/* A rule with its parameters. */
struct fl_method {
	const struct fl_rule *rule;
	double trim; /* trimmed: the share that is dropped at each end. */
	size_t hostile; /* krum, bulyan: how many inputs may be hostile. */
	size_t keep; /* krum: how many are averaged; 0 means 1. */
	bool wrap; /* A sum that overflows wraps, or for floats is infinite, and is no fault. */
};

enum fl_rule_traits {
	FL_RULE_WEIGHTED = 1,
	FL_RULE_TAKES_NAN = 2, /* NaN and infinities pass through. */
	FL_RULE_BITWISE = 4, /* For integers and BOOL only. */
	FL_RULE_TAKES_TRIM = 8,
	FL_RULE_TAKES_HOSTILE = 16,
	FL_RULE_TAKES_KEEP = 32,
	FL_RULE_TAKES_NOISE = 64, /* The effect of one clipped input has a known bound. */
	FL_RULE_LORA = 128, /* Adapters' factors are combined in pairs, in lora/. */
};

struct fl_rule {
	const char *name;
	bool (*reduce)(const struct fl_tile *tile, struct fl_fault *fault);
	unsigned traits;
	/* The fewest inputs that it needs, or NULL for one. */
	size_t (*least_inputs)(const struct fl_method *method);
	/* Choose inputs by their distances. NULL for a rule that works on each element alone. */
	void (*choose)(const struct fl_distances *distances);
};

/* Ends with a zeroed row. The first, mean, is the default. */
extern const struct fl_rule fl_rules[];

/* NULL if there is none. */
const struct fl_rule *fl_rule_named(const char *name);
/* FL_EDATA for an opaque type, and for a bitwise rule on floats. The message names no file. */
enum fl_code fl_rule_accepts(const struct fl_rule *rule, enum fl_dtype dtype,
			     struct fl_error *err) FL_MUST_USE;
/* FL_EUSAGE for a parameter out of its range. */
enum fl_code fl_method_check(const struct fl_method *method, struct fl_error *err) FL_MUST_USE;
size_t fl_method_least_inputs(const struct fl_method *method);
/* Warn if n inputs are too few for the method to do what its parameters ask. */
void fl_warn_of_weak_defence(const struct fl_method *method, size_t n,
			     const struct fl_observer *observer);
/* FL_EDATA if a weight is negative or not finite, or if the rule is weighted and all are zero. */
enum fl_code fl_weights_check(const struct fl_rule *rule, const double *weights, size_t count,
			      struct fl_error *err) FL_MUST_USE;
