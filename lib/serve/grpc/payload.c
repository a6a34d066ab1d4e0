#include "serve/grpc/payload.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/memory.h"

#define HUGE_PAGE ((size_t)2 << 20)

void fl_grpc_memory_trim(struct fl_grpc_memory *memory, double seconds)
{
	if (fl_monotonic() - memory->spared_at < seconds)
		return;
	while (memory->spare_count > 0)
		fl_chunk_release(memory->spares[--memory->spare_count]);
	free((void *)memory->spares);
	*memory = (struct fl_grpc_memory){ .left = memory->left };
}

static struct fl_chunk *take_chunk(struct fl_grpc_memory *memory, size_t size)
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

static void return_chunk(struct fl_grpc_memory *memory, struct fl_chunk *chunk, size_t room)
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

bool fl_grpc_payload_begin(struct fl_grpc_payload *payload, size_t size,
			   struct fl_grpc_memory *memory)
{
	fl_grpc_payload_free(payload);
	if (size > memory->left)
		return false;
	if (size > 0) {
		payload->memory = memory;
		payload->chunk = take_chunk(memory, size);
		payload->room = payload->chunk->size;
		payload->chunk->size = size;
		memory->left -= payload->room;
	}
	return true;
}

void fl_grpc_payload_use_file(struct fl_grpc_payload *payload, struct fl_scratch *scratch,
			      struct fl_disk_charge *charge)
{
	payload->charge = charge;
	payload->scratch = scratch;
	payload->hasher = fl_hasher_new(0);
}

enum fl_code fl_grpc_payload_add(struct fl_grpc_payload *payload, const void *bytes, size_t size,
				 struct fl_error *err)
{
	if (payload->scratch) {
		FL_TRY(fl_scratch_add(payload->scratch, bytes, size, err));
		fl_hasher_add(payload->hasher, bytes, size);
	} else {
		memcpy(payload->chunk->bytes + payload->size, bytes, size);
	}
	payload->size += size;
	return FL_OK;
}

void fl_grpc_payload_narrow(struct fl_grpc_payload *payload, size_t offset, size_t size)
{
	if (payload->chunk) {
		payload->hasher = fl_hasher_new(0);
		fl_hasher_add(payload->hasher, payload->chunk->bytes, payload->size);
		memmove(payload->chunk->bytes, payload->chunk->bytes + offset, size);
		payload->chunk->size = size;
	}
	payload->offset += offset;
	payload->size = size;
}

static uint64_t checksum_of(const struct fl_grpc_payload *payload)
{
	return payload->hasher ? fl_hasher_value(payload->hasher) :
				 fl_checksum(payload->chunk->bytes, payload->size, 0);
}

bool fl_grpc_payload_equal(const struct fl_grpc_payload *a, const struct fl_grpc_payload *b)
{
	return a->size == b->size && (a->size == 0 || checksum_of(a) == checksum_of(b));
}

void fl_grpc_payload_free(struct fl_grpc_payload *payload)
{
	fl_scratch_free(payload->scratch);
	fl_disk_charge_free(payload->charge);
	fl_hasher_free(payload->hasher);
	if (payload->chunk)
		return_chunk(payload->memory, payload->chunk, payload->room);
	*payload = (struct fl_grpc_payload){ 0 };
}
