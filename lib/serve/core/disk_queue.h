/* The mail service's small changes to the disk. They are done on a worker, one at a time and in
 * order, so that the disk passes through the same states as memory did. */
#pragma once
#include "serve/core/forget.h"
#include "serve/mailbox/mailboxes.h"

typedef enum fl_code fl_chore_work(const struct fl_mailboxes *mailboxes, const char *path,
				   const char *text, struct fl_error *err);

/* It takes over both strings, and either may be NULL. A failure is logged, and refuses `asker`
 * unless that is NULL. */
void fl_chore_add(struct fl_mailboxes *mailboxes, struct fl_mail_peer *asker, fl_chore_work *work,
		  char *path, char *text);
fl_chore_work fl_chore_write, fl_chore_remove;
/* Remove a file for good, then answer `asker` unless that is NULL. It takes over `path`. */
void fl_chore_forget(struct fl_mailboxes *mailboxes, char *path, struct fl_forget_request *asker);
/* While this is on, each new chore is left out unless the one before it succeeded. */
void fl_chores_chain(struct fl_mailboxes *mailboxes, bool is_on);

/* Read nothing from the visitor until the chores so far are done, then call `then`. */
void fl_chores_await(struct fl_mail_peer *peer, void (*then)(struct fl_mail_peer *peer));
/* The visitor is going. */
void fl_chores_disown(const struct fl_mail_peer *peer);
