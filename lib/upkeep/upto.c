/* A run records a round's model some batches after the round closes. That note is added to the
 * lines up to the close, with the round's signed entry if it has one, so that the run goes on from
 * that model. */
#include <stdlib.h>
#include <unistd.h>

#include "audit/history.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "flow/coordinator/run_record.h"
#include "state/entry.h"
#include "state/notes.h"
#include "state/rewrite.h"
#include "state/rounds.h"
#include "upkeep/run_folder.h"
#include "upkeep/upkeep.h"

struct search {
	uint32_t round;
	char *note; /* The name of the `progress` note of the round's run, or NULL. */
	double done; /* The round's number in that run. */
	uint64_t end; /* The end of the last line that closes the round. */
	bool is_compacted; /* Compacting wrote lines after that one. */
	uint64_t batch; /* The offset of the batch that `lines` are from. */
	bool has_progress; /* Those lines end with the note that was looked for. */
	struct fl_buffer lines, copy;
};

static enum fl_code search_line(void *context, const struct fl_log_line *line, struct fl_error *err)
{
	struct search *search = context;
	struct fl_record record;

	if (fl_text_starts(line->text, "@=close ") && fl_round_of_line(line) == search->round) {
		search->end = line->offset + line->size;
		search->is_compacted = false;
	}
	search->is_compacted |= fl_text_starts(line->text, "@=history ") ||
				fl_text_starts(line->text, "@=summary ");
	if (!search->note || search->has_progress || !fl_text_starts(line->text, "@=note "))
		return FL_OK;
	FL_TRY(fl_line_parse(line, &search->copy, &record, err));
	if (search->batch != line->batch.offset)
		fl_buffer_resize(&search->lines, 0);
	search->batch = line->batch.offset;
	search->has_progress = fl_text_is(fl_record_get(&record, "name"), search->note) &&
			       fl_record_real(&record, "done") == search->done;
	if (search->has_progress || fl_is_history_note(fl_record_get(&record, "name")))
		fl_buffer_add(&search->lines, line->text, line->size);
	return FL_OK;
}

static void find_run(struct search *search, struct fl_tables *tables, const char *key)
{
	const char *slash = key ? strrchr(key, '/') : NULL;
	char *run = slash ? fl_strndup(key, (size_t)(slash - key)) : NULL;

	if (run && fl_note_about(tables, "run", run)) {
		search->note = fl_format("progress %s", run);
		search->done = fl_round_number(slash + 1);
	}
	free(run);
}

/* A run keeps only its latest model and those of --save-every. */
static void warn_if_unsaved(struct fl_state *state, const struct search *search,
			    const struct fl_observer *observer)
{
	const char *run = search->note + strlen("progress ");
	char *folder = fl_run_folder_of(state, run);
	struct fl_run_record now;

	fl_run_record_load(&now, &state->tables, run);
	if (folder && search->done < now.done) {
		char *near = fl_beside_state(state, folder);
		char *saved = fl_format(FL_SAVED_ROUND "%s", near, (uint32_t)search->done,
					fl_label_extension(&now.model.label));

		if (access(saved, F_OK) != 0)
			fl_warn(observer,
				"%s: run %s needs this model to go on from there, and it is not saved; keep the old state",
				saved, run);
		free(near);
		free(saved);
	}
	free(folder);
}

enum fl_code fl_state_upto(struct fl_state *state, uint32_t round, const char *path,
			   const struct fl_observer *observer, struct fl_error *err)
{
	const char *name = state->log.path;
	struct search search = { round };

	FL_TRY(fl_state_read_whole(state, err));

	const struct fl_round_row *row = fl_round_find(&state->tables, round);

	if (fl_path_refers_to(path, state->log.fd))
		return fl_fail(err, FL_EUSAGE,
			       "%s: this is the state itself; write another file, and rename it",
			       path);
	if (!row || !row->is_closed)
		return fl_fail(err, FL_EDATA, "%s: round %u %s", name, round,
			       row ? "has not closed" : "is not in it");
	find_run(&search, &state->tables, fl_entry_get(&state->tables, row->entry, "key"));

	enum fl_code code = fl_log_scan(&state->log, row->from, state->log.end.offset, search_line,
					&search, err);

	if (code == FL_OK && search.is_compacted)
		code = fl_fail(err, FL_EDATA,
			       "%s: what it was at round %u has been compacted; use a backup", name,
			       round);
	/* A batch that also closes the round is copied anyway. */
	if (!search.has_progress || search.batch < search.end)
		fl_buffer_resize(&search.lines, 0);
	if (code == FL_OK)
		code = fl_state_copy(state, search.end, &search.lines, path, err);
	if (code == FL_OK && search.note)
		warn_if_unsaved(state, &search, observer);
	fl_buffer_free(&search.lines);
	fl_buffer_free(&search.copy);
	free(search.note);
	return code;
}
