#include "serve/collective/collective.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "serve/collective/mismatch.h"
#include "serve/collective/transfer.h"

/* A quorum goes on without a rank that stalls for the grace, or for this long if that is more. */
#define SHORTEST_STALL 2.0

static double stall_limit(const struct fl_collective *collective)
{
	return FL_MAX(collective->terms.grace, SHORTEST_STALL);
}

static bool is_quorum(const struct fl_collective *collective, uint32_t count)
{
	return collective->terms.quorum > 0 && count >= collective->terms.quorum;
}

static bool is_pending(const struct fl_participant *member)
{
	return member && (member->input_pending || member->room_pending);
}

/* When the transfer last moved. Bytes count too, since a slow link's steps are far apart. */
static double moved_at(const struct fl_collective *collective)
{
	double latest = fl_transfer_stepped_at(collective->transfer);

	for (uint32_t rank = 0; rank < collective->size; rank++)
		if (is_pending(collective->slots[rank].member))
			latest = fl_participant_moved_at(collective->slots[rank].member, latest);
	return latest;
}

/* Check the ranks' lengths against the root's in a broadcast, and in an allgather against that of
 * the first rank that demands one. */
static enum fl_code compare_lengths(const struct fl_collective *collective, struct fl_error *err)
{
	const struct fl_call *terms = &collective->terms;
	const struct fl_rank_slot *slots = collective->slots;

	for (uint32_t rank = 0; rank < collective->size; rank++) {
		const struct fl_call *call = &slots[rank].member->call;

		FL_TRY(fl_call_compare_length(call, &slots[terms->root].member->call, err));
		if (terms->kind == FL_ALLGATHER && call->is_fixed) {
			for (uint32_t other = 0; other < collective->size; other++)
				FL_TRY(fl_call_compare_length(call, &slots[other].member->call,
							      err));
			break;
		}
	}
	return FL_OK;
}

static void start(struct fl_collective *collective, bool with_stalled)
{
	struct fl_error why;

	if (collective->terms.kind != FL_ALLREDUCE && compare_lengths(collective, &why) != FL_OK) {
		fl_collective_fail(collective, &why);
		return;
	}
	for (struct fl_rank_slot *slot = collective->slots;
	     slot < collective->slots + collective->size; slot++) {
		slot->is_stalled &= !with_stalled;
		slot->takes_part = slot->member && !slot->is_stalled;
	}
	if (collective->terms.quorum)
		fl_event_after(collective->timer, stall_limit(collective));
	fl_transfer_start(collective);
}

/* After a rank has come or gone: start, time the grace, or free a collective that is empty. */
static void start_if_ready(struct fl_collective *collective)
{
	if (collective->transfer)
		return;
	if (collective->present == 0)
		fl_collective_free(collective);
	else if (collective->present == collective->size)
		start(collective, true);
	else if (!is_quorum(collective, collective->present))
		event_del(collective->timer);
	else if (!evtimer_pending(collective->timer, NULL))
		fl_event_after(collective->timer, collective->terms.grace);
}

static void drop_transfer(struct fl_collective *collective, const char *reason)
{
	const double last_moved = moved_at(collective);

	fl_put(fl_collective_log(collective, "interrupted"), "message", reason);
	fl_server_log_end(collective->group->server);
	for (struct fl_rank_slot *slot = collective->slots;
	     slot < collective->slots + collective->size; slot++) {
		if (slot->member)
			slot->member->waits_since = FL_MAX(slot->member->waits_since, last_moved);
		if (slot->takes_part)
			fl_driver_halt(slot->member);
		slot->takes_part = false;
	}
	event_del(collective->timer);
	fl_transfer_drop(collective->transfer);
	collective->transfer = NULL;
}

/* The caller must then release or fail the member, and call start_if_ready. */
static void remove_rank(struct fl_collective *collective, uint32_t rank, const char *what_it_did)
{
	const bool took_part = collective->slots[rank].takes_part;
	char reason[64];

	fl_rank_slot_vacate(collective, rank);
	if (took_part && !fl_transfer_is_committing(collective->transfer)) {
		snprintf(reason, sizeof(reason), "rank %" PRIu32 " %s", rank, what_it_did);
		drop_transfer(collective, reason);
	}
}

static void on_left(struct fl_driver *driver, struct fl_participant *member)
{
	struct fl_collective *collective = FL_OWNER(driver, struct fl_collective, driver);

	remove_rank(collective, member->call.rank, "left");
	start_if_ready(collective);
}

