#include "serve/collective/mismatch.h"

#include <stdlib.h>

#include "base/memory.h"
#include "serve/collective/collective.h"

/* A rank that was not told may be the first of a corrected job. The others then follow soon. */
#define BENEFIT_OF_THE_DOUBT 1.0

static bool is_settled(const struct fl_collective *quarrel)
{
	for (uint32_t rank = 0; rank < quarrel->size; rank++)
		if (!quarrel->seats[rank].was_told)
			return false;
	return true;
}

static void on_left(struct fl_host *host, struct fl_participant *member)
{
	fl_seat_vacate(FL_OWNER(host, struct fl_collective, host), member->call.rank);
}

static void tell(struct fl_collective *quarrel, struct fl_participant *member)
{
	quarrel->seats[member->call.rank].was_told = true;
	fl_host_fail(member, quarrel->quarrel);
}

static void on_overdue(struct fl_host *host, struct fl_participant *member)
{
	struct fl_collective *quarrel = FL_OWNER(host, struct fl_collective, host);

	tell(quarrel, fl_seat_vacate(quarrel, member->call.rank));
	if (is_settled(quarrel))
		fl_collective_free(quarrel);
}

static void on_expiry(int fd, short what, void *context)
{
	struct fl_collective *quarrel = context;

	if (quarrel->seated > 0)
		fl_event_after(quarrel->timer, BENEFIT_OF_THE_DOUBT);
	else
		fl_collective_free(quarrel);
}

void fl_quarrel_start(struct fl_collective *collective, struct fl_participant *newcomer,
		      const struct fl_error *why)
{
	static const struct fl_host_calls calls = { .left = on_left, .overdue = on_overdue };
	struct fl_call terms = collective->terms;

	terms.size = FL_MAX(terms.size, newcomer ? newcomer->call.size : 0);

	struct fl_collective *quarrel =
		fl_collective_open(collective->group, &terms, &calls, on_expiry, on_expiry);

	quarrel->quarrel = fl_alloc(1, sizeof(*why));
	*quarrel->quarrel = *why;
	for (uint32_t rank = 0; rank < collective->size; rank++)
		quarrel->seats[rank].was_told = collective->seats[rank].member != NULL;
	fl_collective_fail(collective, why);
	if (newcomer)
		tell(quarrel, newcomer);
	if (is_settled(quarrel))
		fl_collective_free(quarrel);
	else
		fl_event_after(quarrel->timer, terms.timeout);
}

static void end(struct fl_collective *quarrel)
{
	struct fl_group *group = quarrel->group;
	struct fl_seat *seats = quarrel->seats;
	const uint32_t size = quarrel->size;

	for (uint32_t rank = 0; rank < size; rank++)
		if (seats[rank].member)
			fl_host_release(seats[rank].member);
	quarrel->seats = NULL;
	fl_collective_free(quarrel);
	for (uint32_t rank = 0; rank < size; rank++)
		if (seats[rank].member)
			fl_group_route(group, seats[rank].member);
	free(seats);
}

enum fl_quarrel_verdict fl_quarrel_meet(struct fl_collective *quarrel,
					struct fl_participant *member)
{
	const uint32_t rank = member->call.rank;

	if (rank < quarrel->size && quarrel->seats[rank].member)
		tell(quarrel, fl_seat_vacate(quarrel, rank));
	if (rank < quarrel->size && !quarrel->seats[rank].was_told) {
		fl_seat_take(quarrel, member, FL_MIN(BENEFIT_OF_THE_DOUBT, member->call.timeout));
		return FL_QUARREL_TAKES_IT;
	}
	if (member->call.continues || rank >= quarrel->size)
		return FL_QUARREL_PASSES;
	end(quarrel);
	return FL_QUARREL_ENDS;
}
