/* A state: its log, and the tables that the log adds up to.
 *
 * Work goes from fl_state_begin to fl_state_commit or fl_state_abort. A handle may be used for
 * many such transactions, by one thread at a time, and then replays only what others added. */
#pragma once
#include "state/index.h"
#include "state/log.h"
#include "state/replay.h"
#include "state/tables.h"

enum fl_state_flags {
	FL_STATE_NO_SYNC = 1,
	FL_STATE_NO_INDEX = 2, /* Replay the whole log, and so check all of it. */
	FL_STATE_LAST_USE = 4, /* The commit may destroy the tables, to save memory. */
};

enum fl_state_access {
	FL_STATE_READ, /* A snapshot, which keeps no writer waiting. */
	FL_STATE_WRITE, /* Holds the lock, so the caller must not wait or use pipes. */
	FL_STATE_CREATE, /* The same, where a missing file is an empty state. */
};

struct fl_state {
	struct fl_tables tables;
	struct fl_log log;
	struct fl_index index;
	struct fl_replay replay;
	unsigned flags;
	bool is_loaded, has_changes;
};

/* Touches no file yet. `path` must outlive the state. */
struct fl_state *fl_state_new(const char *path, unsigned flags);
/* Aborts an open transaction. Accepts NULL. */
void fl_state_free(struct fl_state *state);

enum fl_code fl_state_begin(struct fl_state *state, enum fl_state_access access,
			    struct fl_error *err) FL_MUST_USE;
/* Apply whole lines to the tables and add them to the batch. After a failure, abort. */
enum fl_code fl_state_add(struct fl_state *state, const char *lines, size_t size,
			  struct fl_error *err) FL_MUST_USE;
/* Make the batch durable and unlock, or fail and abort. Readers call it too: what they read from
 * the tables can be trusted only once it succeeds. The tables last until the next begin. */
enum fl_code fl_state_commit(struct fl_state *state, struct fl_error *err) FL_MUST_USE;
/* Forget the batch and unlock. Harmless outside a transaction. */
void fl_state_abort(struct fl_state *state);
/* Commit if `code` is FL_OK; otherwise abort and return it. */
enum fl_code fl_state_end(struct fl_state *state, enum fl_code code,
			  struct fl_error *err) FL_MUST_USE;

/* Take a snapshot and check all its pages at once, so that the caller can print as it reads. */
enum fl_code fl_state_read_whole(struct fl_state *state, struct fl_error *err) FL_MUST_USE;
/* Store a note (see notes.h), unless it is unchanged. `fields` is a line without its newline. */
enum fl_code fl_state_note(struct fl_state *state, const char *name, const char *fields,
			   struct fl_error *err) FL_MUST_USE;
