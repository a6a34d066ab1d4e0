#include "serve/collective/transfer.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "serve/collective/replay.h"
#include "serve/collective/step.h"

/* A step that is quicker than this runs on the loop, while its bytes are in this CPU's cache. */
#define QUICK_STEP 0.001
#define SURELY_QUICK_BYTES ((size_t)64 << 10)
#define REMOVAL_POLL 0.01 /* Seconds between checks while the group's old folder is removed. */

struct fl_transfer {
	struct fl_collective *collective; /* NULL once it is dropped. */
	struct fl_workers *workers;
	struct fl_steps steps;
	struct fl_disk_charge *charge; /* For the draft. The kept result takes it over. */
	struct fl_job job;
	bool is_on_worker, is_quick;
	double stepped_at;
	struct fl_error err;
};

static void destroy(struct fl_job *job)
{
	struct fl_transfer *transfer = FL_OWNER(job, struct fl_transfer, job);

	fl_steps_close(&transfer->steps);
	free(transfer);
}

static void discard_draft(struct fl_job *job)
{
	fl_draft_close(&FL_OWNER(job, struct fl_transfer, job)->steps.draft);
}

void fl_transfer_drop(struct fl_transfer *transfer)
{
	transfer->collective = NULL;
	fl_disk_charge_free(transfer->charge);
	transfer->charge = NULL;
	if (transfer->is_on_worker)
		return;
	transfer->job = (struct fl_job){ .run = discard_draft, .done = destroy };
	if (transfer->steps.draft.part_path)
		fl_workers_submit(transfer->workers, &transfer->job);
	else
		destroy(&transfer->job);
}

/* NULL for a member that left during the last step. */
static struct fl_participant *member_of(const struct fl_transfer *transfer, size_t input)
{
	const struct fl_rank_slot *slot =
		&transfer->collective->slots[transfer->steps.inputs[input].rank];

	return slot->takes_part ? slot->member : NULL;
}

static void want_next_step(struct fl_transfer *transfer)
{
	struct fl_steps *steps = &transfer->steps;

	transfer->stepped_at = fl_monotonic();
	fl_steps_plan(steps);
	for (size_t i = 0; i < steps->count; i++)
		if (!steps->inputs[i].payload && steps->inputs[i].size > 0)
			fl_driver_want(member_of(transfer, i), steps->inputs[i].bytes,
				       steps->inputs[i].size);
}

static void run_step(struct fl_job *job)
{
	struct fl_transfer *transfer = FL_OWNER(job, struct fl_transfer, job);
	const double start = fl_monotonic();

	transfer->err.code = fl_steps_run(&transfer->steps, &transfer->err);
	transfer->is_quick = fl_monotonic() - start < QUICK_STEP;
}

static void fail(struct fl_transfer *transfer)
{
	fl_collective_fail(transfer->collective, &transfer->err);
	fl_transfer_drop(transfer);
}

/* Members that took no part are given the stored result. */
static void commit(struct fl_collective *collective, const struct fl_receipt *receipt)
{
	struct fl_group *group = collective->group;

	if (collective->terms.has_seq) {
		struct fl_buffer *line = fl_collective_log(collective, "committed");

		fl_put_u64(line, "ranks", receipt->ranks);
		fl_put_checksum(line, "xxh3", receipt->checksum);
		fl_server_log_end(group->server);
		fl_kept_results_add(&group->results, collective->terms.seq,
				    collective->transfer->charge);
		collective->transfer->charge = NULL;
	} else {
		group->last_size = collective->size;
		group->last_size_until =
			fl_monotonic() + FL_MIN(collective->terms.timeout, FL_CALL_TIMEOUT);
	}
	for (uint32_t rank = 0; rank < collective->size; rank++) {
		const struct fl_rank_slot *slot = &collective->slots[rank];

		if (slot->takes_part) {
			fl_driver_commit(slot->member, receipt);
		} else if (slot->member) {
			fl_driver_release(slot->member);
			fl_replay_start(group, slot->member);
		}
	}
	fl_transfer_drop(collective->transfer);
	fl_collective_free(collective);
}

static void finish_step(struct fl_job *job)
{
	struct fl_transfer *transfer = FL_OWNER(job, struct fl_transfer, job);
	struct fl_collective *collective = transfer->collective;
	const struct fl_steps *steps = &transfer->steps;

	transfer->is_on_worker = false;
	if (!collective) {
		fl_transfer_drop(transfer);
		return;
	}
	if (transfer->err.code != FL_OK) {
		fl_steps_explain(steps, &collective->layout, &transfer->err);
		fail(transfer);
		return;
	}
	for (size_t i = 0; i < steps->count; i++)
		if (member_of(transfer, i))
			fl_driver_give(member_of(transfer, i), steps->chunk);
	if (fl_steps_is_last(steps)) {
		commit(collective, &steps->receipt);
		return;
	}
	want_next_step(transfer);
	if (collective->driver.pending == 0)
		fl_event_after(collective->driver.advance, 0);
}

