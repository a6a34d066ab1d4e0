/* The registry of clients. A client is known by its index in the order of registration. */
#pragma once
#include "state/entry.h"

#define FL_CLIENTS_MAX 100000000
#define FL_NO_CLIENT UINT32_MAX

enum fl_client_flags {
	FL_CLIENT_REMOVED = 1,
	FL_CLIENT_OFFLINE = 2,
	FL_CLIENT_TRACED = 4,
	FL_CLIENT_MODELLED = 8,
};

/* One past the last client, removed ones included. */
static inline uint32_t fl_client_end(const struct fl_tables *tables)
{
	return FL_ROW_COUNT(uint8_t, tables, FL_FLAGS);
}

static inline uint8_t fl_client_flags(struct fl_tables *tables, uint32_t client)
{
	return *FL_ROW(uint8_t, tables, FL_FLAGS, client);
}

/* The entry that holds the client's registered keys, with `id` first. */
static inline uint64_t fl_client_entry(struct fl_tables *tables, uint32_t client)
{
	return *FL_ROW(uint64_t, tables, FL_CLIENT_ENTRIES, client);
}

const char *fl_client_id(struct fl_tables *tables, uint32_t client);
/* The client that has or had this id, or FL_NO_CLIENT. */
uint32_t fl_client_find_any(struct fl_tables *tables, const char *id);
/* The same, but FL_NO_CLIENT for a removed one. */
uint32_t fl_client_find(struct fl_tables *tables, const char *id);

/* As fl_client_find_any, for an id from a round's lines in the log. That client must exist, so its
 * hash is enough to find it, and the entries, which are most of the index, stay unread. */
uint32_t fl_client_of_logged_id(struct fl_tables *tables, const char *id);
/* Hint that the id with this hash is about to be looked up. */
void fl_client_prefetch(const struct fl_tables *tables, uint64_t hash);

/* What a line did to a client. */
struct fl_client_change {
	uint32_t client;
	bool has_changed, has_new_timing;
};

/* For the replay: add or update the client whose id is the first field. */
enum fl_code fl_client_put(struct fl_tables *tables, const struct fl_field *fields, size_t count,
			   struct fl_client_change *change, struct fl_error *err) FL_MUST_USE;
/* Remove a key other than the id from change->client. */
enum fl_code fl_client_unset(struct fl_tables *tables, const char *key,
			     struct fl_client_change *change, struct fl_error *err) FL_MUST_USE;
void fl_client_remove(struct fl_tables *tables, uint32_t client);
