#include "serve/collective/replay.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "serve/collective/stored.h"

/* When many ranks ask at once, each gets smaller blocks. */
#define BLOCKS_TOTAL ((size_t)4 << 20)
#define BLOCK_MIN ((size_t)4 << 10)

struct replay {
	struct fl_driver driver;
	struct fl_participant *member; /* NULL once it has left. */
	struct fl_server *server;
	struct fl_job job;
	bool is_on_worker, must_sync;
	char *path;
	struct fl_stored stored;
	struct fl_contribution given; /* is_used is cleared once the payload has matched. */
	struct fl_hasher *hasher;
	struct fl_chunk *chunk;
	uint64_t done; /* Bytes of the payload checked, and then of the result read. */
	double stepped_at;
	enum fl_code code;
	struct fl_error err;
};

static void destroy(struct replay *replay)
{
	replay->server->replays--;
	fl_event_free(replay->driver.advance);
	fl_stored_close(&replay->stored);
	fl_hasher_free(replay->hasher);
	fl_chunk_release(replay->chunk);
	free(replay->path);
	free(replay);
}

static void on_left(struct fl_driver *driver, struct fl_participant *member)
{
	struct replay *replay = FL_OWNER(driver, struct replay, driver);

	replay->member = NULL;
	if (!replay->is_on_worker)
		destroy(replay);
}

static void fail(struct replay *replay)
{
	fl_driver_fail(replay->member, &replay->err);
	destroy(replay);
}

static void on_overdue(struct fl_driver *driver, struct fl_participant *member)
{
	struct replay *replay = FL_OWNER(driver, struct replay, driver);

	if (driver->pending == 0) {
		fl_event_after(member->timer, FL_MAX(member->call.timeout, 1));
	} else if (!fl_driver_extend(member, fl_participant_moved_at(member, replay->stepped_at))) {
		fl_error_set(&replay->err, FL_ELATER, "nothing moved for %gs",
			     member->call.timeout);
		fail(replay);
	}
}

static void submit(struct replay *replay, void (*run)(struct fl_job *),
		   void (*done)(struct fl_job *))
{
	replay->job = (struct fl_job){ .run = run, .done = done };
	replay->is_on_worker = true;
	fl_workers_submit(replay->server->workers, &replay->job);
}

/* Returns NULL after freeing the replay, if its member has left or the job failed. */
static struct replay *back_from_worker(struct fl_job *job)
{
	struct replay *replay = FL_OWNER(job, struct replay, job);

	replay->is_on_worker = false;
	replay->stepped_at = fl_monotonic();
	if (!replay->member)
		destroy(replay);
	else if (replay->code != FL_OK)
		fail(replay);
	else
		return replay;
	return NULL;
}

static void new_chunk(struct replay *replay, uint64_t length)
{
	const size_t share = FL_MAX(BLOCKS_TOTAL / replay->server->replays, BLOCK_MIN);

	fl_chunk_release(replay->chunk);
	replay->chunk = fl_chunk_new(FL_MIN(FL_MIN(share, FL_BLOCK_SIZE), length - replay->done));
}

static void read_result(struct fl_job *job)
{
	struct replay *replay = FL_OWNER(job, struct replay, job);
	const struct fl_stored *stored = &replay->stored;
	const struct fl_chunk *chunk = replay->chunk;

	replay->code = fl_pread_all(stored->fd, replay->path, chunk->bytes, chunk->size,
				    stored->offset + replay->done, &replay->err);
	if (replay->code != FL_OK)
		return;
	fl_hasher_add(replay->hasher, chunk->bytes, chunk->size);
	replay->done += chunk->size;
	if (replay->done == stored->head.length &&
	    fl_hasher_value(replay->hasher) != stored->receipt.checksum)
		replay->code = fl_fail(&replay->err, FL_EDATA,
				       "%s: damaged: the result fails its checksum", replay->path);
}

static void give_result(struct fl_job *job)
{
	struct replay *replay = back_from_worker(job);

	if (!replay)
		return;
	fl_driver_give(replay->member, replay->chunk);
	fl_event_soon(replay->driver.advance);
}

static enum fl_code refuse_changed(struct replay *replay, const char *what)
{
	return fl_fail(&replay->err, FL_EDATA,
		       "rank %" PRIu32
		       " gave another %s when this seq was committed; use a new seq",
		       replay->member->call.rank, what);
}

