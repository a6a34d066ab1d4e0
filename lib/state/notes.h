/* Named records that the state keeps for others, such as a run's progress. A newer note
 * replaces the one of its name. */
#pragma once
#include "state/entry.h"

struct fl_note_row {
	uint64_t name_hash, entry;
};

static inline uint32_t fl_note_count(const struct fl_tables *tables)
{
	return FL_ROW_COUNT(struct fl_note_row, tables, FL_NOTES);
}

/* Both give an entry, whose first field is `name`. Finding is linear, and gives 0 for none. */
uint64_t fl_note_at(struct fl_tables *tables, uint32_t place);
uint64_t fl_note_find(struct fl_tables *tables, const char *name);

/* For the replay: keep the note whose name is the first field. */
void fl_note_put(struct fl_tables *tables, const struct fl_field *fields, size_t count);
