/* Walking, copying, clearing and locking folders. */
#pragma once
#include <stdbool.h>

#include "base/error.h"

/* Visit all that is under `folder` in the order of names, each folder before its contents and
 * without following links. `path` is relative to `folder`. FL_NO skips a folder's contents. */
struct stat;
typedef enum fl_code fl_folder_visit(void *context, const char *path, const struct stat *status,
				     struct fl_error *err);
enum fl_code fl_folder_walk(const char *folder, fl_folder_visit *visit, void *context,
			    struct fl_error *err) FL_MUST_USE;
/* The size of a file, or of all the files under a folder. */
enum fl_code fl_path_bytes(const char *path, uint64_t *bytes, struct fl_error *err) FL_MUST_USE;

/* Copy all that is under `from` into the folder `to`. `skips_hidden` leaves out folders whose names
 * start with a dot. A link is copied as the file behind it. `name` is for messages. */
enum fl_code fl_folder_copy(const char *from, const char *to, const char *name, bool skips_hidden,
			    struct fl_error *err) FL_MUST_USE;
/* Remove all that is in the folder but the entries that pass `is_spared`, which may be NULL. */
enum fl_code fl_folder_clear(const char *folder, bool (*is_spared)(const char *name),
			     struct fl_error *err) FL_MUST_USE;
/* Create an archive's entry under `folder`: a new file, or a folder if `fd` is NULL. A path that
 * would leave `folder`, or cannot be made there, is FL_EDATA. */
enum fl_code fl_create_entry(const char *folder, const char *path, unsigned mode,
			     const char *archive, int *fd, struct fl_error *err) FL_MUST_USE;

struct fl_folder_lock {
	int folder, file;
};

#define FL_FOLDER_UNLOCKED ((struct fl_folder_lock){ -1, -1 })

/* Lock a folder through its file ".lock", since NFS tells other hosts only of locks on files. Past
 * `timeout` seconds it is FL_ELATER. Unlock it, on failure too. */
enum fl_code fl_folder_lock(struct fl_folder_lock *lock, const char *folder, double timeout,
			    struct fl_error *err) FL_MUST_USE;
void fl_folder_unlock(struct fl_folder_lock *lock);
