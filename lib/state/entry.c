/* An entry is a head, then its values, each with a NUL. Entries with the same keys share a key list
 * in another column: the size of its text, then each key with a NUL, then an empty key. */
#include "state/entry.h"

#include <math.h>

#include "base/number.h"
#include "base/text.h"

struct __attribute__((packed, may_alias)) head {
	uint64_t keys; /* Their offset in FL_KEY_LISTS. */
	uint32_t room; /* The bytes reserved for the values. */
};

static const char *keys_at(struct fl_tables *tables, uint64_t offset)
{
	struct fl_array *column = &tables->columns[FL_KEY_LISTS];
	uint32_t size;

	memcpy(&size, fl_array_at(column, offset, sizeof(size)), sizeof(size));
	return fl_array_at(column, offset + sizeof(size), size ? size : 1);
}

static struct head *head_of(struct fl_tables *tables, uint64_t entry)
{
	struct fl_array *column = &tables->columns[FL_ENTRIES];
	const struct head *head = fl_array_at(column, entry, sizeof(*head));

	return fl_array_at(column, entry, sizeof(*head) + head->room);
}

void fl_entry_add_empty(struct fl_tables *tables)
{
	fl_array_extend(&tables->columns[FL_ENTRIES], sizeof(struct head));
	fl_array_extend(&tables->columns[FL_KEY_LISTS], sizeof(uint32_t) + 1);
}

static bool are_keys_of(const char *keys, const struct fl_field *fields, size_t count)
{
	for (size_t i = 0; i < count; i++, keys++)
		for (const char *key = fields[i].key; *key || *keys; key++, keys++)
			if (*key != *keys)
				return false;
	return !*keys;
}

/* The offset of a list of these fields' keys: one that was used lately, or else a new one. */
static uint64_t store_keys(struct fl_tables *tables, const struct fl_field *fields, size_t count)
{
	struct fl_array *column = &tables->columns[FL_KEY_LISTS];
	struct fl_buffer *text = &tables->scratch; /* A copy, as the keys may be in the column. */
	uint32_t hash = 0;

	for (size_t i = 0; i < count; i++)
		hash = (hash + (unsigned char)fields[i].key[0]) * 0x9e3779b1;

	uint64_t *recent = &fl_totals(tables)->key_lists[(hash >> 16) % FL_RECENT_KEY_LISTS];

	if (are_keys_of(keys_at(tables, *recent), fields, count))
		return *recent;
	fl_buffer_resize(text, 0);
	for (size_t i = 0; i < count; i++)
		fl_buffer_add(text, fields[i].key, strlen(fields[i].key) + 1);
	fl_buffer_add_byte(text, '\0');

	const uint32_t size = (uint32_t)text->size;

	*recent = column->size;
	memcpy(mempcpy(fl_array_extend(column, sizeof(size) + size), &size, sizeof(size)),
	       text->data, size);
	return *recent;
}

uint64_t fl_entry_store(struct fl_tables *tables, uint64_t old, const struct fl_field *fields,
			size_t count)
{
	struct fl_array *column = &tables->columns[FL_ENTRIES];
	/* The values are copied first, since they may point into the column. */
	struct fl_buffer *values = &tables->scratch;
	const uint64_t keys = store_keys(tables, fields, count);
	struct head *head = head_of(tables, old);

	if (!count)
		return 0;
	fl_buffer_resize(values, 0);
	for (size_t i = 0; i < count; i++)
		fl_buffer_add(values, fields[i].value, strlen(fields[i].value) + 1);
	if (values->size > head->room) {
		old = column->size;
		head = fl_array_extend(column, sizeof(*head) + values->size);
		head->room = (uint32_t)values->size;
	}
	head->keys = keys;
	memcpy(head + 1, values->data, values->size);
	return old;
}

void fl_entry_load(struct fl_tables *tables, uint64_t entry, struct fl_record *record)
{
	const struct head *head = head_of(tables, entry);
	const char *value = (const char *)(head + 1);

	record->count = 0;
	for (const char *key = keys_at(tables, head->keys); *key; key = fl_text_next(key)) {
		record->fields[record->count++] = (struct fl_field){ key, value };
		value = fl_text_next(value);
	}
}

const char *fl_entry_get(struct fl_tables *tables, uint64_t entry, const char *wanted)
{
	const struct head *head = head_of(tables, entry);
	const char *value = (const char *)(head + 1);

	for (const char *key = keys_at(tables, head->keys); *key; key = fl_text_next(key)) {
		if (*key == *wanted && strcmp(key, wanted) == 0)
			return value;
		value = fl_text_next(value);
	}
	return NULL;
}

double fl_stored_real(const char *value)
{
	double real;

	return value && fl_parse_real(value, &real) ? real : NAN;
}

double fl_record_real(const struct fl_record *record, const char *key)
{
	return fl_stored_real(fl_record_get(record, key));
}

double fl_entry_real(struct fl_tables *tables, uint64_t entry, const char *key)
{
	return fl_stored_real(fl_entry_get(tables, entry, key));
}

enum fl_code fl_entry_merge(struct fl_tables *tables, uint64_t *entry,
			    const struct fl_field *fields, size_t count, struct fl_error *err)
{
	struct fl_record merged;

	fl_entry_load(tables, *entry, &merged);
	for (size_t i = 0; i < count; i++)
		if (!fl_record_set(&merged, fields[i].key, fields[i].value) ||
		    merged.count > FL_KEYS_MAX)
			return fl_fail(err, FL_EDATA, "more than %d keys, with those that it has",
				       FL_KEYS_MAX);
	*entry = fl_entry_store(tables, *entry, merged.fields, merged.count);
	return FL_OK;
}
