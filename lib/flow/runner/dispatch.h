/* What the remote runner has sent and received: the pending tasks, and their results. Each call
 * leaves this consistent when the link breaks, so it can be repeated on the next link. */
#pragma once
#include "flow/runner/keyring.h"
#include "flow/task/digests.h"

#define FL_MODEL_LOST "the server has lost the model %s, and %s cannot send it again"
#define FL_TROUBLES_MAX 5 /* After so many bad letters in a row, a site's tasks fail. */

struct fl_pending_task {
	struct fl_task *task;
	struct fl_contact *contact;
	bool has_result;
	struct fl_result result;
	uint64_t letter; /* The serial of the letter that brought the result, or 0. */
	TAILQ_ENTRY(fl_pending_task) all;
};

struct fl_dispatch {
	const struct fl_run_context *run;
	struct fl_mail_client client; /* It has a kit only if the run is private. */
	struct fl_identity self; /* The holder of that kit. */
	const char *kit_path; /* --kit, or NULL. */
	struct fl_kit signing_kit; /* It is loaded when a site first asks for signed orders. */
	struct fl_digests digests;
	struct fl_roster roster;
	bool has_news; /* The roster has changed, or a shared letter has come. */
	const char *handout; /* While one is being sent: it goes into all orders. */
	struct fl_keyring keyring;
	TAILQ_HEAD(, fl_pending_task) pending;
	struct fl_buffer posted; /* The labels of our models that the server has, between commas. */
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

enum fl_code fl_dispatch_post_model(struct fl_dispatch *dispatch, const struct fl_label *model,
				    bool must_replace, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_dispatch_take_model(struct fl_dispatch *dispatch, const struct fl_label *model,
				    const char *maker, struct fl_error *err) FL_MUST_USE;
void fl_dispatch_ask_again(struct fl_contact *maker, const struct fl_label *model);
/* The maker cannot send the model that it was asked for. End the tasks that need it. */
void fl_dispatch_give_up_model(struct fl_dispatch *dispatch, struct fl_contact *maker);

/* Act on the server's next notice. FL_NO if there is none. */
enum fl_code fl_dispatch_take_notice(struct fl_dispatch *dispatch,
				     struct fl_error *err) FL_MUST_USE;

/* dispatch_unattended.c: the runner's `hand_out` and `follow`. */
enum fl_code fl_dispatch_hand_out(struct fl_dispatch *dispatch, const struct fl_buffer *handout,
				  struct fl_error *err) FL_MUST_USE;
enum fl_code fl_dispatch_follow(struct fl_dispatch *dispatch, struct fl_follower *follower,
				struct fl_error *err) FL_MUST_USE;
