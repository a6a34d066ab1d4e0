#include "serve/collective/groups.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "serve/collective/collective.h"
#include "serve/collective/mismatch.h"
#include "serve/collective/replay.h"
#include "serve/collective/transfer.h"

#define SWEEP_INTERVAL 1.0

struct fl_groups {
	struct fl_server *server;
	void *by_name; /* A tree of tsearch. */
	TAILQ_HEAD(, fl_group) all;
	struct event *sweep;
};

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct fl_group *)a)->name, ((const struct fl_group *)b)->name);
}

static struct fl_group *find_group(const struct fl_groups *groups, const char *name)
{
	struct fl_group *const *found =
		tfind(&(struct fl_group){ .name = (char *)name }, &groups->by_name, by_name);

	return found ? *found : NULL;
}

static void plan_sweep(struct fl_groups *groups)
{
	if (!evtimer_pending(groups->sweep, NULL))
		fl_event_after(groups->sweep, SWEEP_INTERVAL);
}

static struct fl_group *group_named(struct fl_groups *groups, const char *name)
{
	struct fl_group *group = find_group(groups, name);

	if (group)
		return group;
	group = fl_alloc(1, sizeof(*group));
	group->name = fl_strdup(name);
	group->server = groups->server;
	fl_kept_results_init(&group->results, group->server, group->name);
	TAILQ_INIT(&group->collectives);
	TAILQ_INSERT_TAIL(&groups->all, group, all);
	if (!tsearch(group, &groups->by_name, by_name))
		fl_out_of_memory();
	plan_sweep(groups);
	return group;
}

static struct fl_group *group_of(struct fl_groups *groups, const struct fl_participant *member)
{
	/* No folder's name has a slash, so these names cannot clash with the native ones. */
	char *name = member->front_end->has_own_groups ? fl_format("/%s", member->call.group) :
							 fl_group_folder_name(member->call.group);
	struct fl_group *group = group_named(groups, name);

	free(name);
	return group;
}

static void free_group(struct fl_groups *groups, struct fl_group *group)
{
	struct fl_collective *collective, *next;

	for (collective = TAILQ_FIRST(&group->collectives); collective; collective = next) {
		next = TAILQ_NEXT(collective, all);
		fl_collective_free(collective);
	}
	tdelete(group, &groups->by_name, by_name);
	TAILQ_REMOVE(&groups->all, group, all);
	fl_kept_results_free(&group->results);
	free(group->name);
	free(group);
}

/* While the server runs, only this timer frees groups, so none vanishes during a call. */
static void sweep(int fd, short what, void *context)
{
	struct fl_groups *groups = context;
	const double now = fl_monotonic();
	struct fl_group *group, *next;

	for (group = TAILQ_FIRST(&groups->all); group; group = next) {
		next = TAILQ_NEXT(group, all);
		if (group->results.has_folder)
			continue;
		if (TAILQ_EMPTY(&group->collectives) && fl_kept_results_is_empty(&group->results) &&
		    now > group->last_size_until)
			free_group(groups, group);
		else
			plan_sweep(groups);
	}
}

/* Whether any rank is in a collective. A mismatch does not count, since it needs no stored
 * results. */
static bool is_in_use(const struct fl_group *group)
{
	const struct fl_collective *collective;

	TAILQ_FOREACH(collective, &group->collectives, all)
		if (!collective->mismatch)
			return true;
	return false;
}

static void expire(void *self, double before)
{
	struct fl_groups *groups = self;
	struct fl_group *group;

	TAILQ_FOREACH(group, &groups->all, all)
		if (group->results.has_folder && group->results.used_at < before &&
		    !is_in_use(group))
			fl_kept_results_forget(&group->results, NULL);
	plan_sweep(groups);
}

static enum fl_code forget(void *groups, const char *kind, const char *name,
			   struct fl_forget_request *request, struct fl_error *err)
{
	if (!fl_text_is(kind, "group"))
		return FL_NO;

	char *folder = fl_group_folder_name(name);
	struct fl_group *group = find_group(groups, folder);

	free(folder);
	if (group && is_in_use(group))
		return fl_fail(err, FL_ELATER, "its ranks are in a call");
	if (!group || !group->results.has_folder)
		return FL_NO;
	fl_kept_results_forget(&group->results, request);
	plan_sweep(groups);
	return FL_OK;
}

static bool is_for(const struct fl_collective *collective, const struct fl_call *call)
{
	return collective->terms.has_seq == call->has_seq &&
	       (!call->has_seq || collective->terms.seq == call->seq);
}

