#include "serve/core/scratch.h"

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/owner.h"

#define NAME "the server's scratch file"
#define BACKLOG ((size_t)256 << 10)

struct fl_scratch {
	struct fl_workers *workers;
	void (*on_room)(void *context);
	void *context;
	struct fl_buffer backlog;
	struct fl_scratch_read read;
	bool is_busy, is_freed, is_read_stale;
	struct fl_error failure;

	/* While is_busy, these belong to the job. */
	struct fl_job job;
	int fd;
	struct fl_buffer block;
	uint64_t offset;
	struct fl_error outcome;
};

static struct fl_scratch *scratch_of(struct fl_job *job)
{
	return FL_OWNER(job, struct fl_scratch, job);
}

static void write_block(struct fl_job *job)
{
	struct fl_scratch *scratch = scratch_of(job);

	if (scratch->fd < 0)
		scratch->outcome.code = fl_scratch_file(&scratch->fd, &scratch->outcome);
	if (scratch->outcome.code == FL_OK)
		scratch->outcome.code = fl_write_all(scratch->fd, NAME, scratch->block.data,
						     scratch->block.size, &scratch->outcome);
}

static void read_block(struct fl_job *job)
{
	struct fl_scratch *scratch = scratch_of(job);

	if (scratch->outcome.code == FL_OK)
		scratch->outcome.code =
			fl_pread_all(scratch->fd, NAME, scratch->block.data, scratch->block.size,
				     scratch->offset, &scratch->outcome);
}

/* Closing runs on a worker too, since freeing a large file's blocks is slow. */
static void close_file(struct fl_job *job)
{
	fl_close(&scratch_of(job)->fd);
}

static void on_closed(struct fl_job *job)
{
	fl_buffer_free(&scratch_of(job)->backlog);
	free(scratch_of(job));
}

static void on_done(struct fl_job *job);

static void advance(struct fl_scratch *scratch)
{
	if (scratch->is_busy)
		return;
	if (scratch->is_freed) {
		scratch->job = (struct fl_job){ close_file, on_closed };
	} else if (scratch->backlog.size > 0) {
		scratch->block = scratch->backlog;
		scratch->backlog = (struct fl_buffer){ 0 };
		scratch->job = (struct fl_job){ write_block, on_done };
	} else if (scratch->read.done) {
		fl_buffer_reserve(&scratch->block, scratch->read.size);
		fl_buffer_resize(&scratch->block, scratch->read.size);
		scratch->offset = scratch->read.offset;
		scratch->is_read_stale = false;
		scratch->job = (struct fl_job){ read_block, on_done };
	} else {
		return;
	}
	scratch->is_busy = true;
	fl_workers_submit(scratch->workers, &scratch->job);
}

static void finish_read(struct fl_scratch *scratch)
{
	const struct fl_scratch_read read = scratch->read;

	scratch->read = (struct fl_scratch_read){ 0 };
	if (!scratch->failure.code)
		memcpy(read.bytes, scratch->block.data, read.size);
	read.done(read.context, scratch->failure.code ? &scratch->failure : NULL);
}

/* is_busy stays set during the callbacks, which may add, read or free the scratch file. */
static void on_done(struct fl_job *job)
{
	struct fl_scratch *scratch = scratch_of(job);

	if (scratch->outcome.code != FL_OK)
		scratch->failure = scratch->outcome;
	if (!scratch->is_freed && job->run == write_block)
		scratch->on_room(scratch->context);
	else if (!scratch->is_freed && !scratch->is_read_stale)
		finish_read(scratch);
	fl_buffer_free(&scratch->block);
	scratch->is_busy = false;
	advance(scratch);
}

struct fl_scratch *fl_scratch_new(struct fl_workers *workers, void (*on_room)(void *context),
				  void *context)
{
	struct fl_scratch *scratch = fl_alloc(1, sizeof(*scratch));

	*scratch = (struct fl_scratch){ workers, on_room, context, .fd = -1 };
	return scratch;
}

void fl_scratch_free(struct fl_scratch *scratch)
{
	if (!scratch)
		return;
	scratch->is_freed = true;
	advance(scratch);
}

enum fl_code fl_scratch_add(struct fl_scratch *scratch, const void *bytes, size_t size,
			    struct fl_error *err)
{
	if (scratch->failure.code) {
		*err = scratch->failure;
		return fl_failure(err);
	}
	fl_buffer_add(&scratch->backlog, bytes, size);
	advance(scratch);
	return FL_OK;
}

bool fl_scratch_is_full(const struct fl_scratch *scratch)
{
	return scratch->backlog.size >= BACKLOG;
}

void fl_scratch_read(struct fl_scratch *scratch, struct fl_scratch_read read)
{
	scratch->read = read;
	scratch->is_read_stale = true;
	advance(scratch);
}
