#include "net/rings.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "record/field.h"

#define SEGMENT_SIZE (2 * FL_RING_SIZE)
#define CACHE_LINE 64
#define SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

/* The first ring carries the caller's bytes. */
static bool map(struct fl_rings *rings, int fd, bool is_server)
{
	char *segment =
		mmap(NULL, SEGMENT_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);

	if (segment == MAP_FAILED)
		return false;
	*rings = (struct fl_rings){ segment, segment + is_server * FL_RING_SIZE,
				    segment + !is_server * FL_RING_SIZE };
	return true;
}

int fl_rings_create(struct fl_rings *rings)
{
	int fd = memfd_create("flpipe-rings", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd >= 0 && (fallocate(fd, 0, 0, SEGMENT_SIZE) != 0 ||
			fcntl(fd, F_ADD_SEALS, SEALS) != 0 || !map(rings, fd, true)))
		fl_close(&fd);
	return fd;
}

void fl_rings_map(struct fl_rings *rings, int fd)
{
	const int seals = fcntl(fd, F_GET_SEALS);

	if (!rings->segment && seals >= 0 && (seals & SEALS) == SEALS &&
	    lseek(fd, 0, SEEK_END) == (off_t)SEGMENT_SIZE)
		map(rings, fd, false);
	fl_close(&fd);
}

void fl_rings_close(struct fl_rings *rings)
{
	if (rings->segment)
		munmap(rings->segment, SEGMENT_SIZE);
	*rings = (struct fl_rings){ 0 };
}

static char *advance(char *ring, uint64_t *done, size_t most, size_t *size)
{
	const size_t at = *done % FL_RING_SIZE;

	*size = FL_MIN(FL_MIN(*size, most), FL_RING_SIZE - at);
	*done += *size;
	return ring + at;
}

char *fl_rings_put(struct fl_rings *rings, size_t *size)
{
	return advance(rings->outgoing, &rings->put, fl_rings_room(rings), size);
}

/* Copy a cache line at a time. For long copies glibc uses `rep movsb`, which AMD's CPUs run five
 * times slower when `to` lies just past a page's start, as a large malloc does. */
size_t fl_rings_take(struct fl_rings *rings, char *to, size_t size)
{
	const char *from =
		advance(rings->incoming, &rings->taken, rings->announced - rings->taken, &size);
	size_t done = 0;

	for (; size - done >= CACHE_LINE; done += CACHE_LINE) {
		memcpy(to + done, from + done, CACHE_LINE);
		atomic_signal_fence(memory_order_seq_cst); /* Or a compiler may join the copies. */
	}
	memcpy(to + done, from + done, size - done);
	return size;
}

enum fl_code fl_rings_hear(struct fl_rings *rings, const struct fl_record *line, uint64_t *shared,
			   struct fl_error *err)
{
	const uint64_t room = rings->segment ? FL_RING_SIZE - (rings->announced - rings->told) : 0;
	uint64_t freed = 0;

	*shared = 0;
	FL_TRY(fl_field_count(line, "shared", FL_OPTIONAL, room, shared, err));
	FL_TRY(fl_field_count(line, "freed", FL_OPTIONAL, rings->put - rings->freed, &freed, err));
	rings->announced += *shared;
	rings->freed += freed;
	return FL_OK;
}

bool fl_rings_should_tell(const struct fl_rings *rings)
{
	return rings->taken - rings->told >= FL_RING_SIZE / 4;
}

void fl_rings_tell(struct fl_rings *rings, struct fl_buffer *line)
{
	fl_put_u64(line, "freed", rings->taken - rings->told);
	rings->told = rings->taken;
}
