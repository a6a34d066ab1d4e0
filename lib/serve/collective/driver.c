#include "serve/collective/driver.h"

#include "base/clock.h"
#include "base/memory.h"

static void on_timer(int fd, short what, void *context)
{
	struct fl_participant *member = context;

	member->driver->calls->overdue(member->driver, member);
}

void fl_driver_admit(struct fl_driver *driver, struct fl_participant *member, double timeout)
{
	member->driver = driver;
	member->waits_since = fl_monotonic();
	member->timer = fl_event_new(driver->loop, -1, 0, on_timer, member);
	fl_event_after(member->timer, timeout);
}

static void clear_pending(struct fl_participant *member, bool *is_pending)
{
	if (!*is_pending)
		return;
	*is_pending = false;
	if (--member->driver->pending == 0)
		fl_event_soon(member->driver->advance);
}

void fl_participant_filled(struct fl_participant *member)
{
	clear_pending(member, &member->input_pending);
}

void fl_participant_drained(struct fl_participant *member)
{
	member->is_full = false;
	clear_pending(member, &member->room_pending);
}

static void clear_all_pending(struct fl_participant *member)
{
	clear_pending(member, &member->input_pending);
	clear_pending(member, &member->room_pending);
}

void fl_driver_release(struct fl_participant *member)
{
	clear_all_pending(member);
	fl_event_free(member->timer);
	member->timer = NULL;
	member->driver = NULL;
}

static void wait_if_full(struct fl_participant *member)
{
	member->room_pending = member->is_full;
	member->driver->pending += member->is_full;
}

void fl_driver_begin(struct fl_participant *member, const struct fl_head *head, bool send)
{
	member->front_end->begin(member, head, send);
	wait_if_full(member);
}

void fl_driver_want(struct fl_participant *member, void *bytes, size_t size)
{
	member->input_pending = true;
	member->driver->pending++;
	member->front_end->want(member, bytes, size);
}

void fl_driver_give(struct fl_participant *member, struct fl_chunk *chunk)
{
	if (member->call.skips_result || chunk->size == 0)
		return;
	member->is_full = !member->front_end->result(member, chunk);
	wait_if_full(member);
}

void fl_driver_halt(struct fl_participant *member)
{
	clear_all_pending(member);
	member->front_end->halt(member);
}

void fl_driver_commit(struct fl_participant *member, const struct fl_receipt *receipt)
{
	fl_driver_release(member);
	member->front_end->commit(member, receipt);
}

void fl_driver_fail(struct fl_participant *member, const struct fl_error *why)
{
	struct fl_error placed = *why;

	fl_call_prefix_error(&member->call, &placed);
	fl_driver_release(member);
	member->front_end->fail(member, &placed);
}

void fl_participant_leave(struct fl_participant *member)
{
	struct fl_driver *driver = member->driver;

	if (!driver)
		return;
	fl_driver_release(member);
	driver->calls->left(driver, member);
}

void fl_participant_restart_wait(struct fl_participant *member)
{
	member->waits_since = fl_monotonic();
}

double fl_participant_moved_at(const struct fl_participant *member, double since)
{
	const double moved_at = member->front_end->moved_at(member);

	return FL_MAX(moved_at, since);
}

bool fl_driver_extend(struct fl_participant *member, double moved_at)
{
	const double left = moved_at + member->call.timeout - fl_monotonic();

	if (left <= 0)
		return false;
	fl_event_after(member->timer, left);
	/* Sending to a member that holds the others up would count as its own progress. */
	if (!member->input_pending && !member->room_pending)
		member->front_end->keep_alive(member);
	return true;
}
