#include "serve/collective/kept_results.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"

#define FOLDER "groups"
#define GONE ".gone"
#define NAME_SIZE_MAX 200

char *fl_shelf_name(const char *group)
{
	char *name = *group ? fl_path_expand("{group}", "{group}", group) : fl_strdup("");

	if (strlen(name) > NAME_SIZE_MAX)
		fl_print_checksum(name + NAME_SIZE_MAX - FL_CHECKSUM_SIZE,
				  fl_checksum(group, strlen(group), 0));
	return name;
}

void fl_shelf_init(struct fl_shelf *shelf, struct fl_server *server, const char *name)
{
	*shelf = (struct fl_shelf){ .server = server, .name = name };
	STAILQ_INIT(&shelf->clearings);
}

bool fl_shelf_is_bare(const struct fl_shelf *shelf)
{
	return !shelf->has_folder && STAILQ_EMPTY(&shelf->clearings);
}

void fl_shelf_free(struct fl_shelf *shelf)
{
	free(shelf->kept);
}

static char *path_with(const struct fl_shelf *shelf, uint64_t seq, const char *suffix)
{
	return fl_format("%s/" FOLDER "/%s/%" PRIu64 "%s", shelf->server->spool.path, shelf->name,
			 seq, suffix);
}

char *fl_shelf_use(struct fl_shelf *shelf, uint64_t seq)
{
	shelf->has_folder = true;
	shelf->used_at = fl_wall_clock();
	return path_with(shelf, seq, "");
}

bool fl_shelf_has(const struct fl_shelf *shelf, uint64_t seq)
{
	for (size_t i = shelf->count; i-- > 0 && shelf->kept[i] >= seq;)
		if (shelf->kept[i] == seq)
			return true;
	return false;
}

static void insert(struct fl_shelf *shelf, uint64_t seq)
{
	size_t place = shelf->count++;

	shelf->kept = fl_grow(shelf->kept, &shelf->capacity, shelf->count, sizeof(seq));
	for (; place > 0 && shelf->kept[place - 1] > seq; place--)
		shelf->kept[place] = shelf->kept[place - 1];
	shelf->kept[place] = seq;
}

struct fl_clearing {
	struct fl_job job;
	struct fl_shelf *shelf;
	char *path; /* Of a result, or of the whole folder. */
	char *marker, *old_marker; /* Without a marker, the old one still covers the result. */
	bool is_removal, sync;
	struct fl_forgetting *asker;
	struct fl_error error;
	STAILQ_ENTRY(fl_clearing) all;
};

/* A rename takes no room, and leaves no moment at which the number looks unused. */
static enum fl_code turn_into_marker(const struct fl_clearing *clearing, struct fl_error *err)
{
	if (rename(clearing->path, clearing->marker) != 0)
		return fl_fail_errno(err, "%s", clearing->path);
	if (clearing->sync)
		FL_TRY(fl_sync_parent(clearing->marker, err));
	if (truncate(clearing->marker, 0) != 0)
		return fl_fail_errno(err, "%s", clearing->marker);
	return clearing->old_marker ? fl_remove_tree(clearing->old_marker, err) : FL_OK;
}

static void clear(struct fl_job *job)
{
	struct fl_clearing *clearing = FL_OWNER(job, struct fl_clearing, job);
	struct fl_error *err = &clearing->error;

	err->code = clearing->marker ?
			    turn_into_marker(clearing, err) :
			    fl_spool_remove(clearing->path, clearing->sync && clearing->asker, err);
}

static void cleared(struct fl_job *job)
{
	struct fl_clearing *clearing = FL_OWNER(job, struct fl_clearing, job);
	const struct fl_error *failure = clearing->error.code ? &clearing->error : NULL;
	struct fl_shelf *shelf = clearing->shelf;

	STAILQ_REMOVE_HEAD(&shelf->clearings, all);
	if (!STAILQ_EMPTY(&shelf->clearings))
		fl_workers_submit(shelf->server->workers, &STAILQ_FIRST(&shelf->clearings)->job);
	shelf->removals -= clearing->is_removal;
	if (failure) {
		shelf->has_folder = true; /* To be tried again. */
		fl_server_log_failure(shelf->server, failure);
	}
	fl_forgetting_end(clearing->asker, failure);
	free(clearing->path);
	free(clearing->marker);
	free(clearing->old_marker);
	free(clearing);
}

