#include "split/buckets.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"

#define HELD_MAX ((size_t)8 << 20)

struct chunk {
	uint64_t offset, size; /* A size of 0 ends the chain. */
};

struct bucket {
	struct fl_buffer held;
	struct chunk last;
	uint64_t spilled; /* The bytes in all its chunks. */
};

struct fl_buckets {
	int scratch;
	uint64_t scratch_size;
	size_t count, held;
	struct bucket *at;
};

struct fl_buckets *fl_buckets_new(size_t count)
{
	struct fl_buckets *buckets = fl_alloc(1, sizeof(*buckets));

	*buckets = (struct fl_buckets){ .scratch = -1,
					.count = count,
					.at = fl_alloc(count, sizeof(struct bucket)) };
	return buckets;
}

static enum fl_code spill(struct fl_buckets *buckets, struct fl_error *err)
{
	if (buckets->scratch < 0)
		FL_TRY(fl_scratch_file(&buckets->scratch, err));
	for (size_t i = 0; i < buckets->count; i++) {
		struct bucket *bucket = &buckets->at[i];
		const struct chunk chunk = { buckets->scratch_size, bucket->held.size };

		if (!chunk.size)
			continue;
		fl_buffer_add(&bucket->held, &bucket->last, sizeof(bucket->last));
		FL_TRY(fl_write_all(buckets->scratch, "scratch file", bucket->held.data,
				    bucket->held.size, err));
		buckets->scratch_size += bucket->held.size;
		bucket->spilled += chunk.size;
		bucket->last = chunk;
		fl_buffer_free(&bucket->held);
	}
	buckets->held = 0;
	return FL_OK;
}

enum fl_code fl_buckets_add(struct fl_buckets *buckets, size_t index, const struct fl_buffer *bytes,
			    struct fl_error *err)
{
	fl_buffer_add(&buckets->at[index].held, bytes->data, bytes->size);
	buckets->held += bytes->size;
	return buckets->held > HELD_MAX ? spill(buckets, err) : FL_OK;
}

enum fl_code fl_buckets_write(const struct fl_buckets *buckets, size_t index, int fd,
			      const char *name, uint64_t offset, struct fl_error *err)
{
	const struct bucket *bucket = &buckets->at[index];
	uint64_t end = offset + bucket->spilled;
	enum fl_code code = fl_pwrite_all(fd, name, bucket->held.data, bucket->held.size, end, err);

	for (struct chunk chunk = bucket->last; code == FL_OK && chunk.size;) {
		const size_t size = chunk.size;
		char *bytes = fl_resize(NULL, size + sizeof(chunk), 1);

		end -= size;
		code = fl_pread_all(buckets->scratch, "scratch file", bytes, size + sizeof(chunk),
				    chunk.offset, err);
		if (code == FL_OK) {
			memcpy(&chunk, bytes + size, sizeof(chunk));
			code = fl_pwrite_all(fd, name, bytes, size, end, err);
		}
		free(bytes);
	}
	return code;
}

void fl_buckets_free(struct fl_buckets *buckets)
{
	if (!buckets)
		return;
	for (size_t i = 0; i < buckets->count; i++)
		fl_buffer_free(&buckets->at[i].held);
	fl_close(&buckets->scratch);
	free(buckets->at);
	free(buckets);
}
