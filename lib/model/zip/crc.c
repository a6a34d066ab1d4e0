#include "model/zip/crc.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* Bounds memory. Parts past this limit are not kept, and fl_crc_finish reads their bytes again. */
#define PARTS_MAX 1024

struct fl_crc_part {
	uint64_t begin, end;
	uint32_t value;
};

static uint32_t joined(uint32_t value, const struct fl_crc_part *next)
{
	return fl_crc32_join(value, next->value, next->end - next->begin);
}

/* Set *at to the index where the part belongs. False if it overlaps another. */
static bool find_room(const struct fl_crc *crc, const struct fl_crc_part *part, size_t *at)
{
	for (*at = crc->count; *at > 0 && crc->parts[*at - 1].begin >= part->end;)
		--*at;
	return *at == 0 || crc->parts[*at - 1].end <= part->begin;
}

static void join_if_touching(struct fl_crc *crc, size_t at)
{
	if (at == 0 || at >= crc->count || crc->parts[at - 1].end != crc->parts[at].begin)
		return;

	struct fl_crc_part *part = &crc->parts[at];

	part[-1].value = joined(part[-1].value, part);
	part[-1].end = part->end;
	memmove(part, part + 1, (--crc->count - at) * sizeof(*part));
}

static void insert(struct fl_crc *crc, size_t at, const struct fl_crc_part *part)
{
	if (crc->count == PARTS_MAX)
		return;
	crc->parts = fl_grow(crc->parts, &crc->capacity, crc->count + 1, sizeof(*part));
	memmove(crc->parts + at + 1, crc->parts + at, (crc->count++ - at) * sizeof(*part));
	crc->parts[at] = *part;
	join_if_touching(crc, at + 1);
	join_if_touching(crc, at);
}

static void note(struct fl_crc *crc, const struct fl_crc_part part, bool is_write)
{
	size_t at;

	pthread_mutex_lock(&crc->lock);
	if (find_room(crc, &part, &at)) {
		insert(crc, at, &part);
	} else if (is_write) {
		crc->count = 0;
		insert(crc, 0, &part);
	}
	pthread_mutex_unlock(&crc->lock);
}

void fl_crc_note_known(struct fl_crc *crc, uint64_t begin, uint64_t end, uint32_t value)
{
	note(crc, (struct fl_crc_part){ begin, end, value }, false);
}

void fl_crc_note_read(struct fl_crc *crc, uint64_t offset, const void *bytes, size_t size)
{
	size_t at;

	pthread_mutex_lock(&crc->lock);

	const bool is_new = find_room(crc, &(struct fl_crc_part){ offset, offset + size }, &at);

	pthread_mutex_unlock(&crc->lock);
	if (is_new && size > 0)
		fl_crc_note_known(crc, offset, offset + size, fl_crc32(0, bytes, size));
}

void fl_crc_note_write(struct fl_crc *crc, uint64_t offset, const void *bytes, size_t size)
{
	if (size > 0)
		note(crc, (struct fl_crc_part){ offset, offset + size, fl_crc32(0, bytes, size) },
		     true);
}

static void extend(void *context, const void *bytes, size_t size)
{
	uint32_t *value = context;

	*value = fl_crc32(*value, bytes, size);
}

static enum fl_code fill_gaps(const struct fl_crc *crc, const struct fl_file *file, uint32_t *value,
			      struct fl_error *err)
{
	uint64_t at = crc->offset;

	*value = 0;
	for (size_t i = 0; i < crc->count; i++) {
		FL_TRY(fl_file_stream(file, at, crc->parts[i].begin - at, extend, value, err));
		*value = joined(*value, &crc->parts[i]);
		at = crc->parts[i].end;
	}
	return fl_file_stream(file, at, crc->offset + crc->size - at, extend, value, err);
}

enum fl_code fl_crc_finish(struct fl_crc *crc, const struct fl_file *file, uint32_t *value,
			   struct fl_error *err)
{
	pthread_mutex_lock(&crc->lock);

	const enum fl_code code = fill_gaps(crc, file, value, err);

	if (code == FL_OK && crc->size > 0) { /* Keep it as one part, which later reads skip. */
		crc->count = 0;
		insert(crc, 0,
		       &(struct fl_crc_part){ crc->offset, crc->offset + crc->size, *value });
	}
	pthread_mutex_unlock(&crc->lock);
	return code;
}

void fl_crc_free(struct fl_crc *crc)
{
	free(crc->parts);
}
