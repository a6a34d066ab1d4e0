/* The CRC-32 of a range of a file, joined from the parts that threads read or write anyway. */
#pragma once
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

#include "base/crc32.h"
#include "model/file.h"

/* Set `offset` and `size`, and zero the rest. */
struct fl_crc {
	uint64_t offset, size;
	pthread_mutex_t lock;
	struct fl_crc_part *parts; /* Ranges whose CRC is known, in order and joined if adjacent. */
	size_t count, capacity;
};

/* Note bytes read or written at `offset` in the file, from any thread. A read that overlaps a known
 * part is ignored, and a write that does so discards all known parts. */
void fl_crc_note_read(struct fl_crc *crc, uint64_t offset, const void *bytes, size_t size);
void fl_crc_note_write(struct fl_crc *crc, uint64_t offset, const void *bytes, size_t size);
/* The same as a read, for a range whose CRC is known. */
void fl_crc_note_known(struct fl_crc *crc, uint64_t begin, uint64_t end, uint32_t value);
/* The CRC of the whole range. What was never noted is read from `file`. */
enum fl_code fl_crc_finish(struct fl_crc *crc, const struct fl_file *file, uint32_t *value,
			   struct fl_error *err) FL_MUST_USE;
void fl_crc_free(struct fl_crc *crc);