/* Hash the block that has come, and ask for the next. False if the replay failed and is freed. */
static bool check_payload(struct replay *replay)
{
	const struct fl_chunk *block =
		replay->member->payload ? replay->member->payload : replay->chunk;

	if (block) {
		fl_hasher_add(replay->hasher, block->bytes, block->size);
		replay->done += block->size;
	}
	if (replay->done < replay->given.length) {
		new_chunk(replay, replay->given.length);
		fl_driver_want(replay->member, replay->chunk->bytes, replay->chunk->size);
		return true;
	}
	if (fl_hasher_value(replay->hasher) != replay->given.checksum) {
		refuse_changed(replay, "payload");
		fail(replay);
		return false;
	}
	replay->given.is_used = false;
	replay->done = 0;
	fl_hasher_reset(replay->hasher, 0);
	return true;
}

static void advance(int fd, short what, void *context)
{
	struct replay *replay = context;

	if (replay->is_on_worker || replay->driver.pending > 0)
		return;
	replay->stepped_at = fl_monotonic();
	if (replay->given.is_used && (!check_payload(replay) || replay->given.is_used))
		return;
	if (replay->done < replay->stored.head.length && !replay->member->call.skips_result) {
		new_chunk(replay, replay->stored.head.length);
		submit(replay, read_result, give_result);
	} else {
		fl_driver_commit(replay->member, &replay->stored.receipt);
		destroy(replay);
	}
}

static enum fl_code check_lengths(struct replay *replay)
{
	const struct fl_call *call = &replay->member->call;
	struct fl_call other = replay->stored.terms;

	for (other.rank = 0; call->is_fixed && other.rank < other.size; other.rank++) {
		other.length = replay->stored.contributions[other.rank].length;
		FL_TRY(fl_call_compare_length(call, &other, &replay->err));
	}
	return FL_OK;
}

static enum fl_code check_call(struct replay *replay)
{
	const struct fl_call *call = &replay->member->call;
	struct fl_stored *stored = &replay->stored;
	struct fl_error *err = &replay->err;

	if (call->fetch && call->kind != stored->terms.kind)
		return fl_fail(err, FL_EDATA, "it is the result of fl-%s, not of fl-%s",
			       fl_call_kinds[stored->terms.kind], fl_call_kinds[call->kind]);
	if (call->fetch) {
		stored->head.layout = stored->terms.layout;
		return FL_OK;
	}
	stored->terms.quorum = call->quorum; /* After the commit, any quorum will do. */
	if (!replay->member->is_checked && fl_call_compare(call, &stored->terms, err) != FL_OK)
		return fl_fail_at(err, "committed already");
	FL_TRY(check_lengths(replay));

	const struct fl_contribution *given = &stored->contributions[call->rank];

	stored->receipt.is_late = !given->is_used;
	if (!given->is_used)
		return FL_OK;
	if (given->length != fl_call_payload(call))
		return refuse_changed(replay, "payload");
	if (given->weight != (call->has_weight ? call->weight : 1))
		return refuse_changed(replay, "weight");
	replay->given = *given;
	return FL_OK;
}

static void open_result(struct fl_job *job)
{
	struct replay *replay = FL_OWNER(job, struct replay, job);

	replay->code = fl_stored_open(&replay->stored, replay->path, &replay->err);
	if (replay->code == FL_ENOINPUT)
		fl_error_set(&replay->err, FL_EDATA, "the server no longer keeps its result");
	else if (replay->code == FL_OK && replay->must_sync)
		replay->code = fl_sync_parent(replay->path, &replay->err);
}

static void begin(struct fl_job *job)
{
	struct replay *replay = back_from_worker(job);

	if (!replay)
		return;
	if (check_call(replay) != FL_OK) {
		fail(replay);
		return;
	}

	struct fl_participant *member = replay->member;

	fl_layout_free(&member->layout);
	fl_driver_begin(member, &replay->stored.head, replay->given.length > 0 && !member->payload);
	fl_stored_free_notes(&replay->stored);
	fl_event_soon(replay->driver.advance);
}

void fl_replay_start(struct fl_group *group, struct fl_participant *member)
{
	static const struct fl_driver_calls calls = { .left = on_left, .overdue = on_overdue };
	struct fl_server *server = group->server;
	struct replay *replay = fl_alloc(1, sizeof(*replay));

	replay->driver = (struct fl_driver){ .calls = &calls, .loop = server->loop };
	replay->driver.advance = fl_event_new(server->loop, -1, 0, advance, replay);
	replay->member = member;
	replay->server = server;
	server->replays++;
	replay->path = fl_kept_results_use(&group->results, member->call.seq);
	replay->must_sync = server->spool.sync && group->results.is_inherited;
	replay->hasher = fl_hasher_new(0);
	fl_driver_admit(&replay->driver, member, member->call.timeout);
	submit(replay, open_result, begin);
}
