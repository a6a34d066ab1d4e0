/* The result of replaying the log, as columns. Their bytes depend only on the log's lines, however
 * the replay was split among processes, so a damaged page can be repaired in place. */
#pragma once
#include <pthread.h>

#include "base/buffer.h"
#include "base/error.h"
#include "state/array.h"
#include "state/log.h"

enum fl_column_name {
	FL_TOTALS, /* One struct fl_totals. */
	FL_ENTRIES, /* Records, found by their offset. */
	FL_KEY_LISTS, /* The keys of those records. */

	/* By client, in the order of registration. A removed client keeps its place. */
	FL_FLAGS, /* uint8_t */
	FL_ID_HASHES, /* uint64_t */
	FL_CLIENT_ENTRIES, /* uint64_t */
	FL_SAMPLES, /* double, as are the next two. NaN if unknown. */
	FL_TIMES, /* The duration, or with FL_CLIENT_MODELLED the compute time. */
	FL_BANDWIDTHS,
	FL_TRACE_ROWS, /* uint32_t, in FL_TRACES */
	FL_HISTORY_ROWS, /* uint32_t, in FL_HISTORIES */

	FL_SLOTS, /* uint32_t: the hash table of ids. */
	FL_TRACES, /* double */
	FL_HISTORIES, /* struct fl_history. Row 0 is shared by all clients that have none. */
	FL_ROUNDS, /* struct fl_round_row, in the order of opening. */
	FL_NOTES, /* struct fl_note_row */
	FL_COLUMN_COUNT,
};

#define FL_RECENT_KEY_LISTS 256

struct fl_totals {
	uint64_t clients; /* Not counting the removed. */
	uint64_t shared_hashes; /* Clients whose id has the hash of an earlier one's. */
	uint64_t last_round; /* The highest number. */
	uint64_t settings; /* The entry of the stored settings. */
	double last_lease_end; /* No lease outlasts it. */
	uint64_t key_lists[FL_RECENT_KEY_LISTS]; /* Recent key lists, by a hash of the keys. */
};

struct fl_tables {
	struct fl_array columns[FL_COLUMN_COUNT];
	struct fl_buffer deferred; /* Lines not yet in the histories, each after its offset. */
	struct fl_buffer scratch;
	pthread_mutex_t checking; /* Held to check ahead and to repair. Zeroed, it is unlocked. */
	struct fl_error failure; /* The first error met by a function that cannot return one. */
	uint64_t failure_offset; /* The log line to blame, or 0 if the message has its place. */
};

/* Accepts zeroed tables, and leaves them so. */
void fl_tables_free(struct fl_tables *tables);

/* Check a column up to its first bad page. One other thread may meanwhile use other columns. */
void fl_tables_check_ahead(struct fl_tables *tables, enum fl_column_name name);
/* FL_OK, or tables->failure with its place in the log. */
enum fl_code fl_tables_check(const struct fl_tables *tables, const struct fl_log *log,
			     struct fl_error *err);

/* Rows of a column, valid until the state next changes. */
#define FL_ROWS(type, tables, name, first, count)                                      \
	((type *)fl_array_at(&(tables)->columns[name], (size_t)(first) * sizeof(type), \
			     (size_t)(count) * sizeof(type)))
#define FL_ROW(type, tables, name, row) FL_ROWS(type, tables, name, row, 1)
#define FL_ROW_COUNT(type, tables, name) ((uint32_t)((tables)->columns[name].size / sizeof(type)))
#define FL_NEW_ROW(type, tables, name) \
	((type *)fl_array_extend(&(tables)->columns[name], sizeof(type)))

static inline struct fl_totals *fl_totals(struct fl_tables *tables)
{
	return FL_ROW(struct fl_totals, tables, FL_TOTALS, 0);
}
