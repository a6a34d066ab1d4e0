/* The spool is the server's folder. Each service keeps its files in a subfolder of its own. */
#pragma once
#include <stdbool.h>

#include "base/temporary_folder.h"

/* This struct does not change while the server runs, so workers may read it. */
struct fl_spool {
	char *path;
	bool is_temporary; /* The folder is removed when the server stops. */
	bool sync; /* Whether writes must wait for the disk. */
	struct fl_folder_lock lock; /* Not taken for a temporary spool. */
	struct fl_temporary_folder temporary;
};

/* Make the folder if need be, and lock it: a second server gets FL_ELATER. A NULL `path` gives a
 * temporary folder, and clears those that killed servers left. */
enum fl_code fl_spool_open(struct fl_spool *spool, const char *path, bool sync,
			   struct fl_error *err) FL_MUST_USE;
void fl_spool_close(struct fl_spool *spool); /* Accepts a zeroed spool. */

/* The calls below block on the disk. To walk and remove, a missing path is no error. With `sync`, a
 * walk first syncs the folder, since a killed server may have left changes that are not durable. */
enum fl_code fl_spool_walk(const char *folder, bool sync, fl_folder_visit *visit, void *context,
			   struct fl_error *err) FL_MUST_USE;
enum fl_code fl_spool_remove(const char *path, bool sync, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_spool_make_parent(const char *path, bool sync, struct fl_error *err) FL_MUST_USE;
/* Rename the open file `part`, durably if `sync`. After a failure, `path` does not name it. */
enum fl_code fl_spool_commit(int fd, const char *part, const char *path, bool sync,
			     struct fl_error *err) FL_MUST_USE;
/* The file's modification time, in Unix time. */
double fl_spool_changed_at(const struct stat *status);
