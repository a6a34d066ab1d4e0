#include "serve/grpc_payload.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"

#define HUGE_PAGE ((size_t)2 << 20)
#define SCRATCH_NAME "the server's scratch file"

void fl_grpc_memory_trim(struct fl_grpc_memory *memory, double seconds)
{
	if (fl_monotonic() - memory->spared_at < seconds)
		return;
	while (memory->spare_count > 0)
		fl_chunk_release(memory->spares[--memory->spare_count]);
	free((void *)memory->spares);
	*memory = (struct fl_grpc_memory){ .left = memory->left };
}

static struct fl_chunk *take_room(struct fl_grpc_memory *memory, size_t size)
{
	struct fl_chunk *spare =
		memory->spare_count ? memory->spares[memory->spare_count - 1] : NULL;
	void *bytes;

	if (size < HUGE_PAGE)
		return fl_chunk_new(size);
	if (spare && spare->holders == 1 && spare->size >= size &&
	    spare->size <= FL_MIN(2 * size, memory->left)) {
		memory->spare_count--;
		return spare;
	}
	fl_grpc_memory_trim(memory, 0);
	if (posix_memalign(&bytes, HUGE_PAGE, size) != 0)
		fl_out_of_memory();
	madvise(bytes, size, MADV_HUGEPAGE);
	return fl_chunk_adopt(bytes, size);
}

static void return_room(struct fl_grpc_memory *memory, struct fl_chunk *chunk, size_t room)
{
	memory->left += room;
	if (room < HUGE_PAGE) {
		fl_chunk_release(chunk);
		return;
	}
	chunk->size = room;
	memory->spares = fl_grow((void *)memory->spares, &memory->spare_capacity,
				 memory->spare_count + 1, sizeof(struct fl_chunk *));
	memory->spares[memory->spare_count++] = chunk;
	memory->spared_at = fl_monotonic();
}

enum fl_code fl_grpc_payload_begin(struct fl_grpc_payload *payload, size_t size,
				   struct fl_grpc_memory *memory, struct fl_error *err)
{
	fl_grpc_payload_free(payload);
	if (size > memory->left) {
		FL_TRY(fl_scratch_file(&payload->fd, err));
		payload->is_spooled = true;
	} else if (size > 0) {
		payload->memory = memory;
		payload->chunk = take_room(memory, size);
		payload->room = payload->chunk->size;
		payload->chunk->size = size;
		memory->left -= payload->room;
	}
	return FL_OK;
}

enum fl_code fl_grpc_payload_add(struct fl_grpc_payload *payload, const void *bytes, size_t size,
				 struct fl_error *err)
{
	if (payload->is_spooled)
		FL_TRY(fl_write_all(payload->fd, SCRATCH_NAME, bytes, size, err));
	else
		memcpy(payload->chunk->bytes + payload->size, bytes, size);
	payload->size += size;
	return FL_OK;
}

void fl_grpc_payload_narrow(struct fl_grpc_payload *payload, size_t offset, size_t size)
{
	if (payload->chunk) {
		memmove(payload->chunk->bytes, payload->chunk->bytes + offset, size);
		payload->chunk->size = size;
	}
	payload->offset += offset;
	payload->size = size;
}

enum fl_code fl_grpc_payload_read(const struct fl_grpc_payload *payload, void *bytes, size_t size,
				  size_t offset, struct fl_error *err)
{
	if (payload->is_spooled)
		return fl_pread_all(payload->fd, SCRATCH_NAME, bytes, size,
				    payload->offset + offset, err);
	memcpy(bytes, payload->chunk->bytes + offset, size);
	return FL_OK;
}

bool fl_grpc_payload_equal(const struct fl_grpc_payload *a, const struct fl_grpc_payload *b)
{
	char of_a[32 << 10], of_b[sizeof(of_a)];
	bool equal = a->size == b->size;
	struct fl_error err;

	for (size_t at = 0; equal && at < a->size; at += sizeof(of_a)) {
		const size_t size = FL_MIN(sizeof(of_a), a->size - at);

		equal = fl_grpc_payload_read(a, of_a, size, at, &err) == FL_OK &&
			fl_grpc_payload_read(b, of_b, size, at, &err) == FL_OK &&
			memcmp(of_a, of_b, size) == 0;
	}
	return equal;
}

void fl_grpc_payload_free(struct fl_grpc_payload *payload)
{
	if (payload->is_spooled)
		fl_close(&payload->fd);
	if (payload->chunk)
		return_room(payload->memory, payload->chunk, payload->room);
	*payload = (struct fl_grpc_payload){ 0 };
}
