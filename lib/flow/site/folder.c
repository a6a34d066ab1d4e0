#include "flow/site/folder.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/memory.h"
#include "base/output.h"
#include "record/field.h"
#include "record/stored_format.h"

#define LOCK_TIMEOUT 1.0 /* A killed site may take a moment to release the lock. */
#define SET_UP_MARK "connected"
#define FILE_MAX (4 * FL_LETTER_MAX)

static const struct fl_stored_format site_format = { "flpipe-site", 1 };

struct fl_site_run *fl_site_run_named(const struct fl_site_folder *folder, const char *name)
{
	struct fl_site_run *run;

	STAILQ_FOREACH(run, &folder->runs, all)
		if (fl_text_is(run->orders.run, name))
			break;
	return run;
}

/* A model for other sites is kept through the next round, in case the server loses it. */
static bool may_be_wanted(const struct fl_orders *orders, const struct fl_finished_task *finished)
{
	const struct fl_result *result = &finished->result;
	const struct fl_task *task = fl_orders_task(orders, result->name);

	if (task)
		return fl_task_checksum(task) == result->task_checksum;
	if (*result->model.text &&
	    fl_label_checksum(&result->model) == fl_label_checksum(&orders->resend))
		return true;
	if (!*result->model.text || finished->audience == FL_FOR_COORDINATOR)
		return false;
	return !orders->task_count || orders->tasks[0]->name.round <= result->name.round + 1ULL;
}

static void drop_finished(struct fl_orders *orders)
{
	while (orders->finished_count)
		fl_result_free(&orders->finished[--orders->finished_count].result);
}

static struct fl_site_run *add_run(struct fl_site_folder *folder)
{
	struct fl_site_run *run = fl_alloc(1, sizeof(*run));

	STAILQ_INSERT_TAIL(&folder->runs, run, all);
	return run;
}

/* Move the results that may still be asked for from the old orders to the new. */
static void carry_results(struct fl_orders *old, struct fl_orders *orders)
{
	for (size_t i = 0; i < old->finished_count && old->token == orders->token; i++) {
		struct fl_finished_task *finished = &old->finished[i];
		const struct fl_task *task = fl_orders_task(old, finished->result.name);

		if (task && !finished->result.task_checksum) /* The first release stored none. */
			finished->result.task_checksum = fl_task_checksum(task);
		if (!may_be_wanted(orders, finished))
			continue;
		finished->is_sent = !fl_orders_task(orders, finished->result.name);
		fl_orders_add_finished(orders, *finished);
		finished->result = (struct fl_result){ 0 };
	}
}

/* Runs get the trainer in the order in which their tasks came. */
static void move_last(struct fl_site_folder *folder, struct fl_site_run *run)
{
	STAILQ_REMOVE(&folder->runs, run, fl_site_run, all);
	STAILQ_INSERT_TAIL(&folder->runs, run, all);
}

/* The orders of an unattended run come again on each connection, and its task then goes on. */
struct fl_site_run *fl_site_run_renew(struct fl_site_folder *folder, struct fl_orders *orders)
{
	struct fl_site_run *run = fl_site_run_named(folder, orders->run);
	struct fl_orders *old = &(run = run ? run : add_run(folder))->orders;

	if (!fl_text_is(old->handout, orders->handout))
		fl_replica_free(&run->follower.replica);
	else if (old->task_count)
		fl_orders_add_task(orders, fl_task_copy(old->tasks[0]));
	drop_finished(orders);
	carry_results(old, orders);
	orders->box = old->token == orders->token ? old->box : (struct fl_label){ 0 };
	fl_orders_free(old);
	*old = *orders;
	*orders = (struct fl_orders){ 0 };
	run->has_ended = false;
	move_last(folder, run);
	return run;
}

void fl_site_run_set_task(struct fl_site_folder *folder, struct fl_site_run *run,
			  struct fl_task *task)
{
	struct fl_orders *orders = &run->orders;
	struct fl_orders old = { .token = orders->token,
				 .tasks = orders->tasks,
				 .task_count = orders->task_count,
				 .finished = orders->finished,
				 .finished_count = orders->finished_count };

