/* A file that threads read by offset, and that need not hold a descriptor.
 *
 * All such files together keep at most half of `ulimit -n` open. Past that, a named file is
 * reopened for each read and checked to be unchanged, and nameless ones share a scratch file. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#include "base/buffer.h"

/* A zeroed file may be closed. */
struct fl_file {
	char *name; /* For messages. If is_named, it is also the path. */
	int fd; /* -1 if the file is reopened for each read. */
	bool is_named, is_scratch, may_stay_open, is_shared;
	uint64_t start, size; /* `start` is its offset in the shared scratch file. */
	dev_t device;
	ino_t inode;
	struct timespec modified;
	const struct fl_survey *survey; /* Borrowed, or NULL. */
};

/* How many descriptors the files may keep open: half of `ulimit -n`. */
size_t fl_files_held_max(void);

/* A pipe is copied to a scratch file. */
enum fl_code fl_file_open(struct fl_file *file, const char *path, struct fl_error *err) FL_MUST_USE;
/* Create an empty scratch file. A caller that writes to `fd` itself also updates `size`. */
enum fl_code fl_file_create(struct fl_file *file, const char *name,
			    struct fl_error *err) FL_MUST_USE;
/* Close `fd` unless may_stay_open. Call once, after all writes and before threads read. */
enum fl_code fl_file_release_fd(struct fl_file *file, struct fl_error *err) FL_MUST_USE;
void fl_file_close(struct fl_file *file);

enum fl_code fl_file_read(const struct fl_file *file, uint64_t offset, size_t size, void *bytes,
			  struct fl_error *err) FL_MUST_USE;
/* Append a range of the file to a buffer. */
enum fl_code fl_file_read_into(const struct fl_file *file, uint64_t offset, size_t size,
			       struct fl_buffer *bytes, struct fl_error *err) FL_MUST_USE;
/* Write at the end of a file that is being made, and update its `size`. */
enum fl_code fl_file_append(struct fl_file *file, const void *bytes, size_t size,
			    struct fl_error *err) FL_MUST_USE;
/* Hand a range to `take`, a block at a time. */
typedef void fl_block_taker(void *context, const void *bytes, size_t size);
enum fl_code fl_file_stream(const struct fl_file *file, uint64_t offset, uint64_t size,
			    fl_block_taker *take, void *context, struct fl_error *err) FL_MUST_USE;
/* FL_EDATA if the file was written to since it was opened. */
enum fl_code fl_file_check(const struct fl_file *file, struct fl_error *err) FL_MUST_USE;
/* The XXH3 of the files' contents, one after another. */
enum fl_code fl_files_checksum(const struct fl_file *files, size_t count, uint64_t *checksum,
			       struct fl_error *err) FL_MUST_USE;

/* The pack that a model came out of. Each decoder in reduce/pack/ embeds this. */
struct fl_packed {
	struct fl_file file;
	/* As fl_model_read, with the range checked. NULL if the model has files of its own. */
	enum fl_code (*read)(struct fl_packed *packed, size_t tensor, uint64_t first, size_t count,
			     void *elements, struct fl_error *err);
	void (*close)(struct fl_packed *packed);
};
