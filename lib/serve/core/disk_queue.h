/* The mail service's small changes to the disk. They are done on a worker, one at a time and in
 * order, so that the disk passes through the same states as memory did. */
#pragma once
#include "serve/forget.h"
#include "serve/mailbox/mailboxes.h"

typedef enum fl_code fl_chore_work(const struct fl_office *office, const char *path,
				   const char *text, struct fl_error *err);

/* It takes over both strings, and either may be NULL. A failure is logged, and refuses `asker`
 * unless that is NULL. */
void fl_chore_add(struct fl_office *office, struct fl_visitor *asker, fl_chore_work *work,
		  char *path, char *text);
fl_chore_work fl_chore_write, fl_chore_remove;
/* Remove a file for good, then answer `asker` unless that is NULL. It takes over `path`. */
void fl_chore_forget(struct fl_office *office, char *path, struct fl_forgetting *asker);
/* While this is on, each new chore is left out unless the one before it succeeded. */
void fl_chores_chain(struct fl_office *office, bool is_on);

/* Read nothing from the visitor until the chores so far are done, then call `then`. */
void fl_chores_await(struct fl_visitor *visitor, void (*then)(struct fl_visitor *visitor));
/* The visitor is going. */
void fl_chores_disown(const struct fl_visitor *visitor);
