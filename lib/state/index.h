/* The index, FILE.idx: a copy of the tables as they were at a mark of the log. It is only a cache,
 * so if it cannot be read or written, commands go on without it. */
#pragma once
#include "state/log.h"
#include "state/tables.h"

struct fl_index {
	void *map; /* NULL if the tables came from the log alone. */
	size_t map_size;
	int fd; /* Open while there is a map. */
	const struct fl_log *log;
	struct fl_tables *tables;
	struct fl_mark mark; /* Where in the log the mapped tables stand. */
	uint64_t saved; /* The log offset that the file is known to cover. 0 if it is unusable. */
};

/* Open the index of the log at `path` as an output, which keeps other writers out until closed. */
struct fl_output;
enum fl_code fl_index_guard(const char *path, struct fl_output *guard,
			    struct fl_error *err) FL_MUST_USE;

/* Map the log's index into zeroed `tables`, or return false if none fits the log. The three structs
 * must not move until fl_index_close, which comes after the tables are freed. */
bool fl_index_map(struct fl_index *index, const struct fl_log *log, struct fl_tables *tables);
/* If the index is far behind the log, rewrite it from the tables, which must be up to date. With
 * `is_last_use` their memory is released as it is written, and they can then only be freed. */
void fl_index_refresh(struct fl_index *index, const struct fl_log *log, struct fl_tables *tables,
		      bool is_last_use);
void fl_index_close(struct fl_index *index);
