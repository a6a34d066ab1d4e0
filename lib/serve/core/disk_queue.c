#include "serve/core/disk_queue.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"

struct fl_chore {
	struct fl_job job;
	struct fl_office *office;
	struct fl_visitor *asker;
	struct fl_forgetting *forgetting;
	fl_chore_work *work; /* Or `then`. */
	void (*then)(struct fl_visitor *visitor);
	char *path, *text;
	bool is_chained, is_left_out;
	struct fl_error error;
	STAILQ_ENTRY(fl_chore) all;
};

enum fl_code fl_chore_write(const struct fl_office *office, const char *path, const char *text,
			    struct fl_error *err)
{
	const bool sync = office->server->spool.sync;

	FL_TRY(fl_spool_make_parent(path, sync, err));
	return fl_write_file(path, text, strlen(text), sync ? 0 : FL_OUTPUT_NO_SYNC, err);
}

enum fl_code fl_chore_remove(const struct fl_office *office, const char *path, const char *text,
			     struct fl_error *err)
{
	return fl_remove_tree(path, err);
}

static enum fl_code remove_for_good(const struct fl_office *office, const char *path,
				    const char *text, struct fl_error *err)
{
	return fl_spool_remove(path, office->server->spool.sync, err);
}

static void run(struct fl_job *job)
{
	struct fl_chore *chore = FL_OWNER(job, struct fl_chore, job);

	if (chore->work && !chore->is_left_out)
		chore->error.code =
			chore->work(chore->office, chore->path, chore->text, &chore->error);
}

static void tell(struct fl_chore *chore)
{
	struct fl_visitor *asker = chore->asker;

	fl_forgetting_end(chore->forgetting, chore->error.code ? &chore->error : NULL);
	if (chore->error.code != FL_OK) {
		chore->office->failed_chores++;
		fl_server_log_failure(chore->office->server, &chore->error);
		if (asker) {
			fl_chores_disown(asker);
			fl_connection_end(asker->connection, &chore->error);
		}
	} else if (asker && chore->then) {
		fl_visitor_resume(asker);
		chore->then(asker);
	}
}

static void done(struct fl_job *job)
{
	struct fl_chore *chore = FL_OWNER(job, struct fl_chore, job);
	struct fl_chore *next = STAILQ_NEXT(chore, all);
	struct fl_office *office = chore->office;

	STAILQ_REMOVE_HEAD(&office->chores, all);
	if (next) {
		next->is_left_out = next->is_chained && (chore->error.code || chore->is_left_out);
		fl_workers_submit(office->server->workers, &next->job);
	}
	tell(chore);
	free(chore->path);
	free(chore->text);
	free(chore);
}

static void enqueue(const struct fl_chore *what)
{
	struct fl_office *office = what->office;
	struct fl_chore *chore = fl_alloc(1, sizeof(*chore));
	const bool is_first = STAILQ_EMPTY(&office->chores);

	*chore = *what;
	chore->job = (struct fl_job){ .run = run, .done = done };
	chore->is_chained = office->is_chaining;
	STAILQ_INSERT_TAIL(&office->chores, chore, all);
	if (is_first)
		fl_workers_submit(office->server->workers, &chore->job);
}

void fl_chore_add(struct fl_office *office, struct fl_visitor *asker, fl_chore_work *work,
		  char *path, char *text)
{
	enqueue(&(struct fl_chore){
		.office = office, .asker = asker, .work = work, .path = path, .text = text });
}

void fl_chore_forget(struct fl_office *office, char *path, struct fl_forgetting *asker)
{
	enqueue(&(struct fl_chore){ .office = office,
				    .forgetting = asker,
				    .work = asker ? remove_for_good : fl_chore_remove,
				    .path = path });
}

void fl_chores_chain(struct fl_office *office, bool is_on)
{
	office->is_chaining = is_on;
}

void fl_chores_await(struct fl_visitor *visitor, void (*then)(struct fl_visitor *visitor))
{
	fl_visitor_pause(visitor);
	enqueue(&(struct fl_chore){ .office = visitor->office, .asker = visitor, .then = then });
}

void fl_chores_disown(const struct fl_visitor *visitor)
{
	struct fl_chore *chore;

	STAILQ_FOREACH(chore, &visitor->office->chores, all)
		if (chore->asker == visitor)
			chore->asker = NULL;
}
