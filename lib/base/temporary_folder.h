/* A temporary folder in TMPDIR, or else /var/tmp. It is locked while it is in use, so an unlocked
 * one was left by a killed process. Opening a folder removes any such that have the same prefix. */
#pragma once
#include "base/folder.h"

/* A zeroed one may be closed. */
struct fl_temporary_folder {
	char *path;
	struct fl_folder_lock lock;
};

/* `prefix` starts the folder's name. Close the folder, on failure too. */
enum fl_code fl_temporary_folder_open(struct fl_temporary_folder *folder, const char *prefix,
				      struct fl_error *err) FL_MUST_USE;
void fl_temporary_folder_close(struct fl_temporary_folder *folder);
