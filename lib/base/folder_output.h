/* Writing a folder so that it appears whole or not at all.
 *
 * The files go into ".NAME.part/new" beside the target, and that folder then replaces the target in
 * one step. ".NAME.part" is locked meanwhile. The next run clears what a killed one left.
 *
 * No rename can replace a mount point or a folder in an overlay's lower layer. There the finished
 * files are copied in, which is not atomic. A mount point holds its own part, as ".flpipe.part". */
#pragma once
#include <stdbool.h>

#include "base/error.h"

/* A zeroed folder output may be closed. */
struct fl_folder_output {
	char *staging; /* Make files and folders in here. */
	char *name; /* For messages. */
	/* An old folder is replaced only if nothing else is lost: each file in it must be in the
	 * new one too, or pass this test on its relative path. Set it after opening. */
	bool (*may_drop)(const struct fl_folder_output *output, const char *path);
	char *path, *part_path;
	int lock;
	unsigned flags;
	bool is_durable;
};

/* `flags` are enum fl_output_flags. */
enum fl_code fl_folder_output_open(struct fl_folder_output *output, const char *path,
				   unsigned flags, struct fl_error *err) FL_MUST_USE;
/* FL_EUSAGE if the old folder may not be replaced. The commit checks too; this fails sooner. */
enum fl_code fl_folder_output_check(const struct fl_folder_output *output,
				    struct fl_error *err) FL_MUST_USE;
/* Make all that is staged durable, and put it in place. */
enum fl_code fl_folder_output_commit(struct fl_folder_output *output,
				     struct fl_error *err) FL_MUST_USE;
/* Always call this. Without a commit, it discards what was written. */
void fl_folder_output_close(struct fl_folder_output *output);

/* Make a folder durable, with all that is in it. `name` is for messages. */
enum fl_code fl_folder_sync(const char *folder, const char *name, struct fl_error *err) FL_MUST_USE;
