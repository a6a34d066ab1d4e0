/* Gathering bytes for many files in bounded memory and with one descriptor.
 *
 * When memory is full, each bucket's bytes go to a scratch file as a chunk, which ends with the
 * place of that bucket's previous chunk. A file is later filled from its end, along that chain. */
#pragma once
#include "base/buffer.h"

struct fl_buckets;

struct fl_buckets *fl_buckets_new(size_t count);
enum fl_code fl_buckets_add(struct fl_buckets *buckets, size_t index, const struct fl_buffer *bytes,
			    struct fl_error *err) FL_MUST_USE;
/* Write a bucket's bytes at `offset` of a regular file. `name` is for messages. */
enum fl_code fl_buckets_write(const struct fl_buckets *buckets, size_t index, int fd,
			      const char *name, uint64_t offset, struct fl_error *err) FL_MUST_USE;
void fl_buckets_free(struct fl_buckets *buckets); /* Accepts NULL. */