static struct fl_collective *find_collective(const struct fl_group *group,
					     const struct fl_call *call)
{
	struct fl_collective *collective = TAILQ_FIRST(&group->collectives);

	while (collective && (collective->mismatch || !is_for(collective, call)))
		collective = TAILQ_NEXT(collective, all);
	return collective;
}

static void route(struct fl_group *group, struct fl_participant *member);

/* Free the mismatch, and route again the calls that it held back. */
static void end_mismatch(struct fl_collective *mismatch)
{
	struct fl_group *group = mismatch->group;
	struct fl_rank_slot *slots = mismatch->slots;
	const uint32_t size = mismatch->size;

	for (uint32_t rank = 0; rank < size; rank++)
		if (slots[rank].member)
			fl_driver_release(slots[rank].member);
	mismatch->slots = NULL;
	fl_collective_free(mismatch);
	for (uint32_t rank = 0; rank < size; rank++)
		if (slots[rank].member)
			route(group, slots[rank].member);
	free(slots);
}

/* Returns whether one of the group's mismatches took the call. */
static bool offer_to_mismatches(struct fl_group *group, struct fl_participant *member)
{
	struct fl_collective *collective = TAILQ_FIRST(&group->collectives);

	while (collective) {
		const enum fl_mismatch_outcome outcome =
			collective->mismatch && is_for(collective, &member->call) ?
				fl_mismatch_offer(collective, member) :
				FL_MISMATCH_IGNORES_CALL;

		if (outcome == FL_MISMATCH_TAKES_CALL)
			return true;
		if (outcome == FL_MISMATCH_IS_OVER) {
			end_mismatch(collective); /* This changes the list. */
			collective = TAILQ_FIRST(&group->collectives);
		} else {
			collective = TAILQ_NEXT(collective, all);
		}
	}
	return false;
}

static void route(struct fl_group *group, struct fl_participant *member)
{
	const struct fl_call *call = &member->call;
	const struct fl_kept_results *results = &group->results;
	struct fl_error why;

	if (call->has_seq && fl_kept_results_has(results, call->seq)) {
		fl_replay_start(group, member);
	} else if (call->has_seq && results->has_gone && call->seq <= results->gone &&
		   !find_collective(group, call)) {
		fl_error_set(&why, FL_EDATA,
			     "too old: the server keeps no result up to seq %" PRIu64
			     "; a new job needs a new group",
			     results->gone);
		fl_driver_fail(member, &why);
	} else if (call->fetch) {
		fl_error_set(&why, FL_NO, "no result yet");
		fl_driver_fail(member, &why);
	} else if (!offer_to_mismatches(group, member)) {
		fl_collective_join(group, find_collective(group, call), member);
	}
}

void fl_groups_join(struct fl_groups *groups, struct fl_participant *member)
{
	struct fl_error why;

	member->call.layout = &member->layout;
	if (fl_call_check(&member->call, &why) != FL_OK)
		fl_driver_fail(member, &why);
	else
		route(group_of(groups, member), member);
}

static void put_status(void *self, struct fl_buffer *lines)
{
	const struct fl_groups *groups = self;
	const struct fl_group *group;
	const struct fl_collective *collective;

	TAILQ_FOREACH(group, &groups->all, all)
		TAILQ_FOREACH(collective, &group->collectives, all) {
			if (collective->mismatch)
				continue;
			fl_collective_put_status(collective, lines);
			if (collective->transfer)
				fl_transfer_put_status(collective->transfer, lines);
			fl_put_end(lines);
		}
}

static void close_groups(void *self)
{
	struct fl_groups *groups = self;

	for (struct fl_group *group = TAILQ_FIRST(&groups->all), *next; group; group = next) {
		next = TAILQ_NEXT(group, all);
		free_group(groups, group);
	}
	fl_event_free(groups->sweep);
	free(groups);
}

static struct fl_kept_results *results_named(void *groups, const char *name)
{
	return &group_named(groups, name)->results;
}

static enum fl_code open_groups(struct fl_server *server, void **self, struct fl_error *err)
{
	struct fl_groups *groups = fl_alloc(1, sizeof(*groups));

	groups->server = server;
	groups->sweep = fl_event_new(server->loop, -1, 0, sweep, groups);
	TAILQ_INIT(&groups->all);
	if (fl_kept_results_load(server, results_named, groups, err) != FL_OK) {
		close_groups(groups);
		return fl_failure(err);
	}
	*self = server->groups = groups;
	return FL_OK;
}

const struct fl_service fl_groups_service = { .open = open_groups,
					      .status = put_status,
					      .forget = forget,
					      .expire = expire,
					      .close = close_groups };
