/* A backup holds no lock on the state. It makes the runs wait at the end of their rounds instead,
 * so that the files which its copy of the state names stay until they are copied too. */
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/folder_output.h"
#include "base/memory.h"
#include "base/owner.h"
#include "flow/coordinator/checkpoint.h"
#include "flow/coordinator/lock.h"
#include "flow/coordinator/privacy/transcript_file.h"
#include "flow/task/kept.h"
#include "state/notes.h"
#include "state/rewrite.h"
#include "upkeep/run_folder.h"
#include "upkeep/upkeep.h"

struct backup {
	struct fl_state *state;
	struct fl_folder_output output;
	struct fl_buffer *moved;
	const struct fl_observer *observer;
};

/* A folder, and its copy. */
struct pair {
	char *from, *to;
	unsigned flags; /* enum fl_output_flags, for the models that are copied. */
};

static struct pair pair_within(const struct pair *outer, const char *name)
{
	return (struct pair){ fl_format("%s/%s", outer->from, name),
			      fl_format("%s/%s", outer->to, name) };
}

static void free_pair(struct pair *pair)
{
	free(pair->from);
	free(pair->to);
}

/* A model that is damaged or gone is passed over here. Those that matter are checked afterwards. */
static enum fl_code copy_stored(void *context, const char *name, const struct stat *status,
				struct fl_error *err)
{
	const struct pair *stores = context;
	struct pair file = pair_within(stores, name);
	struct fl_label label;
	enum fl_code code = FL_OK;

	if (fl_store_entry_label(&label, name))
		code = fl_store_copy_in(&(struct fl_store){ stores->to, stores->flags }, file.from,
					&label, err);
	else if (fl_text_is(name, "keys") || fl_text_is(name, "finished") ||
		 fl_text_is(name, FL_TRANSCRIPT_FILE))
		code = fl_copy_file(file.from, file.to, file.to, err);
	free_pair(&file);
	return code == FL_OK || code == FL_EDATA || code == FL_ENOINPUT ? FL_NO : code;
}

/* `path` is the format's file, ID or ID/ROUND. A task that starts meanwhile removes states that are
 * no longer needed, so one that has gone is left out. */
static enum fl_code copy_kept(void *context, const char *path, const struct stat *status,
			      struct fl_error *err)
{
	const bool is_state = strchr(path, '/');

	if (*fl_path_name(path) == '.' && !fl_text_is(path, ".format"))
		return FL_NO;

	struct pair entry = pair_within(context, path);
	enum fl_code code = S_ISDIR(status->st_mode) ?
				    fl_make_folders(entry.to, false, err) :
				    fl_copy_file(entry.from, entry.to, entry.to, err);

	if (code == FL_OK && is_state && S_ISDIR(status->st_mode))
		code = fl_folder_copy(entry.from, entry.to, entry.to, false, err);
	if (access(entry.from, F_OK) != 0)
		code = fl_remove_tree(entry.to, err);
	free_pair(&entry);
	return code == FL_OK && is_state ? FL_NO : code;
}

/* Copy the entries of a folder that may be absent, and free the pair. The copy is private. */
static enum fl_code copy_each(struct pair folders, fl_folder_visit *copy, struct fl_error *err)
{
	enum fl_code code = FL_OK;

	if (fl_is_folder(folders.from) &&
	    (code = fl_make_folders(folders.to, false, err)) == FL_OK) {
		chmod(folders.to, 0700);
		code = fl_folder_walk(folders.from, copy, &folders, err);
	}
	free_pair(&folders);
	return code;
}

/* FL_NO if the copy lacks a file that the run needs to go on. */
static enum fl_code complete_store(const struct backup *backup, const char *run,
				   const struct fl_run_record *record, const struct pair *folders,
				   struct fl_error *err)
{
	struct fl_tables *tables = &backup->state->tables;
	const char *rule = fl_entry_get(tables, fl_note_about(tables, "run", run), "rule");
	struct pair stores = { fl_run_store_folder(folders->from, run),
			       fl_run_store_folder(folders->to, run) };
	const struct fl_store copy = { stores.to, folders->flags };
	enum fl_code code = fl_checkpoint_find_model(&copy, folders->from, &record->model.label,
						     record->done, err);

	if (code == FL_OK && *record->best.label.text)
		code = fl_checkpoint_find_model(&copy, folders->from, &record->best.label,
						record->best_round, err);
	if (code == FL_OK && record->done && rule && strstr(rule, "optimizer="))
		code = fl_checkpoint_find_moments(&copy, &(struct fl_store){ stores.from },
						  folders->from, record, err);
	free_pair(&stores);
	return code;
}