/* One at a time, since each removes the marker of the one before. */
static void enqueue(struct fl_shelf *shelf, const struct fl_clearing *what)
{
	struct fl_clearing *clearing = fl_alloc(1, sizeof(*clearing));
	const bool is_first = STAILQ_EMPTY(&shelf->clearings);

	*clearing = *what;
	clearing->job = (struct fl_job){ .run = clear, .done = cleared };
	clearing->shelf = shelf;
	clearing->sync = shelf->server->spool.sync;
	STAILQ_INSERT_TAIL(&shelf->clearings, clearing, all);
	if (is_first)
		fl_workers_submit(shelf->server->workers, &clearing->job);
}

static void clear_oldest(struct fl_shelf *shelf)
{
	const uint64_t seq = shelf->kept[0];
	struct fl_clearing clearing = { .path = path_with(shelf, seq, "") };

	memmove(shelf->kept, shelf->kept + 1, --shelf->count * sizeof(seq));
	if (!shelf->has_gone || seq > shelf->gone) {
		clearing.marker = path_with(shelf, seq, GONE);
		if (shelf->has_gone)
			clearing.old_marker = path_with(shelf, shelf->gone, GONE);
		shelf->has_gone = true;
		shelf->gone = seq;
	}
	enqueue(shelf, &clearing);
}

void fl_shelf_add(struct fl_shelf *shelf, uint64_t seq)
{
	insert(shelf, seq);
	shelf->used_at = fl_wall_clock();
	while (shelf->count > shelf->server->options->retain)
		clear_oldest(shelf);
}

void fl_shelf_forget(struct fl_shelf *shelf, struct fl_forgetting *asker)
{
	shelf->count = shelf->gone = 0;
	shelf->has_gone = shelf->has_folder = shelf->is_inherited = false;
	shelf->removals++;
	enqueue(shelf,
		&(struct fl_clearing){ .path = fl_format("%s/" FOLDER "/%s",
							 shelf->server->spool.path, shelf->name),
				       .is_removal = true,
				       .asker = asker });
	fl_server_log_forgotten(shelf->server, "group", shelf->name);
}

struct loading {
	struct fl_shelf *(*shelf_named)(void *context, const char *name);
	void *context;
	const char *folder;
	struct fl_shelf *shelf; /* Whose files the walk is at. */
};

static void remove_file(char *path)
{
	unlink(path);
	free(path);
}

/* The walk goes by name, which is not by number. */
static void load_marker(struct fl_shelf *shelf, uint64_t seq)
{
	if (shelf->has_gone)
		remove_file(path_with(shelf, FL_MIN(seq, shelf->gone), GONE));
	shelf->gone = FL_MAX(seq, shelf->gone);
	shelf->has_gone = true;
}

/* Only a name that the server would write counts: 007 is not the result 7. */
static void load_file(struct fl_shelf *shelf, const char *file)
{
	const uint64_t seq = strtoull(file, NULL, 10);
	char digits[FL_NUMBER_SIZE];

	if (!fl_text_starts(file, fl_print_u64(digits, seq)))
		return;
	if (!file[strlen(digits)])
		insert(shelf, seq);
	else if (fl_text_is(file + strlen(digits), GONE))
		load_marker(shelf, seq);
}

static enum fl_code load_entry(void *context, const char *path, const struct stat *status,
			       struct fl_error *err)
{
	struct loading *loading = context;
	const char *file = fl_path_name(path);

	if (file == path && S_ISDIR(status->st_mode)) {
		loading->shelf = loading->shelf_named(loading->context, path);
		loading->shelf->has_folder = loading->shelf->is_inherited = true;
		loading->shelf->used_at = fl_spool_changed_at(status);
		return FL_OK;
	}
	if (file == path || !S_ISREG(status->st_mode))
		return FL_NO;
	if (fl_text_starts(file, ".part."))
		remove_file(fl_format("%s/%s", loading->folder, path));
	else
		load_file(loading->shelf, file);
	return FL_OK;
}

enum fl_code fl_shelves_load(struct fl_server *server,
			     struct fl_shelf *(*shelf_named)(void *context, const char *name),
			     void *context, struct fl_error *err)
{
	char *folder = fl_format("%s/" FOLDER, server->spool.path);
	const enum fl_code code =
		fl_spool_walk(folder, server->spool.sync, load_entry,
			      &(struct loading){ shelf_named, context, folder }, err);

	free(folder);
	return code;
}
