#include "serve/grpc_payload.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/memory.h"

#define HUGE_PAGE ((size_t)2 << 20)
#define SCRATCH_NAME "the server's scratch file"

/* Faulting in small pages would cost more than receiving and reducing what they hold. */
static struct fl_chunk *new_chunk(size_t size)
{
	void *bytes;

	if (size < HUGE_PAGE || posix_memalign(&bytes, HUGE_PAGE, size) != 0)
		return fl_chunk_new(size);
	madvise(bytes, size, MADV_HUGEPAGE);
	return fl_chunk_adopt(bytes, size);
}

enum fl_code fl_grpc_payload_begin(struct fl_grpc_payload *payload, size_t size, uint64_t *budget,
				   struct fl_error *err)
{
	fl_grpc_payload_free(payload);
	if (size > *budget) {
		FL_TRY(fl_scratch_file(&payload->fd, err));
		payload->is_spooled = true;
	} else if (size > 0) {
		*payload = (struct fl_grpc_payload){ .chunk = new_chunk(size),
						     .budget = budget,
						     .charged = size };
		*budget -= size;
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
	if (payload->budget)
		*payload->budget += payload->charged;
	fl_chunk_release(payload->chunk);
	*payload = (struct fl_grpc_payload){ 0 };
}
