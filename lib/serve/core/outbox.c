#include "serve/core/outbox.h"

#include <stdlib.h>

#include "base/memory.h"

#define COPIED_CHUNK_MAX 1024
#define PIECES_WHEN_FULL 2
#define LINES_WHEN_FULL (16 << 10)
#define PARTS_MAX 9

struct fl_piece {
	struct fl_buffer lines;
	struct fl_chunk *chunk;
	STAILQ_ENTRY(fl_piece) queue;
};

void fl_outbox_init(struct fl_outbox *outbox)
{
	*outbox = (struct fl_outbox){ 0 };
	STAILQ_INIT(&outbox->pieces);
}

static void drop_first(struct fl_outbox *outbox)
{
	struct fl_piece *piece = STAILQ_FIRST(&outbox->pieces);

	STAILQ_REMOVE_HEAD(&outbox->pieces, queue);
	outbox->piece_count--;
	fl_buffer_free(&piece->lines);
	fl_chunk_release(piece->chunk);
	free(piece);
}

void fl_outbox_free(struct fl_outbox *outbox)
{
	while (!STAILQ_EMPTY(&outbox->pieces))
		drop_first(outbox);
	fl_buffer_free(&outbox->lines);
}

void fl_outbox_add(struct fl_outbox *outbox, struct fl_chunk *chunk)
{
	if (chunk->size <= COPIED_CHUNK_MAX) {
		fl_buffer_add(&outbox->lines, chunk->bytes, chunk->size);
		return;
	}

	struct fl_piece *piece = fl_alloc(1, sizeof(*piece));

	*piece = (struct fl_piece){ .lines = outbox->lines, .chunk = fl_chunk_hold(chunk) };
	outbox->lines = (struct fl_buffer){ 0 };
	STAILQ_INSERT_TAIL(&outbox->pieces, piece, queue);
	outbox->piece_count++;
}

bool fl_outbox_is_empty(const struct fl_outbox *outbox)
{
	return outbox->piece_count == 0 && outbox->lines.size == 0;
}

bool fl_outbox_is_full(const struct fl_outbox *outbox)
{
	return outbox->piece_count >= PIECES_WHEN_FULL || outbox->lines.size >= LINES_WHEN_FULL;
}

struct parts {
	struct iovec items[PARTS_MAX];
	size_t count, size, to_skip;
};

static void add_part(struct parts *parts, char *bytes, size_t size)
{
	const size_t skipped = FL_MIN(parts->to_skip, size);

	parts->to_skip -= skipped;
	if (size > skipped && parts->count < PARTS_MAX) {
		parts->items[parts->count++] = (struct iovec){ bytes + skipped, size - skipped };
		parts->size += size - skipped;
	}
}

static void drop_sent(struct fl_outbox *outbox)
{
	const struct fl_piece *first;

	while ((first = STAILQ_FIRST(&outbox->pieces))) {
		if (outbox->sent < first->lines.size + first->chunk->size)
			return;
		outbox->sent -= first->lines.size + first->chunk->size;
		drop_first(outbox);
	}
	if (outbox->sent == outbox->lines.size && outbox->lines.capacity > COPIED_CHUNK_MAX)
		fl_buffer_free(&outbox->lines);
	else if (outbox->sent > 0)
		fl_buffer_drop(&outbox->lines, outbox->sent);
	outbox->sent = 0;
}

bool fl_outbox_flush(struct fl_outbox *outbox, struct fl_link *link, bool *moved)
{
	struct fl_error unused;

	*moved = false;
	while (!fl_outbox_is_empty(outbox)) {
		struct parts parts = { .to_skip = outbox->sent };
		size_t sent;

		for (const struct fl_piece *piece = STAILQ_FIRST(&outbox->pieces); piece;
		     piece = STAILQ_NEXT(piece, queue)) {
			add_part(&parts, piece->lines.data, piece->lines.size);
			add_part(&parts, piece->chunk->bytes, piece->chunk->size);
		}
		add_part(&parts, outbox->lines.data, outbox->lines.size);
		if (fl_link_write(link, parts.items, parts.count, &sent, &unused) != FL_OK)
			return false;
		*moved |= sent > 0;
		outbox->sent += sent;
		drop_sent(outbox);
		/* Under TLS a short write need not mean that the socket is full. */
		if (sent == 0 || (sent < parts.size && !link->tls))
			break;
	}
	return true;
}
