/* All that a run wants of one site. New orders replace the old, so a task that is no longer
 * listed is thereby cancelled. The site stores them with its results, in the same format. */
#pragma once
#include "flow/mailbox/mail_client.h"
#include "flow/task/task.h"
#include "keys/statement.h"

#define FL_TASK_NAME_SIZE 40
/* The newest version of orders. A site tells the server that it reads this one, and a site that
 * does not tell reads 1. Version 2 has parameters, groups' keys, secure rounds, handouts and a
 * history's entry, and its readers can reduce partial models. */
#define FL_ORDERS_VERSION 2

/* A kit, or a group's key, that a private run's items are sealed to. */
struct fl_party {
	char *name, *card;
	unsigned audiences; /* A bit for each enum fl_audience that it is in. */
	bool is_group;
};

/* A task that the site has finished. */
struct fl_finished_task {
	struct fl_result result;
	enum fl_audience audience;
	bool is_sent;
	bool is_approved; /* By --approve. This is not stored. */
};

/* Orders own all that they point to. */
struct fl_orders {
	char *run;
	uint64_t token;
	uint64_t serial; /* Each has a higher one, so that old orders cannot pass for new. */
	struct fl_label resend; /* A model of the site's that the server lacks. May be empty. */
	bool is_secure; /* The run has --secure. */
	bool seals_boxes; /* It has --private too. */
	struct fl_label box; /* The site's last box, kept in case the coordinator loses it. */
	char *admin; /* Set by the site: who has sealed or signed them, or NULL. */
	char *entry; /* The newest entry of the run's signed history, or NULL. */
	char *handout; /* In an unattended run, as in flow/workflow/replica.h; else NULL. */
	struct fl_party *parties; /* The coordinator comes first. None unless private. */
	size_t party_count;
	struct fl_group_key *keys; /* The groups' keys, sealed to the site. */
	size_t key_count;
	struct fl_task **tasks;
	size_t task_count;
	struct fl_finished_task *finished;
	size_t finished_count;
};

/* Both copy the strings. */
void fl_orders_add_party(struct fl_orders *orders, struct fl_addressee reader, unsigned audiences);
void fl_orders_add_key(struct fl_orders *orders, const struct fl_group_key *key);
void fl_orders_add_task(struct fl_orders *orders, struct fl_task *task); /* Takes over the task. */
void fl_orders_add_finished(struct fl_orders *orders, struct fl_finished_task finished);
void fl_orders_remove_finished(struct fl_orders *orders, struct fl_finished_task *finished);
void fl_orders_free(struct fl_orders *orders); /* Leaves them zeroed. */

/* Find a task, or a finished task, by name. NULL if there is none. */
const struct fl_task *fl_orders_task(const struct fl_orders *orders, struct fl_task_name name);
struct fl_finished_task *fl_orders_finished(const struct fl_orders *orders,
					    struct fl_task_name name);
/* The parties that are in that audience. The caller frees the result's `items`. */
struct fl_readers fl_orders_readers(const struct fl_orders *orders, enum fl_audience audience);

void fl_orders_put(struct fl_buffer *text, const struct fl_orders *orders);
/* Append the line that marks a result as sent. It may follow the text of stored orders. */
void fl_orders_put_sent(struct fl_buffer *text, struct fl_task_name name);
/* Parse `text` in place, ignoring an unfinished last line. Free the orders, on failure too. */
enum fl_code fl_orders_parse(struct fl_orders *orders, char *text,
			     struct fl_error *err) FL_MUST_USE;

/* Append a statement that the kit's holder gives the orders in `text` to this site. */
enum fl_code fl_orders_sign(struct fl_buffer *text, const char *site, const struct fl_kit *kit,
			    struct fl_error *err) FL_MUST_USE;
/* If `text` ends with such a statement, check it, and point *admin at its signer's name, which
 * lasts until `signers` next change. */
enum fl_code fl_orders_find_signer(const char **admin, const char *text,
				   const struct fl_mail_client *site, struct fl_signers *signers,
				   struct fl_error *err) FL_MUST_USE;

/* ROUND.STEP.TERM, which also names the letter with its result. Returns `text`. */
char *fl_print_task_name(char text[FL_TASK_NAME_SIZE], struct fl_task_name name);
