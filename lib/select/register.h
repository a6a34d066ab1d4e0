/* Changing the registry. Rows are checked and gathered first, so that no lock is held while they
 * are read, and one bad row rejects them all. */
#pragma once
#include "record/reader.h"
#include "state/state.h"

/* The keys of a client that have a meaning, for struct fl_input. */
extern const struct fl_key fl_client_keys[];

/* Check a client, and append its log line to `rows`. The record's keys must not be aliases. The
 * message has no place. */
enum fl_code fl_gather_client(struct fl_buffer *rows, const struct fl_record *record,
			      struct fl_error *err) FL_MUST_USE;

/* A visitor that appends each record's id, with its NUL, to the buffer `ids`. */
enum fl_code fl_gather_id(void *ids, struct fl_record *record, struct fl_error *err) FL_MUST_USE;
/* Append ids, each with its NUL: the operands themselves, or with none or "-", those on stdin. */
enum fl_code fl_gather_ids(struct fl_buffer *ids, const struct fl_input *input,
			   struct fl_error *err) FL_MUST_USE;

/* What fl_register checks in the rows of one file, which may come in several calls. */
struct fl_row_checks {
	bool only_new; /* A known id is FL_NO. */
	const char *file;
	const struct fl_observer *observer; /* Warned of the first repeated id, then set to NULL. */
	struct fl_buffer seen; /* A bit for each client that had a row. The caller frees it. */
};

/* These need a state that is open for writing. `checks` may be NULL. */
enum fl_code fl_register(struct fl_state *state, const struct fl_buffer *rows,
			 struct fl_row_checks *checks, struct fl_error *err) FL_MUST_USE;
/* These do nothing for an unknown id. */
enum fl_code fl_remove(struct fl_state *state, const char *id, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_release(struct fl_state *state, const char *id, struct fl_error *err) FL_MUST_USE;
/* `key` must not be an alias, or "id". */
enum fl_code fl_unset(struct fl_state *state, const char *id, const char *key,
		      struct fl_error *err) FL_MUST_USE;
