/* Files that appear whole or not at all.
 *
 * The bytes go to ".NAME.part" beside the target, which is locked while it is written and
 * renamed when it is done. That name is fixed, so the next run clears what a killed one left.
 * For "-", a pipe, a device or a mount point they go to a scratch file, which is copied out at the
 * end. That copy is not atomic. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum fl_output_flags {
	FL_OUTPUT_NO_SYNC = 1, /* Atomic, but a power cut may lose it. */
	FL_OUTPUT_PRIVATE = 2, /* Mode 0600. Otherwise the old file's mode, or the umask's. */
	FL_OUTPUT_NO_WAIT = 4, /* FL_ELATER at once if another process is writing it. */
};

/* A zeroed output may be closed. */
struct fl_output {
	int fd; /* A regular file, open for reading and writing. */
	char *name; /* For messages. */
	char *path, *part_path; /* part_path is NULL for a stream, and after the commit. */
	unsigned flags;
};

enum fl_code fl_output_open(struct fl_output *output, const char *path, unsigned flags,
			    struct fl_error *err) FL_MUST_USE;
/* Put the file in place, durably. */
enum fl_code fl_output_commit(struct fl_output *output, struct fl_error *err) FL_MUST_USE;
/* Always call this. Without a commit, it discards what was written. */
void fl_output_close(struct fl_output *output);

/* The ".NAME.part" path where an output to `path` is built. The caller frees it. */
char *fl_part_path(const char *path);
bool fl_is_stdout(const char *path);
/* Flush the open file `from`, as fl_flush does, and rename it. The caller syncs the folder
 * afterwards. `name` is for messages. */
enum fl_code fl_sync_and_rename(int fd, const char *name, const char *from, const char *to,
				bool sync, struct fl_error *err) FL_MUST_USE;

/* Open, write, commit and close, for bytes in memory. */
enum fl_code fl_write_file(const char *path, const void *bytes, size_t size, unsigned flags,
			   struct fl_error *err) FL_MUST_USE;