/* Mark the ranks that have held the transfer up since `still_since`. Returns how many remain. */
static uint32_t mark_stalled(struct fl_collective *collective, double still_since)
{
	const double stepped_at = fl_transfer_stepped_at(collective->transfer);
	uint32_t others = 0;

	for (struct fl_rank_slot *slot = collective->slots;
	     slot < collective->slots + collective->size; slot++) {
		if (slot->takes_part)
			slot->is_stalled =
				is_pending(slot->member) &&
				fl_participant_moved_at(slot->member, stepped_at) <= still_since;
		others += slot->member && !slot->is_stalled;
	}
	return others;
}

static bool has_stalled_part(const struct fl_collective *collective)
{
	for (uint32_t rank = 0; rank < collective->size; rank++)
		if (collective->slots[rank].takes_part && collective->slots[rank].is_stalled)
			return true;
	return false;
}

/* Restart the transfer without its stalled ranks, if a quorum remains. Returns whether it did. */
static bool leave_stalled_behind(struct fl_collective *collective, double still_for)
{
	if (!is_quorum(collective, mark_stalled(collective, fl_monotonic() - still_for)) ||
	    !has_stalled_part(collective))
		return false;
	drop_transfer(collective, "the quorum goes on without stalled ranks");
	for (uint32_t rank = 0; rank < collective->size; rank++)
		if (collective->slots[rank].member)
			collective->slots[rank].member->waits_since = fl_monotonic();
	start(collective, false);
	return true;
}

static void on_timer(int fd, short what, void *context)
{
	struct fl_collective *collective = context;

	if (!collective->transfer)
		start(collective, true);
	else if (!leave_stalled_behind(collective, stall_limit(collective)))
		fl_event_after(collective->timer, stall_limit(collective) / 4);
}

static void on_overdue(struct fl_driver *driver, struct fl_participant *member)
{
	struct fl_collective *collective = FL_OWNER(driver, struct fl_collective, driver);
	const uint32_t rank = member->call.rank;
	const double since = collective->transfer ? moved_at(collective) : 0;
	struct fl_error why;

	if (fl_driver_extend(member, FL_MAX(since, member->waits_since)))
		return;
	/* Rather than fail a rank that a quorum could serve, cut the grace short. */
	fl_event_after(member->timer, FL_MAX(member->call.timeout, SHORTEST_STALL));
	if (collective->transfer && leave_stalled_behind(collective, member->call.timeout))
		return;
	if (!collective->transfer && is_quorum(collective, collective->present)) {
		start(collective, true);
		return;
	}

	const bool is_to_blame = collective->slots[rank].is_stalled;

	fl_collective_explain_wait(collective, member, &why);
	fl_collective_log_failure(collective, &why);
	remove_rank(collective, rank, "gave up");
	collective->slots[rank].gave_up = !is_to_blame;
	fl_driver_fail(member, &why);
	start_if_ready(collective);
}

static void displace(struct fl_collective *collective, uint32_t rank)
{
	struct fl_participant *old = collective->slots[rank].member;
	struct fl_error why;

	fl_error_set(&why, FL_EDATA, "another caller has taken rank %" PRIu32, rank);
	fl_collective_log_failure(collective, &why);
	remove_rank(collective, rank, "was taken by another caller");
	fl_driver_fail(old, &why);
}

/* False if the member disagreed and has failed: alone during a transfer, else with all the others.
 * If it replaces the only member, *collective is freed and set to NULL, so that it sets new
 * terms. */
static bool admits(struct fl_collective **collective, struct fl_participant *member)
{
	const uint32_t rank = member->call.rank;
	const bool is_taken = rank < (*collective)->size && (*collective)->slots[rank].member;
	struct fl_error why;
	const bool agrees = fl_call_compare(&member->call, &(*collective)->terms, &why) == FL_OK;

	if (!agrees && (*collective)->transfer) {
		fl_collective_log_failure(*collective, &why);
		fl_driver_fail(member, &why);
		return false;
	}
	if (is_taken)
		displace(*collective, rank);
	if ((*collective)->present == 0 && !(*collective)->transfer) {
		fl_collective_free(*collective);
		*collective = NULL;
	} else if (!agrees) {
		fl_mismatch_start(*collective, member, &why);
		return false;
	}
	return true;
}

void fl_collective_join(struct fl_group *group, struct fl_collective *collective,
			struct fl_participant *member)
{
	static const struct fl_driver_calls calls = { .left = on_left, .overdue = on_overdue };

	if (collective && !admits(&collective, member))
		return;
	if (!collective) {
		collective = fl_collective_open(group, &member->call, &calls, fl_transfer_advance,
						on_timer);
		collective->layout = member->layout;
		member->layout = (struct fl_layout){ 0 };
	}
	fl_layout_free(&member->layout);
	member->is_checked = true;
	fl_rank_slot_fill(collective, member, member->call.timeout);
	start_if_ready(collective);
}
