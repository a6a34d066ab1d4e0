#include "serve/collective/rank_slots.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"

#define RANK_LIST_MAX 300 /* Bytes of a message that its list of ranks may take. */

struct fl_collective *fl_collective_open(struct fl_group *group, const struct fl_call *terms,
					 const struct fl_driver_calls *calls,
					 event_callback_fn on_advance, event_callback_fn on_timer)
{
	struct fl_collective *collective = fl_alloc(1, sizeof(*collective));
	struct event_base *loop = group->server->loop;

	collective->driver = (struct fl_driver){ .calls = calls, .loop = loop };
	collective->driver.advance = fl_event_new(loop, -1, 0, on_advance, collective);
	collective->timer = fl_event_new(loop, -1, 0, on_timer, collective);
	collective->group = group;
	collective->terms = *terms;
	collective->terms.layout = &collective->layout;
	collective->size = terms->size;
	collective->slots = fl_alloc(terms->size, sizeof(*collective->slots));
	collective->opened_at = fl_monotonic();
	if (!terms->has_seq && collective->opened_at <= group->last_size_until)
		collective->size_before = group->last_size;
	TAILQ_INSERT_TAIL(&group->collectives, collective, all);
	return collective;
}

void fl_collective_free(struct fl_collective *collective)
{
	TAILQ_REMOVE(&collective->group->collectives, collective, all);
	fl_event_free(collective->driver.advance);
	fl_event_free(collective->timer);
	fl_layout_free(&collective->layout);
	free(collective->slots);
	free(collective->mismatch);
	free(collective);
}

void fl_rank_slot_fill(struct fl_collective *collective, struct fl_participant *member,
		       double timeout)
{
	collective->slots[member->call.rank] = (struct fl_rank_slot){ .member = member };
	collective->present++;
	fl_driver_admit(&collective->driver, member, timeout);
}

struct fl_participant *fl_rank_slot_vacate(struct fl_collective *collective, uint32_t rank)
{
	struct fl_rank_slot *slot = &collective->slots[rank];
	struct fl_participant *member = slot->member;

	collective->present -= member != NULL;
	slot->member = NULL;
	slot->takes_part = slot->is_stalled = false;
	return member;
}

void fl_collective_fail(struct fl_collective *collective, const struct fl_error *why)
{
	fl_collective_log_failure(collective, why);
	for (uint32_t rank = 0; rank < collective->size; rank++)
		if (collective->slots[rank].member)
			fl_driver_fail(fl_rank_slot_vacate(collective, rank), why);
	fl_collective_free(collective);
}

static bool is_present(const void *collective, uint32_t rank)
{
	return ((const struct fl_collective *)collective)->slots[rank].member != NULL;
}

static bool is_absent(const void *collective, uint32_t rank)
{
	return !is_present(collective, rank);
}

/* Whether the others wait for this rank. One that gave up was waiting too, so is not blamed. */
static bool is_awaited(const void *context, uint32_t rank)
{
	const struct fl_collective *collective = context;
	const struct fl_rank_slot *slot = &collective->slots[rank];

	if (collective->transfer)
		return slot->member && (slot->member->input_pending || slot->member->room_pending);
	return slot->member ? slot->is_stalled : !slot->gave_up;
}

/* Whether the missing ranks are just those of a smaller collective that went ahead. Ask only after
 * the timeout: until then it may be a new, larger job whose high ranks came first. */
static bool was_left_out(const struct fl_collective *collective)
{
	if (collective->transfer || collective->size_before == 0 ||
	    collective->size_before >= collective->size)
		return false;
	for (uint32_t rank = 0; rank < collective->size; rank++)
		if (is_awaited(collective, rank) != (rank < collective->size_before))
			return false;
	return true;
}

void fl_collective_explain_wait(const struct fl_collective *collective,
				const struct fl_participant *member, struct fl_error *why)
{
	struct fl_buffer ranks = { 0 };

	fl_put_ranks(&ranks, collective->size, is_awaited, collective, RANK_LIST_MAX);
	if (ranks.size == 0 && !collective->transfer)
		fl_put_ranks(&ranks, collective->size, is_absent, collective, RANK_LIST_MAX);

	const bool is_plural = strpbrk(fl_buffer_text(&ranks), ",-");
	const bool sizes_differ = was_left_out(collective);

	if (sizes_differ)
		fl_buffer_printf(&ranks, ", which went ahead with size %" PRIu32 ", not %" PRIu32,
				 collective->size_before, collective->size);
	else if (collective->transfer)
		fl_buffer_add_text(&ranks, ", stalled in mid-transfer");
	fl_error_set(why, sizes_differ ? FL_EDATA : FL_ELATER, "waited %gs for rank%s %s",
		     member->call.timeout, is_plural ? "s" : "", fl_buffer_text(&ranks));
	fl_buffer_free(&ranks);
}

static void put_name(const struct fl_call *terms, struct fl_buffer *line)
{
	if (terms->group[0])
		fl_put(line, "group", terms->group);
	if (terms->has_seq)
		fl_put_u64(line, "seq", terms->seq);
	fl_put(line, "call", fl_call_kinds[terms->kind]);
}

void fl_collective_put_status(const struct fl_collective *collective, struct fl_buffer *line)
{
	struct fl_buffer ranks = { 0 };

	fl_put(line, "kind", "collective");
	put_name(&collective->terms, line);
	fl_put_u64(line, "size", collective->size);
	fl_put(line, "state", collective->transfer ? "moving" : "waiting");
	fl_put_ranks(&ranks, collective->size, is_present, collective, SIZE_MAX);
	fl_put(line, "present", fl_buffer_text(&ranks));
	fl_buffer_resize(&ranks, 0);
	fl_put_ranks(&ranks, collective->size, collective->transfer ? is_awaited : is_absent,
		     collective, SIZE_MAX);
	fl_put(line, "waiting_for", fl_buffer_text(&ranks));
	fl_put_real(line, "age", floor((fl_monotonic() - collective->opened_at) * 1000) / 1000);
	fl_buffer_free(&ranks);
}

struct fl_buffer *fl_collective_log(const struct fl_collective *collective, const char *event)
{
	struct fl_buffer *line = fl_server_log_begin(collective->group->server, event);

	put_name(&collective->terms, line);
	return line;
}

void fl_collective_log_failure(const struct fl_collective *collective, const struct fl_error *why)
{
	struct fl_buffer *line = fl_collective_log(collective, "failed");

	fl_put_u64(line, "code", why->code);
	fl_put(line, "message", why->message);
	fl_server_log_end(collective->group->server);
}