static enum fl_code copy_files(const struct backup *backup, const char *run,
			       const struct fl_run_record *record, const struct pair *folders,
			       struct fl_error *err)
{
	FL_TRY(copy_each((struct pair){ fl_run_store_folder(folders->from, run),
					fl_run_store_folder(folders->to, run), folders->flags },
			 copy_stored, err));
	FL_TRY(copy_each((struct pair){ fl_kept_folder(folders->from, run, record->token),
					fl_kept_folder(folders->to, run, record->token) },
			 copy_kept, err));
	return *record->model.label.text ? complete_store(backup, run, record, folders, err) :
					   FL_OK;
}

static enum fl_code copy_run(const struct backup *backup, const char *run, struct fl_error *err)
{
	char *folder = fl_run_folder_of(backup->state, run);
	struct fl_run_record record;

	fl_run_record_load(&record, &backup->state->tables, run);
	if (!folder) {
		fl_warn(backup->observer,
			"run %s: its folder is not known, so it is left out; its fl-run command records it",
			run);
		return FL_OK;
	}

	char *place = *folder == '/' ? fl_format("elsewhere/%s", run) : fl_strdup(folder);
	struct pair folders = { fl_beside_state(backup->state, folder),
				fl_format("%s/%s", backup->output.staging, place),
				backup->output.flags & FL_OUTPUT_NO_SYNC };
	const enum fl_code code = copy_files(backup, run, &record, &folders, err);

	if (code == FL_NO)
		fl_warn(backup->observer, "run %s: %s lacks some of what it needs to go on%s", run,
			folders.from,
			*record.model.maker ? ", which the server's spool holds" : "");
	if (*folder == '/') {
		fl_put(backup->moved, "run", run);
		fl_put(backup->moved, "folder", folder);
		fl_put(backup->moved, "copy", place);
		fl_put_end(backup->moved);
	}
	free_pair(&folders);
	free(place);
	free(folder);
	return code == FL_NO ? FL_OK : code;
}

static enum fl_code copy_log(const struct backup *backup, struct fl_error *err)
{
	const struct fl_log *log = &backup->state->log;
	char *path = fl_format("%s/%s", backup->output.staging, fl_path_name(log->path));
	const enum fl_code code = fl_state_copy(backup->state, log->end.offset, NULL, path, err);

	free(path);
	return code;
}

/* Whether the file may be part of an earlier backup: a stored model, a client's kept state, or the
 * index of the state's copy. */
static bool is_of_a_backup(const struct fl_folder_output *output, const char *path)
{
	const char *log = fl_path_name(FL_OWNER(output, struct backup, output)->state->log.path);

	return fnmatch("?(*/)@(.models/*|kept/*-[0-9a-f]??????????????[0-9a-f])/*", path,
		       FNM_EXTMATCH) == 0 ||
	       (fl_text_starts(path, log) && fl_text_is(path + strlen(log), ".idx"));
}

static enum fl_code back_up(struct backup *backup, const char *folder, int *lock,
			    struct fl_error *err)
{
	struct fl_state *state = backup->state;
	const char *run;

	FL_TRY(fl_state_begin(state, FL_STATE_READ, err));
	if (fl_path_is_within(state->log.path, folder))
		return fl_fail(err, FL_EUSAGE, "%s: the state lies in this folder; name another",
			       folder);
	FL_TRY(fl_folder_output_open(
		&backup->output, folder,
		FL_OUTPUT_PRIVATE | (state->flags & FL_STATE_NO_SYNC ? FL_OUTPUT_NO_SYNC : 0),
		err));
	backup->output.may_drop = is_of_a_backup;
	FL_TRY(fl_lock_backup(state->log.path, lock, err));
	FL_TRY(fl_state_read_whole(state, err));
	FL_TRY(copy_log(backup, err));
	FL_TRY(fl_folder_output_check(&backup->output, err));
	for (uint32_t i = 0; i < fl_note_count(&state->tables); i++)
		if ((run = fl_run_of_note(&state->tables, i)))
			FL_TRY(copy_run(backup, run, err));
	fl_close(lock);
	return fl_folder_output_commit(&backup->output, err);
}

enum fl_code fl_state_backup(struct fl_state *state, const char *folder, struct fl_buffer *moved,
			     const struct fl_observer *observer, struct fl_error *err)
{
	struct backup backup = { state, .moved = moved, .observer = observer };
	int lock = -1;
	const enum fl_code code = back_up(&backup, folder, &lock, err);

	fl_close(&lock);
	fl_folder_output_close(&backup.output);
	return code;
}
