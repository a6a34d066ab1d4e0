#include "serve/collective/mismatch.h"

#include "base/memory.h"

/* A rank that was not told may be the first caller of a corrected job. Its call is held this long
 * before it fails, in case a rank that was told starts afresh and so ends the mismatch. */
#define RESTART_WAIT 1.0

static bool all_were_told(const struct fl_collective *mismatch)
{
	for (uint32_t rank = 0; rank < mismatch->size; rank++)
		if (!mismatch->slots[rank].was_told)
			return false;
	return true;
}

static void on_left(struct fl_driver *driver, struct fl_participant *member)
{
	fl_rank_slot_vacate(FL_OWNER(driver, struct fl_collective, driver), member->call.rank);
}

static void tell(struct fl_collective *mismatch, struct fl_participant *member)
{
	mismatch->slots[member->call.rank].was_told = true;
	fl_driver_fail(member, mismatch->mismatch);
}

static void on_overdue(struct fl_driver *driver, struct fl_participant *member)
{
	struct fl_collective *mismatch = FL_OWNER(driver, struct fl_collective, driver);

	tell(mismatch, fl_rank_slot_vacate(mismatch, member->call.rank));
	if (all_were_told(mismatch))
		fl_collective_free(mismatch);
}

static void on_expiry(int fd, short what, void *context)
{
	struct fl_collective *mismatch = context;

	if (mismatch->present > 0)
		fl_event_after(mismatch->timer, RESTART_WAIT);
	else
		fl_collective_free(mismatch);
}

void fl_mismatch_start(struct fl_collective *collective, struct fl_participant *newcomer,
		       const struct fl_error *why)
{
	static const struct fl_driver_calls calls = { .left = on_left, .overdue = on_overdue };
	struct fl_call terms = collective->terms;

	terms.size = FL_MAX(terms.size, newcomer->call.size);

	struct fl_collective *mismatch =
		fl_collective_open(collective->group, &terms, &calls, on_expiry, on_expiry);

	mismatch->mismatch = fl_alloc(1, sizeof(*why));
	*mismatch->mismatch = *why;
	for (uint32_t rank = 0; rank < collective->size; rank++)
		mismatch->slots[rank].was_told = collective->slots[rank].member != NULL;
	fl_collective_fail(collective, why);
	tell(mismatch, newcomer);
	if (all_were_told(mismatch))
		fl_collective_free(mismatch);
	else
		fl_event_after(mismatch->timer, terms.timeout);
}

enum fl_mismatch_outcome fl_mismatch_offer(struct fl_collective *mismatch,
					   struct fl_participant *member)
{
	const uint32_t rank = member->call.rank;

	if (rank < mismatch->size && mismatch->slots[rank].member)
		tell(mismatch, fl_rank_slot_vacate(mismatch, rank));
	if (rank < mismatch->size && !mismatch->slots[rank].was_told) {
		fl_rank_slot_fill(mismatch, member, FL_MIN(RESTART_WAIT, member->call.timeout));
		return FL_MISMATCH_TAKES_CALL;
	}
	if (member->call.continues || rank >= mismatch->size)
		return FL_MISMATCH_IGNORES_CALL;
	return FL_MISMATCH_IS_OVER;
}
