#include "serve/core/disk_queue.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"

struct fl_chore {
	struct fl_job job;
	struct fl_mailboxes *mailboxes;
	struct fl_mail_peer *asker;
	struct fl_forget_request *forgetting;
	fl_chore_work *work; /* Or `then`. */
	void (*then)(struct fl_mail_peer *peer);
	char *path, *text;
	bool is_chained, is_left_out;
	struct fl_error error;
	STAILQ_ENTRY(fl_chore) all;
};

enum fl_code fl_chore_write(const struct fl_mailboxes *mailboxes, const char *path,
			    const char *text, struct fl_error *err)
{
	const bool sync = mailboxes->server->spool.sync;

	FL_TRY(fl_spool_make_parent(path, sync, err));
	return fl_write_file(path, text, strlen(text), sync ? 0 : FL_OUTPUT_NO_SYNC, err);
}

enum fl_code fl_chore_remove(const struct fl_mailboxes *mailboxes, const char *path,
			     const char *text, struct fl_error *err)
{
	return fl_remove_tree(path, err);
}

static enum fl_code remove_for_good(const struct fl_mailboxes *mailboxes, const char *path,
				    const char *text, struct fl_error *err)
{
	return fl_spool_remove(path, mailboxes->server->spool.sync, err);
}

static void run(struct fl_job *job)
{
	struct fl_chore *chore = FL_OWNER(job, struct fl_chore, job);

	if (chore->work && !chore->is_left_out)
		chore->error.code =
			chore->work(chore->mailboxes, chore->path, chore->text, &chore->error);
}

static void tell(struct fl_chore *chore)
{
	struct fl_mail_peer *asker = chore->asker;

	if (chore->forgetting)
		fl_forget_answer(chore->forgetting, chore->error.code ? &chore->error : NULL);
	if (chore->error.code != FL_OK) {
		chore->mailboxes->disk_failures++;
		fl_server_log(chore->mailboxes->server, "failed", "message", chore->error.message);
		if (asker) {
			fl_chores_disown(asker);
			fl_connection_end(asker->connection, &chore->error);
		}
	} else if (asker && chore->then) {
		fl_mail_peer_resume(asker);
		chore->then(asker);
	}
}

static void done(struct fl_job *job)
{
	struct fl_chore *chore = FL_OWNER(job, struct fl_chore, job);
	struct fl_chore *next = STAILQ_NEXT(chore, all);
	struct fl_mailboxes *mailboxes = chore->mailboxes;

	STAILQ_REMOVE_HEAD(&mailboxes->chores, all);
	if (next) {
		next->is_left_out = next->is_chained && (chore->error.code || chore->is_left_out);
		fl_workers_submit(mailboxes->server->workers, &next->job);
	}
	tell(chore);
	free(chore->path);
	free(chore->text);
	free(chore);
}

static void enqueue(const struct fl_chore *what)
{
	struct fl_mailboxes *mailboxes = what->mailboxes;
	struct fl_chore *chore = fl_alloc(1, sizeof(*chore));
	const bool is_first = STAILQ_EMPTY(&mailboxes->chores);

	*chore = *what;
	chore->job = (struct fl_job){ .run = run, .done = done };
	chore->is_chained = mailboxes->is_chaining;
	STAILQ_INSERT_TAIL(&mailboxes->chores, chore, all);
	if (is_first)
		fl_workers_submit(mailboxes->server->workers, &chore->job);
}

void fl_chore_add(struct fl_mailboxes *mailboxes, struct fl_mail_peer *asker, fl_chore_work *work,
		  char *path, char *text)
{
	enqueue(&(struct fl_chore){
		.mailboxes = mailboxes, .asker = asker, .work = work, .path = path, .text = text });
}

void fl_chore_forget(struct fl_mailboxes *mailboxes, char *path, struct fl_forget_request *asker)
{
	enqueue(&(struct fl_chore){ .mailboxes = mailboxes,
				    .forgetting = asker,
				    .work = asker ? remove_for_good : fl_chore_remove,
				    .path = path });
}

void fl_chores_chain(struct fl_mailboxes *mailboxes, bool is_on)
{
	mailboxes->is_chaining = is_on;
}

void fl_chores_await(struct fl_mail_peer *peer, void (*then)(struct fl_mail_peer *peer))
{
	fl_mail_peer_pause(peer);
	enqueue(&(struct fl_chore){ .mailboxes = peer->mailboxes, .asker = peer, .then = then });
}

void fl_chores_disown(const struct fl_mail_peer *peer)
{
	struct fl_chore *chore;

	STAILQ_FOREACH(chore, &peer->mailboxes->chores, all)
		if (chore->asker == peer)
			chore->asker = NULL;
}
