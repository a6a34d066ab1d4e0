/* An entry is a record kept in the tables: a client's keys, a round's figures, the settings or a
 * note. It is known by its offset; entry 0 is empty. Strings last until the state next changes. */
#pragma once
#include "record/record.h"
#include "state/tables.h"

/* Add entry 0 to new tables. */
void fl_entry_add_empty(struct fl_tables *tables);
/* Store these fields, over the entry `old` if they fit there, and return their entry. */
uint64_t fl_entry_store(struct fl_tables *tables, uint64_t old, const struct fl_field *fields,
			size_t count);
void fl_entry_load(struct fl_tables *tables, uint64_t entry, struct fl_record *record);
/* NULL without that key. */
const char *fl_entry_get(struct fl_tables *tables, uint64_t entry, const char *wanted);
/* NaN without that key. */
double fl_entry_real(struct fl_tables *tables, uint64_t entry, const char *key);
/* Set these fields in *entry, and keep its others. It may hold FL_KEYS_MAX in all. */
enum fl_code fl_entry_merge(struct fl_tables *tables, uint64_t *entry,
			    const struct fl_field *fields, size_t count,
			    struct fl_error *err) FL_MUST_USE;

/* A stored value as a number: NaN if it is NULL or no number. */
double fl_stored_real(const char *value);
/* The same for the value of `key`. */
double fl_record_real(const struct fl_record *record, const char *key);
