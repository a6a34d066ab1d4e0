#include "state/state.h"

#include <stdlib.h>

#include "base/memory.h"
#include "state/history.h"
#include "state/notes.h"

/* A log this short is checked whole even with an index: that costs less than starting a process. */
#define ALWAYS_CHECKED ((uint64_t)256 << 10)

struct fl_state *fl_state_new(const char *path, unsigned flags)
{
	struct fl_state *state = fl_alloc(1, sizeof(*state));

	state->log = (struct fl_log){ .path = path, .fd = -1 };
	state->replay.tables = &state->tables;
	state->flags = flags;
	return state;
}

static void unload(struct fl_state *state)
{
	fl_tables_free(&state->tables);
	fl_index_close(&state->index);
	state->is_loaded = false;
}

void fl_state_free(struct fl_state *state)
{
	if (!state)
		return;
	fl_log_close(&state->log);
	unload(state);
	fl_buffer_free(&state->replay.copy);
	free(state);
}

/* Replay to the log's end, starting from the loaded tables, else the index, else nothing. */
static enum fl_code catch_up(struct fl_state *state, struct fl_error *err)
{
	struct fl_log *log = &state->log;
	const bool is_fresh = !state->is_loaded || !fl_log_has_mark(log, log->end);
	struct fl_mark end;

	if (is_fresh) {
		unload(state);
		if (state->flags & FL_STATE_NO_INDEX ||
		    !fl_index_map(&state->index, log, &state->tables))
			fl_replay_empty_log(&state->tables);
		log->end = state->index.mark;
	}
	state->is_loaded = false;
	FL_TRY(fl_log_find_end(
		log,
		is_fresh && log->end.offset <= ALWAYS_CHECKED ? (struct fl_mark){ 0 } : log->end,
		&end, err));
	FL_TRY(fl_log_scan(log, log->end, end.offset, fl_replay_line, &state->replay, err));
	log->end = end;
	state->is_loaded = true;
	return FL_OK;
}

/* Read without a lock first. A writer that trims a torn tail meanwhile can make a sound log look
 * damaged, so after a failure read again under the lock. */
static enum fl_code take_snapshot(struct fl_state *state, struct fl_error *err)
{
	FL_TRY(fl_log_open(&state->log, FL_LOG_PEEK, err));
	if (catch_up(state, err) == FL_OK)
		return FL_OK;
	FL_TRY(fl_log_open(&state->log, FL_LOG_READ, err));

	const enum fl_code code = catch_up(state, err);

	fl_log_release(&state->log);
	return code;
}

enum fl_code fl_state_begin(struct fl_state *state, enum fl_state_access access,
			    struct fl_error *err)
{
	if (access == FL_STATE_READ)
		return take_snapshot(state, err);

	enum fl_code code = fl_log_open(
		&state->log, access == FL_STATE_CREATE ? FL_LOG_CREATE : FL_LOG_WRITE, err);

	if (code == FL_OK)
		code = catch_up(state, err);
	if (code == FL_OK)
		code = fl_log_trim(&state->log, err);
	if (code != FL_OK)
		fl_state_abort(state);
	return code;
}

enum fl_code fl_state_add(struct fl_state *state, const char *lines, size_t size,
			  struct fl_error *err)
{
	struct fl_log *log = &state->log;

	for (const char *end = lines + size; lines < end;) {
		/* Add the header first, so the line's offset is right. */
		if (fl_log_size(log) == 0)
			FL_TRY(fl_log_append(log, "", 0, err));

		const size_t length = (size_t)((char *)rawmemchr(lines, '\n') + 1 - lines);
		const struct fl_log_line line = { lines, length, log->end, fl_log_size(log) };

		if (length > FL_LOG_LINE_MAX) /* No scan would read it back. */
			return fl_fail(err, FL_EDATA, "%s: a line would be longer than 8 MiB",
				       log->path);
		state->has_changes = true;
		FL_TRY(fl_replay_line(&state->replay, &line, err));
		if (state->replay.has_changed)
			FL_TRY(fl_log_append(log, lines, length, err));
		lines += length;
	}
	return FL_OK;
}

void fl_state_abort(struct fl_state *state)
{
	fl_log_release(&state->log);
	if (state->has_changes || state->tables.failure.code)
		state->is_loaded = false;
	state->has_changes = false;
}

enum fl_code fl_state_end(struct fl_state *state, enum fl_code code, struct fl_error *err)
{
	if (state->tables.failure.code) /* This is the likely cause of any other failure. */
		code = fl_tables_check(&state->tables, &state->log, err);
	if (code == FL_OK && state->log.is_locked)
		code = fl_log_commit(&state->log, !(state->flags & FL_STATE_NO_SYNC), err);
	if (code != FL_OK) {
		fl_state_abort(state);
		return code;
	}
	state->has_changes = false;
	fl_log_release(&state->log);
	if (!(state->flags & FL_STATE_NO_INDEX))
		fl_index_refresh(&state->index, &state->log, &state->tables,
				 state->flags & FL_STATE_LAST_USE);
	if (state->flags & FL_STATE_LAST_USE)
		unload(state);
	return FL_OK;
}

enum fl_code fl_state_commit(struct fl_state *state, struct fl_error *err)
{
	return fl_state_end(state, FL_OK, err);
}

enum fl_code fl_state_read_whole(struct fl_state *state, struct fl_error *err)
{
	FL_TRY(fl_state_begin(state, FL_STATE_READ, err));
	for (size_t i = 0; i < FL_COLUMN_COUNT; i++) {
		struct fl_array *column = &state->tables.columns[i];

		if (column->is_checked)
			fl_array_check(column, 0, column->size);
	}
	fl_history_catch_up(&state->tables);
	return fl_state_commit(state, err);
}

enum fl_code fl_state_note(struct fl_state *state, const char *name, const char *fields,
			   struct fl_error *err)
{
	struct fl_buffer line = { 0 }, kept = { 0 };
	struct fl_record record;
	enum fl_code code = FL_OK;

	fl_put(&line, "@", "note");
	fl_put(&line, "name", name);
	fl_buffer_printf(&line, "%s%s\n", *fields ? " " : "", fields);
	fl_entry_load(&state->tables, fl_note_find(&state->tables, name), &record);
	fl_put(&kept, "@", "note");
	fl_put_record(&kept, &record);
	fl_put_end(&kept);
	if (strcmp(line.data, kept.data) != 0)
		code = fl_state_add(state, line.data, line.size, err);
	fl_buffer_free(&line);
	fl_buffer_free(&kept);
	return code;
}
