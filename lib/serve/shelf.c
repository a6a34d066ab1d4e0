#include "serve/shelf.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/memory.h"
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

static char *path_with(const struct fl_server *server, const char *name, uint64_t seq,
		       const char *suffix)
{
	return fl_format("%s/" FOLDER "/%s/%" PRIu64 "%s", server->spool.path, name, seq, suffix);
}

char *fl_shelf_path(const struct fl_server *server, const char *name, uint64_t seq)
{
	return path_with(server, name, seq, "");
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

struct clearing {
	struct fl_job job;
	char *result, *marker, *old_marker; /* Without a marker, the old one still covers it. */
};

/* A rename takes no room, and leaves no moment at which the number looks unused. */
static void clear(struct fl_job *job)
{
	const struct clearing *clearing = FL_OWNER(job, struct clearing, job);

	if (!clearing->marker)
		unlink(clearing->result);
	else if (rename(clearing->result, clearing->marker) == 0 &&
		 truncate(clearing->marker, 0) == 0 && clearing->old_marker)
		unlink(clearing->old_marker);
}

static void cleared(struct fl_job *job)
{
	struct clearing *clearing = FL_OWNER(job, struct clearing, job);

	free(clearing->result);
	free(clearing->marker);
	free(clearing->old_marker);
	free(clearing);
}

static void clear_oldest(struct fl_shelf *shelf, struct fl_server *server, const char *name)
{
	struct clearing *clearing = fl_alloc(1, sizeof(*clearing));
	const uint64_t seq = shelf->kept[0];

	memmove(shelf->kept, shelf->kept + 1, --shelf->count * sizeof(seq));
	clearing->job = (struct fl_job){ .run = clear, .done = cleared };
	clearing->result = fl_shelf_path(server, name, seq);
	if (!shelf->has_gone || seq > shelf->gone) {
		clearing->marker = path_with(server, name, seq, GONE);
		if (shelf->has_gone)
			clearing->old_marker = path_with(server, name, shelf->gone, GONE);
		shelf->has_gone = true;
		shelf->gone = seq;
	}
	fl_workers_submit(server->workers, &clearing->job);
}

void fl_shelf_add(struct fl_shelf *shelf, struct fl_server *server, const char *name, uint64_t seq)
{
	insert(shelf, seq);
	while (shelf->count > server->options->retain)
		clear_oldest(shelf, server, name);
}

struct loading {
	struct fl_server *server;
	struct fl_shelf *(*shelf_named)(void *context, const char *name);
	void *context;
};

static void remove_file(char *path)
{
	unlink(path);
	free(path);
}

/* The walk goes by name, which is not by number. */
static void load_marker(struct fl_shelf *shelf, const struct fl_server *server, const char *name,
			uint64_t seq)
{
	if (shelf->has_gone)
		remove_file(path_with(server, name, FL_MIN(seq, shelf->gone), GONE));
	shelf->gone = FL_MAX(seq, shelf->gone);
	shelf->has_gone = true;
}

static enum fl_code load_file(void *context, const char *path, const struct stat *status,
			      struct fl_error *err)
{
	const struct loading *loading = context;
	const char *file = fl_path_name(path);

	if (file == path || !S_ISREG(status->st_mode))
		return file == path ? FL_OK : FL_NO;

	char *name = fl_strndup(path, (size_t)(file - path) - 1), *suffix;
	const uint64_t seq = strtoull(file, &suffix, 10);

	if (fl_text_starts(file, ".part."))
		remove_file(fl_format("%s/" FOLDER "/%s", loading->server->spool.path, path));
	else if (suffix > file && !*suffix)
		insert(loading->shelf_named(loading->context, name), seq);
	else if (suffix > file && fl_text_is(suffix, GONE))
		load_marker(loading->shelf_named(loading->context, name), loading->server, name,
			    seq);
	free(name);
	return FL_OK;
}

enum fl_code fl_shelves_load(struct fl_server *server,
			     struct fl_shelf *(*shelf_named)(void *context, const char *name),
			     void *context, struct fl_error *err)
{
	struct loading loading = { server, shelf_named, context };
	char *folder = fl_format("%s/" FOLDER, server->spool.path);
	const enum fl_code code = access(folder, F_OK) == 0 ?
					  fl_folder_walk(folder, load_file, &loading, err) :
					  FL_OK;

	free(folder);
	return code;
}

void fl_shelf_free(struct fl_shelf *shelf)
{
	free(shelf->kept);
	*shelf = (struct fl_shelf){ 0 };
}