void fl_transfer_advance(int fd, short what, void *context)
{
	struct fl_collective *collective = context;
	struct fl_transfer *transfer = collective->transfer;

	if (!transfer || transfer->is_on_worker || collective->driver.pending > 0)
		return;
	if (collective->group->results.removals > 0) {
		fl_event_after(collective->driver.advance, REMOVAL_POLL);
		return;
	}

	const struct fl_steps *steps = &transfer->steps;
	const bool is_quick = transfer->is_quick || !steps->reducer ||
			      steps->chunk->size * steps->count <= SURELY_QUICK_BYTES;

	transfer->job = (struct fl_job){ .run = run_step, .done = finish_step };
	transfer->is_on_worker = steps->draft.path || !is_quick;
	if (transfer->is_on_worker) {
		fl_workers_submit(transfer->workers, &transfer->job);
	} else {
		run_step(&transfer->job);
		finish_step(&transfer->job);
	}
}

static void list_inputs(struct fl_steps *steps, const struct fl_collective *collective)
{
	steps->inputs = fl_alloc(collective->present, sizeof(*steps->inputs));
	for (uint32_t rank = 0; rank < collective->size; rank++) {
		const struct fl_participant *member = collective->slots[rank].member;

		if (collective->slots[rank].takes_part)
			steps->inputs[steps->count++] = (struct fl_rank_input){
				.rank = rank,
				.weight = member->call.has_weight ? member->call.weight : 1,
				.length = fl_call_payload(&member->call),
				.payload = fl_chunk_hold(member->payload),
			};
	}
}

/* The whole file is charged before any rank is asked for its payload. */
static enum fl_code charge_draft(struct fl_transfer *transfer)
{
	struct fl_steps *steps = &transfer->steps;
	size_t name_bytes = 0;

	for (size_t i = 0; i < steps->count; i++)
		if (member_of(transfer, i)->kit)
			name_bytes += strlen(member_of(transfer, i)->kit);
	transfer->charge = fl_disk_charge_new(
		transfer->collective->group->server,
		fl_draft_size_bound(&steps->draft, steps->length, steps->count, name_bytes));
	for (size_t i = 0; i < steps->count; i++)
		steps->inputs[i].kit =
			fl_disk_charge_add(transfer->charge, member_of(transfer, i)->kit);
	return fl_disk_charge_check(transfer->charge, &transfer->err);
}

static enum fl_code begin(struct fl_transfer *transfer)
{
	const struct fl_call *terms = &transfer->collective->terms;
	struct fl_steps *steps = &transfer->steps;
	struct fl_head head = { .length = steps->length };
	uint64_t *lengths = NULL;
	enum fl_code code = FL_OK;

	if (terms->kind == FL_BROADCAST)
		head.is_folder = member_of(transfer, terms->root)->call.is_folder;
	if (terms->kind == FL_ALLGATHER) {
		head.lengths = lengths = fl_alloc(steps->count, sizeof(*lengths));
		for (head.size = 0; head.size < steps->count; head.size++)
			lengths[head.size] = steps->inputs[head.size].length;
	}
	if (steps->draft.path) {
		fl_draft_describe(&steps->draft, terms, &head);
		code = charge_draft(transfer);
	}
	for (size_t i = 0; code == FL_OK && i < steps->count; i++) {
		struct fl_participant *member = member_of(transfer, i);

		fl_driver_begin(member, &head, !member->payload && steps->inputs[i].length > 0);
	}
	free(lengths);
	return code;
}

void fl_transfer_start(struct fl_collective *collective)
{
	struct fl_group *group = collective->group;
	const struct fl_call *terms = &collective->terms;
	struct fl_transfer *transfer = collective->transfer = fl_alloc(1, sizeof(*transfer));

	transfer->collective = collective;
	transfer->workers = group->server->workers;
	list_inputs(&transfer->steps, collective);
	if (terms->has_seq)
		transfer->steps.draft =
			(struct fl_draft){ .path = fl_kept_results_use(&group->results, terms->seq),
					   .sync = group->server->spool.sync };
	if (fl_steps_open(&transfer->steps, terms, &transfer->err) != FL_OK) {
		fail(transfer);
		return;
	}
	/* Schedule the step before the writes of `begin`, so a small result shares their packet. */
	fl_event_soon(collective->driver.advance);
	if (begin(transfer) == FL_OK)
		want_next_step(transfer);
	else
		fail(transfer);
}

bool fl_transfer_is_committing(const struct fl_transfer *transfer)
{
	return transfer->is_on_worker && fl_steps_is_last(&transfer->steps);
}

double fl_transfer_stepped_at(const struct fl_transfer *transfer)
{
	return transfer->collective->driver.pending == 0 ? fl_monotonic() : transfer->stepped_at;
}

void fl_transfer_put_status(const struct fl_transfer *transfer, struct fl_buffer *line)
{
	fl_put_u64(line, "done", transfer->steps.done);
	fl_put_u64(line, "length", transfer->steps.length);
}
