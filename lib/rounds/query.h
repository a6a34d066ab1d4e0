/* What the user asked to see of a state. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* The keys that an option named. */
struct fl_named_keys {
	size_t count;
	struct fl_named_key {
		char *name;
		bool is_found; /* Some round has had it. */
	} * items;
};

struct fl_status_query {
	const char *run; /* Only this run, or NULL. */
	bool shows_state; /* Each record starts with the state's path. */
	struct fl_named_keys fields, sums;
};

/* Add a key, unless it is there. */
void fl_named_keys_add(struct fl_named_keys *keys, const char *name);
/* Whether the key was named. If so, it is marked as found. */
bool fl_named_keys_mark(const struct fl_named_keys *keys, const char *name);
/* FL_EUSAGE for the first key that was never found. */
enum fl_code fl_named_keys_check(const struct fl_named_keys *keys, const char *flag,
				 struct fl_error *err) FL_MUST_USE;
void fl_named_keys_free(struct fl_named_keys *keys); /* Leaves them empty and usable. */
