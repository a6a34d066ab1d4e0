#include "serve/collective/kept_results.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "net/mail_item.h"
#include "serve/collective/stored.h"

#define FOLDER "groups"
#define GONE ".gone"

char *fl_group_folder_name(const char *group)
{
	return *group ? fl_mail_file_name(group) : fl_strdup("");
}

void fl_kept_results_init(struct fl_kept_results *results, struct fl_server *server,
			  const char *name)
{
	*results = (struct fl_kept_results){ .server = server, .name = name };
	fl_disk_queue_init(&results->disk, server);
}

bool fl_kept_results_is_empty(const struct fl_kept_results *results)
{
	return !results->has_folder && STAILQ_EMPTY(&results->disk.jobs);
}

static void unlist_all(struct fl_kept_results *results)
{
	while (results->count > 0)
		fl_disk_charge_free(results->kept[--results->count].charge);
}

void fl_kept_results_free(struct fl_kept_results *results)
{
	unlist_all(results);
	free(results->kept);
}

static char *path_with(const struct fl_kept_results *results, uint64_t seq, const char *suffix)
{
	return fl_format("%s/" FOLDER "/%s/%" PRIu64 "%s", results->server->spool.path,
			 results->name, seq, suffix);
}

char *fl_kept_results_use(struct fl_kept_results *results, uint64_t seq)
{
	results->has_folder = true;
	results->used_at = fl_wall_clock();
	return path_with(results, seq, "");
}

bool fl_kept_results_has(const struct fl_kept_results *results, uint64_t seq)
{
	for (size_t i = results->count; i-- > 0 && results->kept[i].seq >= seq;)
		if (results->kept[i].seq == seq)
			return true;
	return false;
}

static void insert(struct fl_kept_results *results, uint64_t seq, struct fl_disk_charge *charge)
{
	size_t place = results->count++;

	results->kept =
		fl_grow(results->kept, &results->capacity, results->count, sizeof(*results->kept));
	for (; place > 0 && results->kept[place - 1].seq > seq; place--)
		results->kept[place] = results->kept[place - 1];
	results->kept[place] = (struct fl_kept_result){ seq, charge };
}

/* Turn the result at job->path into the marker, then remove the old marker, job->text. A rename
 * needs no free space, and leaves no moment at which the seq looks unused. */
static enum fl_code turn_into_marker(const struct fl_disk_job *job, struct fl_error *err)
{
	char marker[PATH_MAX + sizeof(GONE)];

	snprintf(marker, sizeof(marker), "%s" GONE, job->path);
	if (rename(job->path, marker) != 0)
		return fl_fail_errno(err, "%s", job->path);
	if (job->queue->server->spool.sync)
		FL_TRY(fl_sync_parent(marker, err));
	if (truncate(marker, 0) != 0)
		return fl_fail_errno(err, "%s", marker);
	return job->text ? fl_remove_tree(job->text, err) : FL_OK;
}

static void on_file_removed(void *results, const struct fl_error *failure)
{
	if (failure) /* The folder is still there, and expiry will try again. */
		((struct fl_kept_results *)results)->has_folder = true;
}

static void on_folder_removed(void *results, const struct fl_error *failure)
{
	((struct fl_kept_results *)results)->removals--;
	on_file_removed(results, failure);
}

static void remove_oldest(struct fl_kept_results *results)
{
	const uint64_t seq = results->kept[0].seq;
	struct fl_disk_job job = { .work = fl_disk_remove,
				   .path = path_with(results, seq, ""),
				   .done = on_file_removed,
				   .context = results };

	fl_disk_charge_free(results->kept[0].charge);
	memmove(results->kept, results->kept + 1, --results->count * sizeof(*results->kept));
	if (!results->has_gone || seq > results->gone) { /* Otherwise the old marker covers it. */
		job.work = turn_into_marker;
		job.text = results->has_gone ? path_with(results, results->gone, GONE) : NULL;
		results->has_gone = true;
		results->gone = seq;
	}
	fl_disk_queue_add(&results->disk, &job);
}

