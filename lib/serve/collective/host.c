#include "serve/collective/host.h"

#include "base/clock.h"
#include "base/memory.h"

static void on_timer(int fd, short what, void *context)
{
	struct fl_participant *member = context;

	member->host->calls->overdue(member->host, member);
}

void fl_host_admit(struct fl_host *host, struct fl_participant *member, double patience)
{
	member->host = host;
	member->waits_since = fl_monotonic();
	member->timer = fl_event_new(host->loop, -1, 0, on_timer, member);
	fl_event_after(member->timer, patience);
}

static void settle(struct fl_participant *member, bool *debt)
{
	if (!*debt)
		return;
	*debt = false;
	if (--member->host->debts == 0)
		fl_event_soon(member->host->go);
}

void fl_participant_filled(struct fl_participant *member)
{
	settle(member, &member->owes_input);
}

void fl_participant_drained(struct fl_participant *member)
{
	member->is_full = false;
	settle(member, &member->owes_room);
}

static void forgive(struct fl_participant *member)
{
	settle(member, &member->owes_input);
	settle(member, &member->owes_room);
}

void fl_host_release(struct fl_participant *member)
{
	forgive(member);
	fl_event_free(member->timer);
	member->timer = NULL;
	member->host = NULL;
}

static void charge_if_full(struct fl_participant *member)
{
	member->owes_room = member->is_full;
	member->host->debts += member->is_full;
}

void fl_host_begin(struct fl_participant *member, const struct fl_head *head, bool send)
{
	member->front_end->begin(member, head, send);
	charge_if_full(member);
}

void fl_host_want(struct fl_participant *member, void *bytes, size_t size)
{
	member->owes_input = true;
	member->host->debts++;
	member->front_end->want(member, bytes, size);
}

void fl_host_give(struct fl_participant *member, struct fl_chunk *chunk)
{
	if (member->call.skips_result || chunk->size == 0)
		return;
	member->is_full = !member->front_end->result(member, chunk);
	charge_if_full(member);
}

void fl_host_halt(struct fl_participant *member)
{
	forgive(member);
	member->front_end->halt(member);
}

void fl_host_commit(struct fl_participant *member, const struct fl_receipt *receipt)
{
	fl_host_release(member);
	member->front_end->commit(member, receipt);
}

void fl_host_fail(struct fl_participant *member, const struct fl_error *why)
{
	struct fl_error placed = *why;

	fl_call_place(&member->call, &placed);
	fl_host_release(member);
	member->front_end->fail(member, &placed);
}

void fl_participant_leave(struct fl_participant *member)
{
	struct fl_host *host = member->host;

	if (!host)
		return;
	fl_host_release(member);
	host->calls->left(host, member);
}

void fl_participant_prolong(struct fl_participant *member)
{
	member->waits_since = fl_monotonic();
}

double fl_participant_moved_at(const struct fl_participant *member, double since)
{
	const double moved_at =
		member->front_end->moved_at ? member->front_end->moved_at(member) : 0;

	return FL_MAX(moved_at, since);
}

bool fl_host_extend(struct fl_participant *member, double moved_at)
{
	const double left = moved_at + member->call.timeout - fl_monotonic();

	if (left <= 0)
		return false;
	fl_event_after(member->timer, left);
	/* Words to one that holds the rest up would pass for its own progress. */
	if (member->front_end->reassure && !member->owes_input && !member->owes_room)
		member->front_end->reassure(member);
	return true;
}