	orders->tasks = NULL;
	orders->finished = NULL;
	orders->task_count = orders->finished_count = 0;
	if (task)
		fl_orders_add_task(orders, task);
	carry_results(&old, orders);
	fl_orders_free(&old);
	move_last(folder, run);
}

void fl_site_run_clear(struct fl_site_run *run)
{
	const struct fl_orders stub = { fl_strdup(run->orders.run), run->orders.token,
					run->orders.serial };

	fl_orders_free(&run->orders);
	fl_replica_free(&run->follower.replica);
	run->orders = stub;
}

static char *run_path(const struct fl_site_folder *folder, const struct fl_site_run *run)
{
	char *name = fl_mail_file_name(run->orders.run);
	char *path = fl_format("%s/runs/%s", folder->path, name);

	free(name);
	return path;
}

enum fl_code fl_site_run_save(const struct fl_site_folder *folder, const struct fl_site_run *run,
			      struct fl_error *err)
{
	FL_TRY(fl_store_sync(&folder->store, err));

	char *path = run_path(folder, run);
	struct fl_buffer text = { 0 };

	fl_orders_put(&text, &run->orders);

	const enum fl_code code = fl_write_file(path, text.data, text.size,
						folder->store.flags | FL_OUTPUT_PRIVATE, err);

	fl_buffer_free(&text);
	free(path);
	return code;
}

enum fl_code fl_site_run_mark_sent(const struct fl_site_folder *folder,
				   const struct fl_site_run *run, struct fl_finished_task *finished,
				   struct fl_error *err)
{
	char *path = run_path(folder, run);
	int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	struct fl_buffer line = { 0 };

	finished->is_sent = true;
	fl_orders_put_sent(&line, finished->result.name);

	const enum fl_code code = fd < 0 ? fl_fail_errno(err, "%s", path) :
					   fl_write_all(fd, path, line.data, line.size, err);

	fl_buffer_free(&line);
	fl_close(&fd);
	free(path);
	return code;
}

