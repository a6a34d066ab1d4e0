/* The remote runner's books: which tasks are out, and which results have come back. Its calls
 * leave the books right when the link breaks, so they can be repeated on the next one. */
#pragma once
#include "flow/runner/roster.h"
#include "flow/runner/runner.h"

#define FL_TROUBLES_MAX 5 /* In a row, before a site's tasks fail. */

struct fl_pending_task {
	struct fl_task *task;
	struct fl_contact *contact;
	bool has_result;
	struct fl_result result;
	uint64_t letter; /* The serial to acknowledge, or 0. */
	TAILQ_ENTRY(fl_pending_task) all;
};

struct fl_dispatch {
	const struct fl_run_context *run;
	struct fl_mail_client client; /* It has a kit only if the run is private. */
	struct fl_identity self; /* Of that kit. */
	struct fl_roster roster;
	bool has_new_roster;
	TAILQ_HEAD(, fl_pending_task) pending;
	struct fl_buffer posted; /* Our models that the server has, between commas. */
	uint64_t serial; /* Of the last orders. */
	double known_by; /* When sites unknown to the server are gone; from then, INFINITY. */
};

void fl_dispatch_add(struct fl_dispatch *dispatch, const struct fl_task *task);
struct fl_pending_task *fl_dispatch_find(const struct fl_dispatch *dispatch,
					 struct fl_task_name name);
void fl_dispatch_remove(struct fl_dispatch *dispatch, struct fl_pending_task *pending);
/* End each of the site's tasks that has no result. */
void fl_dispatch_fail(struct fl_dispatch *dispatch, struct fl_contact *contact,
		      enum fl_ending ending, const char *reason);

/* After each connection: the server may have lost anything. */
void fl_dispatch_restart(struct fl_dispatch *dispatch);
/* Send the orders that have changed, after the models that they need of us. */
enum fl_code fl_dispatch_send(struct fl_dispatch *dispatch, struct fl_error *err) FL_MUST_USE;
bool fl_dispatch_is_gone(const struct fl_dispatch *dispatch, const struct fl_contact *contact);
/* End the tasks of sites that are gone, and let stalled sites try again. */
void fl_dispatch_review(struct fl_dispatch *dispatch);

/* An item of the run, by name. */
struct fl_mail_item fl_dispatch_item(const struct fl_dispatch *dispatch, const char *name);
enum fl_code fl_dispatch_post_model(struct fl_dispatch *dispatch, const struct fl_label *model,
				    bool must_replace, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_dispatch_take_model(struct fl_dispatch *dispatch, const struct fl_label *model,
				    const char *maker, struct fl_error *err) FL_MUST_USE;
void fl_dispatch_ask_again(struct fl_contact *maker, const struct fl_label *model);

/* Act on the server's next notice. FL_NO if there is none. */
enum fl_code fl_dispatch_take_notice(struct fl_dispatch *dispatch,
				     struct fl_error *err) FL_MUST_USE;
