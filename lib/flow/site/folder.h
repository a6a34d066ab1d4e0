/* What a site remembers: DIR/.fl-site/ has `site`, runs/NAME and the store, models/. */
#pragma once
#include <sys/queue.h>

#include "base/folder.h"
#include "flow/runner/follower.h"

/* The site's part in one run: its latest orders, with the results so far. */
struct fl_site_run {
	struct fl_orders orders;
	uint64_t letter; /* The server's serial of those orders, if they came on this connection. */
	uint64_t approved; /* A checksum of the last task that --approve agreed to. */
	struct fl_follower follower; /* For orders with a handout. It is not stored. */
	uint32_t swept; /* The round in which the site last swept its models at the server. */
	bool needs_review; /* Its task may be from before these orders came, and lack its models. */
	bool had_inputs; /* The last fetching of its tasks' models went well. */
	bool has_ended;
	STAILQ_ENTRY(fl_site_run) all;
};

struct fl_site_folder {
	char *path;
	struct fl_folder_lock lock;
	uint64_t token; /* Lets the server tell a restart from another site of the same name. */
	bool is_set_up; /* The site has reached its server at some time. */
	struct fl_store store;
	bool is_checked; /* By fl_site_folder_check. */
	STAILQ_HEAD(, fl_site_run) runs; /* The one with the oldest orders first. */
};

/* Make the folder if need be, lock it and read it. FL_ELATER if another site has locked it. The
 * caller closes it, on failure too. */
enum fl_code fl_site_folder_open(struct fl_site_folder *folder, const char *parent, const char *id,
				 unsigned output_flags, struct fl_error *err) FL_MUST_USE;
void fl_site_folder_close(struct fl_site_folder *folder); /* Accepts a zeroed one. */
/* Drop the store's damaged models, unless that was done since opening. A trainer's large input is
 * not synced, so a power cut may have damaged it. Call this before any model is used. It reads them
 * all, so a site with nothing to do leaves it out. */
enum fl_code fl_site_folder_check(struct fl_site_folder *folder, struct fl_error *err) FL_MUST_USE;
/* Whether a task has no result yet, or a result has not been sent. */
bool fl_site_folder_has_work(const struct fl_site_folder *folder);
/* Set is_set_up for good, as the empty file `connected`. On failure, the next call retries. */
void fl_site_folder_mark_set_up(struct fl_site_folder *folder);
/* Remove the models that no task needs and no result names. */
enum fl_code fl_site_folder_prune(const struct fl_site_folder *folder,
				  struct fl_error *err) FL_MUST_USE;

struct fl_site_run *fl_site_run_named(const struct fl_site_folder *folder, const char *name);
/* Take over `orders` in place of the run's old ones. Results that may still be asked for are
 * kept. */
struct fl_site_run *fl_site_run_renew(struct fl_site_folder *folder, struct fl_orders *orders);
/* In an unattended run: take over this task, which may be NULL, in place of the orders' own. */
void fl_site_run_set_task(struct fl_site_folder *folder, struct fl_site_run *run,
			  struct fl_task *task);
/* Forget the run's tasks and results. Its serial stays, so that old orders cannot be replayed. */
void fl_site_run_clear(struct fl_site_run *run);
/* Store the run durably, after the models that it names. */
enum fl_code fl_site_run_save(const struct fl_site_folder *folder, const struct fl_site_run *run,
			      struct fl_error *err) FL_MUST_USE;
/* Mark a result as sent. This is not synced: a lost mark only has the result sent twice. */
enum fl_code fl_site_run_mark_sent(const struct fl_site_folder *folder,
				   const struct fl_site_run *run, struct fl_finished_task *finished,
				   struct fl_error *err) FL_MUST_USE;
