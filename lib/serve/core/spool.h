/* The server's folder. Each service keeps its files under a name of its own in it. */
#pragma once
#include <stdbool.h>

#include "base/folder.h"

/* It does not change while the server runs, so workers may read it. */
struct fl_spool {
	char *path;
	bool is_temporary; /* It goes when the server stops. */
	bool sync; /* Whether writes must wait for the disk. */
	int lock;
};

/* Make the folder if need be, and lock it: a second server gets FL_ELATER. A NULL `path` gives a
 * temporary folder, and clears those that killed servers left. */
enum fl_code fl_spool_open(struct fl_spool *spool, const char *path, bool sync,
			   struct fl_error *err) FL_MUST_USE;
void fl_spool_close(struct fl_spool *spool); /* Accepts a zeroed spool. */

/* The rest wait for the disk. To the first two, a missing path is no error.
 * A killed server may have left changes to the folder that are not durable: `sync` makes them so.
 */
enum fl_code fl_spool_walk(const char *folder, bool sync, fl_folder_visit *visit, void *context,
			   struct fl_error *err) FL_MUST_USE;
enum fl_code fl_spool_remove(const char *path, bool sync, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_spool_make_parent(const char *path, bool sync, struct fl_error *err) FL_MUST_USE;
/* Give the open file `part` its name. After a failure, nothing has that name. */
enum fl_code fl_spool_commit(int fd, const char *part, const char *path, bool sync,
			     struct fl_error *err) FL_MUST_USE;
/* In Unix time. */
double fl_spool_changed_at(const struct stat *status);
