#include "state/notes.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "base/text.h"

static struct fl_note_row *find_row(struct fl_tables *tables, const char *name)
{
	const uint64_t hash = fl_hash_text(name);

	for (uint32_t place = fl_note_count(tables); place-- > 0;) {
		struct fl_note_row *row = FL_ROW(struct fl_note_row, tables, FL_NOTES, place);

		if (row->name_hash == hash &&
		    fl_text_is(fl_entry_get(tables, row->entry, "name"), name))
			return row;
	}
	return NULL;
}

uint64_t fl_note_at(struct fl_tables *tables, uint32_t place)
{
	return FL_ROW(struct fl_note_row, tables, FL_NOTES, place)->entry;
}

uint64_t fl_note_find(struct fl_tables *tables, const char *name)
{
	const struct fl_note_row *row = find_row(tables, name);

	return row ? row->entry : 0;
}

uint64_t fl_note_about(struct fl_tables *tables, const char *kind, const char *subject)
{
	char *name = fl_format("%s %s", kind, subject);
	const uint64_t entry = fl_note_find(tables, name);

	free(name);
	return entry;
}

const char *fl_note_subject(const char *name, const char *kind)
{
	const size_t length = strlen(kind);

	return fl_text_starts(name, kind) && name[length] == ' ' ? name + length + 1 : NULL;
}

void fl_note_put(struct fl_tables *tables, const struct fl_field *fields, size_t count)
{
	struct fl_note_row *row = find_row(tables, fields[0].value);

	if (!row) {
		row = FL_NEW_ROW(struct fl_note_row, tables, FL_NOTES);
		row->name_hash = fl_hash_text(fields[0].value);
	}
	row->entry = fl_entry_store(tables, row->entry, fields, count);
}
