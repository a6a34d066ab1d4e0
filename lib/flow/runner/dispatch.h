/* What the remote runner has sent and received: the pending tasks, and their results. Each call
 * leaves this consistent when the link breaks, so it can be repeated on the next link. */
#pragma once
#include "flow/runner/fetch.h"
#include "flow/runner/keyring.h"
#include "flow/task/digests.h"

#define FL_MODEL_LOST "the server has lost the model %s, and %s cannot send it again"
#define FL_TROUBLES_MAX 5 /* After so many bad letters in a row, a site's tasks fail. */

struct fl_pending_task {
	struct fl_task *task;
	struct fl_contact *contact;
	bool has_result;
	struct fl_result result;
	bool awaits_model; /* The result is not given until its update is in the store. */
	struct fl_fetch *fetch; /* Or NULL. */
	uint64_t letter; /* The serial of the letter that brought the result, or 0. */
	TAILQ_ENTRY(fl_pending_task) all;
};

struct fl_dispatch {
	const struct fl_run_context *run;
	struct fl_mail_client client; /* It has a kit only if the run is private. */
	struct fl_identity self; /* The holder of that kit. */
	struct fl_endpoint endpoint;
	int fetched; /* An eventfd, written when a fetch ends. */
	struct fl_kit signing_kit; /* It is loaded when a site first asks for signed orders. */
	struct fl_digests digests;
	struct fl_roster roster;
	bool has_news; /* The roster has changed, or a shared letter has come. */
	const char *handout; /* While one is being sent: it goes into all orders. */
	struct fl_keyring keyring;
	TAILQ_HEAD(, fl_pending_task) pending;
	struct fl_buffer posted; /* The labels of our models that the server has, between commas. */
	uint32_t newest_round; /* The highest held_round of any site. */
	uint64_t serial; /* The serial of the last orders that were sent. */
	double known_by; /* When unlisted sites begin to count as gone; after that, INFINITY. */
};

void fl_dispatch_add(struct fl_dispatch *dispatch, const struct fl_task *task);
struct fl_pending_task *fl_dispatch_find(const struct fl_dispatch *dispatch,
					 struct fl_task_name name);
void fl_dispatch_remove(struct fl_dispatch *dispatch, struct fl_pending_task *pending);
/* Fail each of the site's tasks that has no result. */
void fl_dispatch_fail(struct fl_dispatch *dispatch, struct fl_contact *contact, const char *reason,
		      bool is_refused);

/* Call after each connection: the server may have lost anything, so all is sent again. */
void fl_dispatch_restart(struct fl_dispatch *dispatch);
/* Send the orders that have changed, each after those of our models that it needs. */
enum fl_code fl_dispatch_send(struct fl_dispatch *dispatch, struct fl_error *err) FL_MUST_USE;
/* Give orders the run's name, and in a private run the readers of these audiences' bits. */
enum fl_code fl_dispatch_begin_orders(struct fl_dispatch *dispatch, struct fl_orders *orders,
				      unsigned audiences, struct fl_error *err) FL_MUST_USE;
bool fl_dispatch_is_gone(const struct fl_dispatch *dispatch, const struct fl_contact *contact);
/* End the tasks of sites that are gone, and let stalled sites try again. */
void fl_dispatch_review(struct fl_dispatch *dispatch);

void fl_dispatch_ask_again(struct fl_contact *maker, const struct fl_label *model);
/* The maker cannot send the model that it was asked for. End the tasks that need it. */
void fl_dispatch_give_up_model(struct fl_dispatch *dispatch, struct fl_contact *maker);

/* Act on the server's next notice. FL_NO if there is none. */
enum fl_code fl_dispatch_take_notice(struct fl_dispatch *dispatch,
				     struct fl_error *err) FL_MUST_USE;
/* Give the results whose updates have come, and start fetching others. */
enum fl_code fl_dispatch_collect(struct fl_dispatch *dispatch, struct fl_error *err) FL_MUST_USE;

/* dispatch_models.c. The address of the run's item with this name. */
struct fl_mail_item fl_dispatch_item(const struct fl_dispatch *dispatch, const char *name);
/* The mail client's FL_NO says that the run is not open, but a runner's would mean a deadline. */
enum fl_code fl_closed_run_as_later(enum fl_code code, struct fl_error *err);
/* Post one of our models whole, in place of any copy that the server has. */
enum fl_code fl_dispatch_post_model(struct fl_dispatch *dispatch, const struct fl_label *model,
				    struct fl_error *err) FL_MUST_USE;
/* Post those of the task's inputs that are ours, and add all their names to `list`. */
enum fl_code fl_dispatch_post_inputs(struct fl_dispatch *dispatch, const struct fl_task *task,
				     struct fl_buffer *list, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_dispatch_take_model(struct fl_dispatch *dispatch, const struct fl_label *model,
				    const char *maker, struct fl_error *err) FL_MUST_USE;
/* Bring the model of the task's result into the store, on the main connection. */
enum fl_code fl_dispatch_take_update(struct fl_dispatch *dispatch,
				     const struct fl_pending_task *pending,
				     struct fl_error *err) FL_MUST_USE;
/* Start a fetch of that model in the background. True also if it must wait for other fetches, so
 * call it again when one ends. False if fl_dispatch_take_update is to bring it. */
bool fl_dispatch_fetch_update(struct fl_dispatch *dispatch, struct fl_pending_task *pending);

/* dispatch_unattended.c: the runner's `hand_out` and `follow`. */
enum fl_code fl_dispatch_hand_out(struct fl_dispatch *dispatch, const struct fl_buffer *handout,
				  struct fl_error *err) FL_MUST_USE;
enum fl_code fl_dispatch_follow(struct fl_dispatch *dispatch, struct fl_follower *follower,
				struct fl_error *err) FL_MUST_USE;
