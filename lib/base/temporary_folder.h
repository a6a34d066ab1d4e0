/* A folder in TMPDIR, or else /var/tmp, that lasts no longer than its process needs it. It is
 * locked while it is in use, so the next of its kind can tell and clear one that a killed process
 * left. */
#pragma once
#include "base/folder.h"

/* A zeroed one may be closed. */
struct fl_temporary_folder {
	char *path;
	struct fl_folder_lock lock;
};

/* `prefix` starts its name, and tells its kind. Close it, on failure too. */
enum fl_code fl_temporary_folder_open(struct fl_temporary_folder *folder, const char *prefix,
				      struct fl_error *err) FL_MUST_USE;
void fl_temporary_folder_close(struct fl_temporary_folder *folder);