void fl_site_folder_mark_set_up(struct fl_site_folder *folder)
{
	int fd = folder->is_set_up ? -1 :
				     openat(folder->lock.folder, SET_UP_MARK,
					    O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	folder->is_set_up |= fd >= 0;
	fl_close(&fd);
}

enum fl_code fl_site_folder_prune(const struct fl_site_folder *folder, struct fl_error *err)
{
	struct fl_buffer kept = { 0 };
	const size_t size = sizeof(struct fl_label);
	const struct fl_site_run *run;

	STAILQ_FOREACH(run, &folder->runs, all) {
		const struct fl_orders *orders = &run->orders;

		fl_buffer_add(&kept, &orders->box, size);
		for (size_t i = 0; i < orders->task_count; i++) {
			const struct fl_task *task = orders->tasks[i];

			for (size_t j = 0; j < task->input_count; j++)
				fl_buffer_add(&kept, &task->inputs[j].model, size);
			if (task->input_count &&
			    !fl_store_has(&folder->store, &task->inputs[0].model))
				fl_buffer_add(&kept, &task->held, size);
		}
		for (size_t i = 0; i < orders->finished_count; i++)
			fl_buffer_add(&kept, &orders->finished[i].result.model, size);
	}

	const enum fl_code code = fl_store_prune(&folder->store, (const struct fl_label *)kept.data,
						 kept.size / size, err);

	fl_buffer_free(&kept);
	return code;
}

static enum fl_code load_run(void *context, const char *name, const struct stat *status,
			     struct fl_error *err)
{
	struct fl_site_folder *folder = context;
	struct fl_buffer text = { 0 };

	if (*name == '.' || !S_ISREG(status->st_mode))
		return S_ISDIR(status->st_mode) ? FL_NO : FL_OK;

	char *path = fl_format("%s/runs/%s", folder->path, name);
	enum fl_code code = fl_read_file(path, FILE_MAX, &text, err);

	if (code == FL_OK && fl_orders_parse(&add_run(folder)->orders, text.data, err) != FL_OK)
		code = fl_fail_at(err, "%s", path);
	fl_buffer_free(&text);
	free(path);
	return code;
}

static enum fl_code parse_identity(struct fl_site_folder *folder, struct fl_buffer *text,
				   const char *id, struct fl_error *err)
{
	struct fl_record line;
	const char *owner;

	FL_TRY(fl_parse_format(&line, text, &site_format, err));
	if (!fl_text_is(owner = fl_record_get(&line, "site"), id))
		return fl_fail(err, FL_EUSAGE, "the folder is that of %s; give %s another --dir",
			       owner ? owner : "no site", id);
	return fl_field_checksum(&line, "token", FL_REQUIRED, &folder->token, err);
}

static enum fl_code create_identity(struct fl_site_folder *folder, const char *path,
				    struct fl_buffer *text, const char *id, struct fl_error *err)
{
	if (getentropy(&folder->token, sizeof(folder->token)) != 0)
		return fl_fail_errno(err, "no random numbers");
	fl_put_format(text, &site_format);
	fl_put(text, "site", id);
	fl_put_checksum(text, "token", folder->token);
	fl_put_end(text);
	return fl_write_file(path, text->data, text->size, folder->store.flags, err);
}

static enum fl_code identify(struct fl_site_folder *folder, const char *id, struct fl_error *err)
{
	char *path = fl_format("%s/site", folder->path);
	struct fl_buffer text = { 0 };
	enum fl_code code = fl_read_file(path, FL_LINE_MAX, &text, err);

	if (code == FL_ENOINPUT)
		code = create_identity(folder, path, &text, id, err);
	else if (code == FL_OK && parse_identity(folder, &text, id, err) != FL_OK)
		code = fl_fail_at(err, "%s", path);
	fl_buffer_free(&text);
	free(path);
	return code;
}

/* The folder holds other sites' models, so only its owner may read it. */
static enum fl_code lock(struct fl_site_folder *folder, const char *parent, bool sync,
			 struct fl_error *err)
{
	FL_TRY(fl_make_folders(folder->store.folder, sync, err));
	chmod(folder->path, 0700);

	const enum fl_code code = fl_folder_lock(&folder->lock, folder->path, LOCK_TIMEOUT, err);

	return code == FL_ELATER ? fl_fail(err, code, "%s: another site uses this folder", parent) :
				   code;
}

enum fl_code fl_site_folder_open(struct fl_site_folder *folder, const char *parent, const char *id,
				 unsigned output_flags, struct fl_error *err)
{
	const bool sync = !(output_flags & FL_OUTPUT_NO_SYNC);

	*folder = (struct fl_site_folder){
		.path = fl_format("%s/.fl-site", parent),
		.lock = FL_FOLDER_UNLOCKED,
		.store = { fl_format("%s/.fl-site/models", parent), output_flags },
	};
	STAILQ_INIT(&folder->runs);
	FL_TRY(lock(folder, parent, sync, err));
	FL_TRY(identify(folder, id, err));
	folder->is_set_up = faccessat(folder->lock.folder, SET_UP_MARK, F_OK, 0) == 0;

	char *runs = fl_format("%s/runs", folder->path);
	enum fl_code code = fl_make_folders(runs, sync, err);

	if (code == FL_OK)
		code = fl_folder_walk(runs, load_run, folder, err);
	free(runs);
	return code;
}

enum fl_code fl_site_folder_check(struct fl_site_folder *folder, struct fl_error *err)
{
	if (!folder->is_checked)
		FL_TRY(fl_store_drop_damaged(&folder->store, err));
	folder->is_checked = true;
	return FL_OK;
}

bool fl_site_folder_has_work(const struct fl_site_folder *folder)
{
	const struct fl_site_run *run;

	STAILQ_FOREACH(run, &folder->runs, all) {
		for (size_t i = 0; i < run->orders.task_count; i++)
			if (!fl_orders_finished(&run->orders, run->orders.tasks[i]->name))
				return true;
		for (size_t i = 0; i < run->orders.finished_count; i++)
			if (!run->orders.finished[i].is_sent)
				return true;
	}
	return false;
}

void fl_site_folder_close(struct fl_site_folder *folder)
{
	if (!folder->path)
		return;
	for (struct fl_site_run *run = STAILQ_FIRST(&folder->runs), *next; run; run = next) {
		next = STAILQ_NEXT(run, all);
		fl_orders_free(&run->orders);
		fl_replica_free(&run->follower.replica);
		free(run);
	}
	fl_folder_unlock(&folder->lock);
	free((char *)folder->store.folder);
	free(folder->path);
}
