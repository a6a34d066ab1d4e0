/* Whole reads and writes, copies, scratch files and locks. Descriptors are close-on-exec.
 * A `name` beside a descriptor is for messages. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/path.h"

#define FL_BLOCK_SIZE ((size_t)256 << 10) /* For copying: it fits in the CPU cache. */
#define FL_LOCK_TIMEOUT 60.0

/* "standard input" for "-", else the path. */
const char *fl_input_name(const char *path);
/* Open for reading; "-" gives a duplicate of stdin. *fd is -1 on failure. */
enum fl_code fl_open_input(const char *path, int *fd, struct fl_error *err) FL_MUST_USE;
/* The same, but a pipe is first copied to a scratch file, so that pread works on *fd. */
enum fl_code fl_open_seekable(const char *path, int *fd, uint64_t *size,
			      struct fl_error *err) FL_MUST_USE;
/* Close *fd unless it is -1, and set it to -1. */
void fl_close(int *fd);

/* One read(): *got is 0 only at the end. */
enum fl_code fl_read_some(int fd, const char *name, void *bytes, size_t size, size_t *got,
			  struct fl_error *err) FL_MUST_USE;
/* *got is short of `size` only at the end of the file. */
enum fl_code fl_pread_some(int fd, const char *name, void *bytes, size_t size, uint64_t offset,
			   size_t *got, struct fl_error *err) FL_MUST_USE;
/* A file that ends early is FL_EDATA. */
enum fl_code fl_pread_all(int fd, const char *name, void *bytes, size_t size, uint64_t offset,
			  struct fl_error *err) FL_MUST_USE;
enum fl_code fl_write_all(int fd, const char *name, const void *bytes, size_t size,
			  struct fl_error *err) FL_MUST_USE;
enum fl_code fl_pwrite_all(int fd, const char *name, const void *bytes, size_t size,
			   uint64_t offset, struct fl_error *err) FL_MUST_USE;
/* Finish writing: with `sync` wait for the disk, and in any case report a failed write. NFS and
 * quotas tell of one only at fsync or close. The descriptor stays open. */
enum fl_code fl_flush(int fd, const char *name, bool sync, struct fl_error *err) FL_MUST_USE;
/* Call after each write to a file that will be synced. It has the disk start writing every few
 * megabytes, so that the sync finds little left to do. */
void fl_start_writeback(int fd, uint64_t offset, size_t size);
/* Copy all that `from` has left, at both descriptors' own offsets. */
enum fl_code fl_copy(int from, const char *from_name, int to, const char *to_name,
		     struct fl_error *err) FL_MUST_USE;
/* The same from the start of a regular file. */
enum fl_code fl_copy_whole(int from, const char *from_name, int to, const char *to_name,
			   struct fl_error *err) FL_MUST_USE;
/* Copy the regular file at a path, or behind a link, to a new file. */
enum fl_code fl_copy_file(const char *from_path, const char *to_path, const char *to_name,
			  struct fl_error *err) FL_MUST_USE;
/* The same, after making the folders above the new file. */
enum fl_code fl_copy_file_with_folders(const char *from, const char *to, const char *to_name,
				       struct fl_error *err) FL_MUST_USE;
/* FL_EDATA if the open file's size or time is no longer that of `then`. */
enum fl_code fl_check_unchanged(int fd, const char *name, const struct stat *then,
				struct fl_error *err) FL_MUST_USE;
/* Append a small file to `contents`. One of over `limit` bytes is FL_EDATA. */
enum fl_code fl_read_file(const char *path, size_t limit, struct fl_buffer *contents,
			  struct fl_error *err) FL_MUST_USE;
/* Append the open file's last bytes, up to `most` of them. FL_NO if it has more. */
enum fl_code fl_read_end(int fd, const char *name, size_t most, struct fl_buffer *text,
			 struct fl_error *err) FL_MUST_USE;

/* TMPDIR, or else /var/tmp, which unlike /tmp is rarely in memory. */
const char *fl_scratch_folder(void);
/* Open a file without a name in that folder. */
enum fl_code fl_scratch_file(int *fd, struct fl_error *err) FL_MUST_USE;

/* Whether a read would not wait. False for -1. */
bool fl_is_readable(int fd);

/* flock with LOCK_SH or LOCK_EX. Past `timeout` seconds (0: at once) it is FL_ELATER. */
enum fl_code fl_lock(int fd, const char *name, int kind, double timeout,
		     struct fl_error *err) FL_MUST_USE;
/* Give `to` the owner, group and rights to read and write of `from`, as far as we are allowed. */
void fl_copy_mode(int from, int to);
