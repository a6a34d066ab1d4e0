/* What fl-keys can do. */
#pragma once
#include "keys/authority.h"
#include "record/writer.h"

#define HOSTS_MAX 100
#define VERB_NAMES "init, issue, request, sign, accept, revoke, list, export"

/* The sets of options that a verb may take. */
enum {
	GRANTS = 1,
	WRITES_KIT = 2,
	RENEWS = 4,
	LISTS = 8,
	RETIRES = 16,
	PUBLISHES = 32
};

struct fl_keys_command {
	const struct fl_keys_verb *verb;
	const char *operands[2], *kit, *hosts[HOSTS_MAX];
	unsigned operand_count, given;
	struct fl_grant grant;
	struct fl_listing listing;
	struct fl_buffer printed;
};

struct fl_keys_verb {
	const char *name, *usage;
	unsigned operand_count, takes;
	enum fl_code (*run)(struct fl_keys_command *args, struct fl_error *err);
};

/* NULL if there is none. */
const struct fl_keys_verb *fl_keys_verb(const char *name);
