/* The conditions of --where: 'KEY OP VALUE'. */
#pragma once
#include <regex.h>
#include <stdbool.h>

#include "record/input.h"

enum fl_comparison {
	FL_EQUAL,
	FL_UNEQUAL,
	FL_LESS,
	FL_AT_MOST,
	FL_GREATER,
	FL_AT_LEAST,
	FL_MATCHES,
};

struct fl_condition {
	char *key, *value;
	enum fl_comparison comparison;
	bool is_number; /* Compare with `number`. Always false for = and != on `id`. */
	double number;
	regex_t *pattern;
};

/* The key may be an alias of one of `keys`. A mistake is FL_EUSAGE, and leaves nothing to free. */
enum fl_code fl_condition_parse(struct fl_condition *condition, const char *text,
				const struct fl_key *keys, struct fl_error *err) FL_MUST_USE;
/* `value` is NULL for an absent key, which passes only != and the empty `KEY=`. */
bool fl_condition_test(const struct fl_condition *condition, const char *value);
void fl_condition_free(struct fl_condition *condition); /* Accepts a zeroed one. */
