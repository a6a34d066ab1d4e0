/* A file that threads read by offset, and that need not hold a descriptor.
 *
 * Files share half of `ulimit -n`. Past that, a named file is opened again for each read,
 * which checks that it is still the same file, and a nameless one moves into a shared file. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#include "base/error.h"

/* A zeroed file may be closed. */
struct fl_file {
	char *name; /* For messages. With is_named, it is the path. */
	int fd; /* -1 once given up. */
	bool is_named, is_scratch, may_stay_open, is_shared;
	uint64_t start, size; /* `start` is its place in the shared file. */
	dev_t device;
	ino_t inode;
	struct timespec modified;
};

/* That half. */
size_t fl_files_held_max(void);

/* A pipe is copied to a scratch file. */
enum fl_code fl_file_open(struct fl_file *file, const char *path, struct fl_error *err) FL_MUST_USE;
/* An empty scratch file. Its owner writes to `fd` and keeps `size` true until it settles. */
enum fl_code fl_file_create(struct fl_file *file, const char *name,
			    struct fl_error *err) FL_MUST_USE;
/* Give up the descriptor unless it may stay open. Call once, before threads read. */
enum fl_code fl_file_release_fd(struct fl_file *file, struct fl_error *err) FL_MUST_USE;
void fl_file_close(struct fl_file *file);

enum fl_code fl_file_read(const struct fl_file *file, uint64_t offset, size_t size, void *bytes,
			  struct fl_error *err) FL_MUST_USE;
/* Hand a range to `take`, a block at a time. */
typedef void fl_block_taker(void *context, const void *bytes, size_t size);
enum fl_code fl_file_stream(const struct fl_file *file, uint64_t offset, uint64_t size,
			    fl_block_taker *take, void *context, struct fl_error *err) FL_MUST_USE;
/* FL_EDATA if the file was written to since it was opened. */
enum fl_code fl_file_check(const struct fl_file *file, struct fl_error *err) FL_MUST_USE;
/* XXH3 of the files, joined. */
enum fl_code fl_files_checksum(const struct fl_file *files, size_t count, uint64_t *checksum,
			       struct fl_error *err) FL_MUST_USE;