void fl_kept_results_add(struct fl_kept_results *results, uint64_t seq,
			 struct fl_disk_charge *charge)
{
	insert(results, seq, charge);
	results->used_at = fl_wall_clock();
	while (results->count > results->server->options->retain)
		remove_oldest(results);
}

void fl_kept_results_forget(struct fl_kept_results *results, struct fl_forget_request *request)
{
	char *folder = fl_format("%s/" FOLDER "/%s", results->server->spool.path, results->name);

	unlist_all(results);
	results->gone = 0;
	results->has_gone = results->has_folder = results->is_inherited = false;
	results->removals++;
	fl_disk_queue_add(&results->disk,
			  &(struct fl_disk_job){ fl_disk_remove, folder, .request = request,
						 .done = on_folder_removed, .context = results });
	fl_server_log(results->server, "forgot", "group", results->name);
}

struct loading {
	fl_results_named *results_named;
	void *context;
	const char *folder;
	struct fl_kept_results *results; /* Of the folder that the walk is in. */
};

static void remove_file(char *path)
{
	unlink(path);
	free(path);
}

/* Keep only the highest marker. The walk goes by name, so they come in any order of seq. */
static void load_marker(struct fl_kept_results *results, uint64_t seq)
{
	if (results->has_gone)
		remove_file(path_with(results, FL_MIN(seq, results->gone), GONE));
	results->gone = FL_MAX(seq, results->gone);
	results->has_gone = true;
}

/* A damaged result is charged to nobody, as it does not say whose it is. */
static struct fl_disk_charge *load_charge(const struct fl_kept_results *results, uint64_t seq,
					  uint64_t size)
{
	struct fl_disk_charge *charge = fl_disk_charge_new(results->server, size);

	if (!charge)
		return NULL;

	char *path = path_with(results, seq, "");
	struct fl_stored stored;
	struct fl_error unused;

	if (fl_stored_open(&stored, path, &unused) == FL_OK)
		for (size_t at = 0; at < stored.kits.size; at += strlen(stored.kits.data + at) + 1)
			fl_disk_charge_add(charge, stored.kits.data + at);
	fl_stored_close(&stored);
	free(path);
	return charge;
}

/* Only a name that the server would write counts: 007 is not the result 7. */
static void load_file(struct fl_kept_results *results, const char *file, uint64_t size)
{
	const uint64_t seq = strtoull(file, NULL, 10);
	char digits[FL_NUMBER_SIZE];

	if (!fl_text_starts(file, fl_print_u64(digits, seq)))
		return;
	if (!file[strlen(digits)])
		insert(results, seq, load_charge(results, seq, size));
	else if (fl_text_is(file + strlen(digits), GONE))
		load_marker(results, seq);
}

static enum fl_code load_entry(void *context, const char *path, const struct stat *status,
			       struct fl_error *err)
{
	struct loading *loading = context;
	const char *file = fl_path_name(path);

	if (file == path && S_ISDIR(status->st_mode)) {
		loading->results = loading->results_named(loading->context, path);
		loading->results->has_folder = loading->results->is_inherited = true;
		loading->results->used_at = fl_spool_changed_at(status);
		return FL_OK;
	}
	if (file == path || !S_ISREG(status->st_mode))
		return FL_NO;
	if (fl_text_starts(file, ".part."))
		remove_file(fl_format("%s/%s", loading->folder, path));
	else
		load_file(loading->results, file, (uint64_t)status->st_size);
	return FL_OK;
}

enum fl_code fl_kept_results_load(struct fl_server *server, fl_results_named *results_named,
				  void *context, struct fl_error *err)
{
	char *folder = fl_format("%s/" FOLDER, server->spool.path);
	const enum fl_code code =
		fl_spool_walk(folder, server->spool.sync, load_entry,
			      &(struct loading){ results_named, context, folder }, err);

	free(folder);
	return code;
}
