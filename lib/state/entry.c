/* An entry is the size of its room, then KEY NUL VALUE NUL for each field, then an empty key. */
#include "state/entry.h"

#include <math.h>

#include "base/number.h"

static char *room_of(struct fl_tables *tables, uint64_t entry, uint32_t *size)
{
	struct fl_array *column = &tables->columns[FL_ENTRIES];

	memcpy(size, fl_array_at(column, entry, sizeof(*size)), sizeof(*size));
	return fl_array_at(column, entry + sizeof(*size), *size ? *size : 1);
}

static const char *after(const char *text)
{
	return text + strlen(text) + 1;
}

uint64_t fl_entry_store(struct fl_tables *tables, uint64_t old, const struct fl_field *fields,
			size_t count)
{
	struct fl_array *column = &tables->columns[FL_ENTRIES];
	struct fl_buffer *text = &tables->scratch; /* The fields may point into the column. */
	uint32_t size;
	char *room = room_of(tables, old, &size);

	fl_buffer_resize(text, 0);
	for (size_t i = 0; i < count; i++) {
		fl_buffer_add(text, fields[i].key, strlen(fields[i].key) + 1);
		fl_buffer_add(text, fields[i].value, strlen(fields[i].value) + 1);
	}
	fl_buffer_add_byte(text, '\0');
	if (text->size > size) {
		old = column->size;
		size = (uint32_t)text->size;
		room = mempcpy(fl_array_extend(column, sizeof(size) + size), &size, sizeof(size));
	}
	memcpy(room, text->data, text->size);
	return old;
}

void fl_entry_load(struct fl_tables *tables, uint64_t entry, struct fl_record *record)
{
	uint32_t size;

	record->count = 0;
	for (const char *key = room_of(tables, entry, &size); *key;) {
		const char *value = after(key);

		record->fields[record->count++] = (struct fl_field){ key, value };
		key = after(value);
	}
}

const char *fl_entry_get(struct fl_tables *tables, uint64_t entry, const char *wanted)
{
	uint32_t size;

	for (const char *key = room_of(tables, entry, &size); *key; key = after(after(key)))
		if (*key == *wanted && strcmp(key, wanted) == 0)
			return after(key);
	return NULL;
}

double fl_stored_real(const char *value)
{
	double real;

	return value && fl_parse_real(value, &real) ? real : NAN;
}

double fl_entry_real(struct fl_tables *tables, uint64_t entry, const char *key)
{
	return fl_stored_real(fl_entry_get(tables, entry, key));
}

enum fl_code fl_entry_merge(struct fl_tables *tables, uint64_t *entry,
			    const struct fl_field *fields, size_t count, size_t max_keys,
			    struct fl_error *err)
{
	struct fl_record merged;

	fl_entry_load(tables, *entry, &merged);
	for (size_t i = 0; i < count; i++)
		if (!fl_record_set(&merged, fields[i].key, fields[i].value) ||
		    merged.count > max_keys)
			return fl_fail(err, FL_EDATA, "more than %zu keys, with those that it has",
				       max_keys);
	*entry = fl_entry_store(tables, *entry, merged.fields, merged.count);
	return FL_OK;
}
