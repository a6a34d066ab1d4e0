/* Notes are named records that the state keeps for other code, such as a run's progress. A new note
 * replaces the old one of the same name. */
#pragma once
#include "state/entry.h"

struct fl_note_row {
	uint64_t name_hash, entry;
};

static inline uint32_t fl_note_count(const struct fl_tables *tables)
{
	return FL_ROW_COUNT(struct fl_note_row, tables, FL_NOTES);
}

/* Both return an entry whose first field is `name`. The search is linear, and gives 0 for none. */
uint64_t fl_note_at(struct fl_tables *tables, uint32_t place);
uint64_t fl_note_find(struct fl_tables *tables, const char *name);
/* Find the note named "KIND SUBJECT", as in "progress demo". */
uint64_t fl_note_about(struct fl_tables *tables, const char *kind, const char *subject);
/* The subject in such a name, or NULL if the name is not of that kind. */
const char *fl_note_subject(const char *name, const char *kind);

/* For the replay: keep the note whose name is the first field. */
void fl_note_put(struct fl_tables *tables, const struct fl_field *fields, size_t count);
