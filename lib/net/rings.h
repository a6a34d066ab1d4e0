/* Shared memory that carries a local link's payloads: a ring of bytes for each direction.
 *
 * The segment holds only payload bytes, and its size is sealed. Each end keeps its own counts, and
 * learns the other's from checked lines on the link. So neither end can crash the other. */
#pragma once
#include <stdint.h>

#include "record/record.h"

#define FL_RING_SIZE ((size_t)512 << 10) /* Larger rings fall out of the cache. */
/* A smaller result crosses a socket in less time than it takes to make a segment. */
#define FL_WORTH_RINGS ((uint64_t)2 << 20)

/* One end's view. Zeroed, it has no segment. */
struct fl_rings {
	char *segment, *outgoing, *incoming;
	/* Outgoing bytes so far: those that we have put in, and that the other end has freed. */
	uint64_t put, freed;
	/* Incoming bytes so far: those that the other end has announced, that we have taken out,
	 * and that we have reported as freed. */
	uint64_t announced, taken, told;
};

/* For the server: make a segment, and return its descriptor, or -1. */
int fl_rings_create(struct fl_rings *rings);
/* For a caller: map the segment, if `fd` is one, and close that. */
void fl_rings_map(struct fl_rings *rings, int fd);
void fl_rings_close(struct fl_rings *rings);

static inline size_t fl_rings_room(const struct fl_rings *rings)
{
	return FL_RING_SIZE - (size_t)(rings->put - rings->freed);
}

/* Where the next bytes are put. This cuts *size to what fits in one piece, and counts it as put. */
char *fl_rings_put(struct fl_rings *rings, size_t *size);
/* Copy out up to `size` of the announced bytes, and return how many. */
size_t fl_rings_take(struct fl_rings *rings, char *to, size_t size);

/* Take in a data line's shared= and freed=. *shared gets the value of shared=. */
enum fl_code fl_rings_hear(struct fl_rings *rings, const struct fl_record *line, uint64_t *shared,
			   struct fl_error *err) FL_MUST_USE;
/* Whether enough was taken to be worth a line; and append that as freed=. */
bool fl_rings_should_tell(const struct fl_rings *rings);
void fl_rings_tell(struct fl_rings *rings, struct fl_buffer *line);
