/* FILE.idx: the tables as they were at a mark of the log. It is only a cache, so nothing here
 * can fail: an index that cannot be used or written is done without. */
#pragma once
#include "state/log.h"
#include "state/tables.h"

struct fl_index {
	void *map; /* NULL if the tables came from the log alone. */
	size_t map_size;
	int fd; /* Open while there is a map. */
	const struct fl_log *log;
	struct fl_tables *tables;
	struct fl_mark mark; /* Of the map. */
	uint64_t saved; /* How far the file is known to reach into the log. 0: it is no use. */
};

/* Point zeroed `tables` into the log's index, if it has a fitting one. None of the three may
 * move until fl_index_close, which comes after the tables are freed. */
bool fl_index_map(struct fl_index *index, const struct fl_log *log, struct fl_tables *tables);
/* Replace the file by the tables, which stand at the log's end, if it has fallen far behind.
 * With `is_last_use` the file's cache gets their memory as they go, and they can only be freed. */
void fl_index_refresh(struct fl_index *index, const struct fl_log *log, struct fl_tables *tables,
		      bool is_last_use);
void fl_index_close(struct fl_index *index);
