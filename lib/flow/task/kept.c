#include "flow/task/kept.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/folder_output.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"
#include "record/stored_format.h"

#define ID_LENGTH_MAX 200 /* A longer id is cut, and gets its checksum, to fit a file's name. */
#define EVALUATE "-evaluate"

static const struct fl_stored_format kept_format = { "flpipe-kept", 1 };

/* A client's states. A position orders tasks: twice the round, and one more for an evaluation. */
struct states {
	char *run_folder, *folder, *format;
	uint64_t own; /* The position of the task in hand. */
	/* The position of the last training whose result the run counted, or 0 if unknown. */
	uint64_t counted;
	uint64_t before, latest; /* The state to start from, and the newest of all; or 0. */
};

char *fl_kept_folder(const char *folder, const char *run, uint64_t token)
{
	return fl_format("%s/kept/%s-%016" PRIx64, folder, run, token);
}

char *fl_kept_client_folder(const char *folder, const struct fl_task *task)
{
	char *run = fl_kept_folder(folder, task->run, task->token);
	char *id = fl_path_expand("{id}", "{id}", task->site);
	char *path = strlen(id) <= ID_LENGTH_MAX ? fl_format("%s/%s", run, id) :
						   fl_format("%s/%.*s-%016" PRIx64, run,
							     ID_LENGTH_MAX, id, fl_hash_text(id));

	free(run);
	free(id);
	return path;
}

static struct states states_of(const char *folder, const struct fl_task *task)
{
	char *run = fl_kept_folder(folder, task->run, task->token);

	return (struct states){
		run,
		fl_kept_client_folder(folder, task),
		fl_format("%s/.format", run),
		2 * (uint64_t)task->name.round + (task->action == FL_EVALUATE),
		2 * (uint64_t)task->kept_round,
	};
}

static void free_states(struct states *states)
{
	free(states->run_folder);
	free(states->folder);
	free(states->format);
}

static char *path_of(const struct states *states, uint64_t position)
{
	return fl_format("%s/%" PRIu64 "%s", states->folder, position / 2,
			 position % 2 ? EVALUATE : "");
}

/* 0 for a name that is no state's. */
static uint64_t position_of(const char *name)
{
	char *end;
	const uint64_t round = strtoull(name, &end, 10);

	return !*end ? 2 * round : fl_text_is(end, EVALUATE) ? 2 * round + 1 : 0;
}

/* A state is renamed before it is removed, so that half of one is never loaded. */
static enum fl_code remove_state(const struct states *states, uint64_t position, unsigned flags,
				 struct fl_error *err)
{
	char *path = path_of(states, position), *old = fl_format("%s/.old", states->folder);
	enum fl_code code = fl_remove_tree(old, err);

	if (code == FL_OK && rename(path, old) != 0)
		code = errno == ENOENT ? FL_NO : fl_fail_errno(err, "%s", path);
	if (code == FL_OK && !(flags & FL_OUTPUT_NO_SYNC))
		code = fl_sync_parent(old, err);
	if (code == FL_OK)
		code = fl_remove_tree(old, err);
	free(path);
	free(old);
	return code == FL_NO ? FL_OK : code;
}

static enum fl_code find_newest(void *context, const char *name, const struct stat *status,
				struct fl_error *err)
{
	struct states *states = context;
	const uint64_t position = position_of(name);

	states->latest = FL_MAX(states->latest, position);
	if (position < states->own &&
	    (!states->counted || position <= states->counted || position % 2))
		states->before = FL_MAX(states->before, position);
	return FL_NO;
}

/* Names that start with a dot are what a killed save or removal left. */
static enum fl_code remove_unwanted(void *context, const char *name, const struct stat *status,
				    struct fl_error *err)
{
	const struct states *states = context;
	const uint64_t position = position_of(name);
	char *path = fl_format("%s/%s", states->folder, name);
	enum fl_code code = FL_OK;

	if (*name == '.')
		code = fl_remove_tree(path, err);
	else if (position && position <= states->own && position != states->before)
		code = remove_state(states, position, FL_OUTPUT_NO_SYNC, err);
	free(path);
	return code == FL_OK ? FL_NO : code;
}

