#include "state/rehearsal.h"

#include "state/clients.h"

bool fl_state_begin_rehearsal(struct fl_state *state)
{
	struct fl_error error;
	const enum fl_code code = fl_state_begin(state, FL_STATE_READ, &error);

	if (code == FL_ENOINPUT) {
		fl_tables_free(&state->tables);
		fl_tables_init(&state->tables);
		state->log.end = (struct fl_mark){ 0 };
	}
	state->is_loaded = false; /* The tables are about to run ahead of the log. */
	return code == FL_OK || code == FL_ENOINPUT;
}

/* Each new id misses the cache in the hash table, unless it is asked for a line early. */
static void look_ahead(struct fl_tables *tables, const char *line)
{
	const char *id = line + strlen("@=client id=");

	fl_client_expect(tables, id, strcspn(id, " \n"));
}

bool fl_state_rehearse(struct fl_state *state, const char *lines, size_t size)
{
	struct fl_error ignored;

	for (const char *end = lines + size, *next; lines < end; lines = next) {
		next = (const char *)rawmemchr(lines, '\n') + 1;
		if (next < end)
			look_ahead(&state->tables, next);
		if (fl_replay_line(&state->replay,
				   &(struct fl_line){ lines, (size_t)(next - lines) },
				   &ignored) != FL_OK ||
		    !state->replay.has_changed)
			return false;
	}
	return true;
}

bool fl_state_keep_rehearsal(struct fl_state *state)
{
	struct fl_log *log = &state->log;
	struct fl_error ignored;
	struct fl_mark end;

	state->is_loaded = state->has_changes =
		fl_log_open(log, FL_LOG_CREATE, &ignored) == FL_OK &&
		(log->end.offset == 0 || fl_log_has_mark(log, log->end)) &&
		fl_log_find_end(log, log->end, &end, &ignored) == FL_OK &&
		end.offset == log->end.offset && fl_log_trim(log, &ignored) == FL_OK;
	if (!state->is_loaded)
		fl_log_release(log);
	return state->is_loaded;
}
