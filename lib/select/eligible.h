/* Deciding which clients are eligible to be chosen. */
#pragma once
#include "record/where.h"
#include "select/describe.h"

/* The caller's conditions on clients. A zeroed filter passes them all. */
struct fl_filter {
	struct fl_condition *conditions;
	size_t condition_count;
	const char *const *ids; /* If there are any, only these clients. */
	size_t id_count;
	bool allows_unknown_keys; /* Accept a key that no client has: one may register later. */
};

/* Add a condition of --where, whose key may be an alias. */
enum fl_code fl_filter_add(struct fl_filter *filter, const char *text,
			   struct fl_error *err) FL_MUST_USE;
void fl_filter_free(struct fl_filter *filter);

/* FL_EUSAGE if there are clients and none has the key, which is then most likely a typo. */
enum fl_code fl_check_key(struct fl_tables *tables, const char *flag, const char *key,
			  struct fl_error *err) FL_MUST_USE;

/* The tests that a client passes, as bits. A census holds them for every client. */
enum fl_client_status {
	FL_ADMITTED = 1, /* Registered, and within the sample bounds. */
	FL_WANTED = 2, /* Registered, and passed by the filter. */
	FL_IDLE = 4, /* Online, and not leased. */
	FL_ELIGIBLE = FL_ADMITTED | FL_WANTED | FL_IDLE,
};

struct fl_census {
	uint8_t *statuses; /* Bits of enum fl_client_status, by client. The caller frees them. */
	uint32_t end, eligible;
};

enum fl_code fl_census_take(struct fl_census *census, const struct fl_view *view,
			    const struct fl_filter *filter, struct fl_error *err) FL_MUST_USE;
/* How many clients have all the bits of `status`. */
uint32_t fl_census_count(const struct fl_census *census, unsigned status);
/* List those clients, in the order of their ids. The caller frees the list. */
uint32_t *fl_census_list(const struct fl_census *census, struct fl_tables *tables, unsigned status,
			 uint32_t *count);