static enum fl_code check_format(const char *path, struct fl_error *err)
{
	struct fl_buffer text = { 0 };
	struct fl_record line;
	enum fl_code code = fl_read_file(path, FL_LINE_MAX, &text, err);

	if (code == FL_OK && fl_parse_format(&line, &text, &kept_format, err) != FL_OK)
		code = fl_fail_at(err, "%s", path);
	fl_buffer_free(&text);
	return code == FL_ENOINPUT ? FL_OK : code;
}

/* After a backup was restored, here or at the coordinator, the states may not be the run's. */
static enum fl_code check_rounds(const struct states *states, const struct fl_task *task,
				 struct fl_error *err)
{
	if (task->action == FL_TRAIN && states->latest / 2 > task->name.round)
		fl_error_set(err, FL_EDATA,
			     "the kept state is from round %" PRIu64
			     ", which the run has not reached",
			     states->latest / 2);
	else if (states->before < states->counted)
		fl_error_set(err, FL_EDATA, "the kept state of round %u is missing",
			     task->kept_round);
	else
		return FL_OK;

	if (!task->kept_round)
		return fl_fail(err, FL_EDATA, "%s: %s; restore or remove it", states->folder,
			       err->message);
	return fl_fail(err, FL_EDATA,
		       "%s: %s; restore it, or to start afresh leave only an empty folder %u in it",
		       states->folder, err->message, task->kept_round);
}

static enum fl_code load(struct states *states, const struct fl_task *task, const char *to,
			 struct fl_error *err)
{
	if (access(states->folder, F_OK) != 0 && errno == ENOENT)
		return check_rounds(states, task, err);
	FL_TRY(check_format(states->format, err));
	FL_TRY(fl_folder_walk(states->folder, find_newest, states, err));
	FL_TRY(check_rounds(states, task, err));
	FL_TRY(fl_folder_walk(states->folder, remove_unwanted, states, err));

	char *path = path_of(states, states->before);
	const enum fl_code code = states->before ? fl_folder_copy(path, to, to, false, err) : FL_OK;

	free(path);
	return code;
}

enum fl_code fl_kept_load(const char *folder, const struct fl_task *task, const char *to,
			  struct fl_error *err)
{
	struct states states = states_of(folder, task);
	const enum fl_code code = load(&states, task, to, err);

	free_states(&states);
	return code;
}

/* Only the owner may read a run's states, since they can tell of a client's data. */
static enum fl_code make_run_folder(const struct states *states, unsigned flags,
				    struct fl_error *err)
{
	struct fl_buffer line = { 0 };

	if (access(states->format, F_OK) == 0)
		return FL_OK;
	FL_TRY(fl_make_folders(states->run_folder, !(flags & FL_OUTPUT_NO_SYNC), err));
	chmod(states->run_folder, 0700);
	fl_put_format(&line, &kept_format);
	fl_put_end(&line);

	const enum fl_code code = fl_write_file(states->format, line.data, line.size, flags, err);

	fl_buffer_free(&line);
	return code;
}

/* The folder is copied and not moved, because it may hold links to files that will change. */
enum fl_code fl_kept_save(const char *folder, const struct fl_task *task, const char *from,
			  unsigned flags, struct fl_error *err)
{
	struct states states = states_of(folder, task);
	struct fl_folder_output output = { 0 };
	char *path = path_of(&states, states.own);
	enum fl_code code = make_run_folder(&states, flags, err);

	if (code == FL_OK)
		code = fl_make_folders(states.folder, !(flags & FL_OUTPUT_NO_SYNC), err);
	if (code == FL_OK)
		code = fl_folder_output_open(&output, path, flags, err);
	if (code == FL_OK)
		code = fl_folder_copy(from, output.staging, path, false, err);
	if (code == FL_OK)
		code = fl_folder_output_commit(&output, err);
	fl_folder_output_close(&output);
	free(path);
	free_states(&states);
	return code;
}

enum fl_code fl_kept_discard(const char *folder, const struct fl_task *task, unsigned flags,
			     struct fl_error *err)
{
	struct states states = states_of(folder, task);
	const enum fl_code code = remove_state(&states, states.own, flags, err);

	free_states(&states);
	return code;
}
