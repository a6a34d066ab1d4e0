#include "flow/coordinator/privacy/secure.h"

#include <stdlib.h>

#include "base/memory.h"
#include "flow/coordinator/privacy/transcript_file.h"
#include "flow/coordinator/round.h"
#include "flow/coordinator/task_batch.h"
#include "flow/task/boxes.h"
#include "flow/task/report.h"
#include "keys/pem.h"
#include "record/field.h"

/* Give up the attempt, unless its list of boxes is final. Sites may then have voted on that, and no
 * other attempt could succeed. */
enum fl_code fl_step_drop_keys(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	return run->transcript.lists > FL_SECURE_BOX ? FL_OK : fl_run_remove_transcript(run, err);
}

static size_t place_of(const struct fl_run *run, const struct fl_turn *turn)
{
	return fl_mask_plan_find(&run->transcript.plan, turn->site);
}

/* Whether the site is on the newest of the first three lists, and so may still count. */
static bool is_left(const struct fl_run *run, const struct fl_turn *turn)
{
	return fl_transcript_admits(&run->transcript, FL_MIN(run->transcript.lists, FL_SECURE_VOTE),
				    place_of(run, turn));
}

static const char *card_of(const struct fl_run *run, const struct fl_turn *turn, size_t *min_sites)
{
	return turn->is_withdrawn ? NULL : run->runner->card_of(run->runner, turn->site, min_sites);
}

/* Forget the boxes of earlier attempts, reopen a closed round that is then short of boxes, and fail
 * the sites that are out. */
static void align_turns(struct fl_run *run, uint64_t attempt)
{
	struct fl_run_view *view = &run->view;
	struct fl_turn *const end = view->turns + view->count;

	for (struct fl_turn *turn = view->turns; turn < end; turn++)
		if (turn->outcome == FL_REPORT_OK &&
		    (fl_report_figure(turn->report, "term") < (double)attempt ||
		     !is_left(run, turn)))
			fl_turn_forget(turn);

	const bool reopens = view->is_closed && (fl_run_view_count(view, FL_NO_REPORT) ||
						 fl_run_view_count(view, FL_REPORT_OK) <
							 fl_run_view_quorum(view, run->plan));

	view->is_closed &= !reopens;
	run->redo.amends |= reopens;
	for (struct fl_turn *turn = view->turns; turn < end && !view->is_closed; turn++)
		if (!is_left(run, turn) && turn->outcome == FL_NO_REPORT)
			fl_turn_fail(turn, "it took no part in the exchange of keys and shares");
		else if (reopens && is_left(run, turn) && turn->outcome != FL_REPORT_OK)
			fl_turn_forget(turn);
}

static struct fl_task *training_task(const struct fl_run *run)
{
	return fl_task_for_turn(run->plan, &run->view, run->view.count,
				(struct fl_task){ .action = FL_TRAIN,
						  .inputs = &run->view.base,
						  .input_count = 1 });
}

/* An attempt is given up if its tasks have changed, or too few of its sites can be reached. But
 * once sites may have voted, no other attempt at the round could succeed. */
static bool can_go_on(const struct fl_run *run, const struct fl_task *task)
{
	const struct fl_transcript *transcript = &run->transcript;
	const struct fl_run_view *view = &run->view;
	size_t reachable = 0, unused = 0;
	struct fl_error why;

	if (transcript->lists > FL_SECURE_BOX)
		return fl_task_check_round(task, &transcript->plan, &why) == FL_OK;
	for (const struct fl_turn *turn = view->turns; turn < view->turns + view->count; turn++)
		reachable += is_left(run, turn) &&
			     (turn->outcome == FL_REPORT_OK || card_of(run, turn, &unused));
	return reachable && reachable >= FL_MAX(transcript->threshold, run->plan->close.quorum) &&
	       fl_task_check_plan(task, &run->store, &transcript->plan, &why) == FL_OK;
}

static enum fl_code begin_attempt(struct fl_run *run, const struct fl_task *task,
				  struct fl_plan_site *sites, size_t count, size_t threshold,
				  struct fl_error *err)
{
	struct fl_buffer fields = { 0 }, plan = { 0 }, line = { 0 };

	FL_TRY(fl_run_begin_term(run, &run->view, err));
	FL_TRY(fl_task_put_plan_fields(&fields, task, &run->store, err));
	fl_put_u64(&fields, "attempt", run->view.term);
	fl_put_u64(&fields, "threshold", threshold);
	fl_put(&fields, "grid", run->ledger ? "yes" : "no");
	fl_mask_plan_put(&plan, fields.data, sites, count);
	fl_put(&line, "plan", plan.data);
	fl_transcript_free(&run->transcript);
	for (size_t i = 0; i < count; i++) {
		struct fl_turn *turn = run->view.turns;

		while (!fl_text_is(turn->site, sites[i].id))
			turn++;
		if (turn->outcome != FL_REPORT_OK)
			fl_turn_forget(turn);
	}

	const enum fl_code code = fl_transcript_read(&run->transcript, line.data, false, err);

	fl_buffer_free(&fields);
	fl_buffer_free(&plan);
	fl_buffer_free(&line);
	return code == FL_OK ? fl_run_store_transcript(run, err) : code;
}

static enum fl_code halt(struct fl_run *run, char *reason, struct fl_error *err)
{
	const enum fl_code code = fl_step_halt(run, &(struct fl_step){ .reason = reason }, err);

	free(reason);
	return code;
}

/* Plan an attempt among the sites of the cohort that are online. FL_NO if so many were removed that
 * the cohort must be drawn anew. */
static enum fl_code plan_attempt(struct fl_run *run, const struct fl_task *task,
				 struct fl_error *err)
{
	struct fl_run_view *view = &run->view;
	struct fl_plan_site sites[FL_SECURE_SITES_MAX];
	size_t count = 0, members = 0, min_sites = 2;

	for (size_t i = 0; i < view->count && count < FL_SECURE_SITES_MAX; i++) {
		sites[count] = (struct fl_plan_site){ view->turns[i].site,
						      card_of(run, &view->turns[i], &min_sites) };
		count += sites[count].card != NULL;
		members += !view->turns[i].is_withdrawn;
	}

	const size_t needed = FL_MAX(min_sites, run->plan->close.quorum);

	if (count >= needed)
		return begin_attempt(run, task, sites, count,
				     FL_MAX(fl_least_threshold(count), min_sites), err);
	if (!run->ledger && members < needed && members < view->count) {
		run->redo.redraws = true;
		return FL_NO;
	}
	if (!run->ledger || members >= needed)
		return halt(
			run,
			fl_format(
				"a secure sum needs %zu sites, and %zu of its cohort are online; start the others, or remove them with fl-register --remove",
				needed, count),
			err);
	/* A budget's sample is never drawn again, so one that is too small counts as empty. */
	view->needs_no_boxes = true;
	for (size_t i = 0; i < view->count && !view->is_closed; i++)
		fl_turn_fail(&view->turns[i], "too few sites were sampled for a secure sum");
	return FL_OK;
}

enum fl_code fl_step_plan_sum(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	struct fl_run_view *view = &run->view;
	uint64_t attempt = 0;

	view->needs_no_boxes = view->is_closed && !fl_run_view_count(view, FL_REPORT_OK);
	if (view->needs_no_boxes)
		return FL_OK;
	FL_TRY(fl_run_load_transcript(run, err));

	struct fl_task *task = training_task(run);
	const enum fl_code code = can_go_on(run, task) ? FL_OK : plan_attempt(run, task, err);

	fl_task_free(task);
	if (code != FL_OK || view->needs_no_boxes)
		return code;
	FL_TRY(fl_field_count(&run->transcript.plan.head, "attempt", FL_REQUIRED, UINT32_MAX,
			      &attempt, err));
	view->transcript = &run->transcript;
	align_turns(run, attempt);
	return FL_OK;
}

/* The boxes are those that the closed round has. */
static enum fl_code list_boxes(struct fl_run *run, struct fl_error *err)
{
	const struct fl_run_view *view = &run->view;
	enum fl_code code = FL_OK;

	for (const struct fl_turn *turn = view->turns;
	     turn < view->turns + view->count && code == FL_OK; turn++)
		if (turn->outcome == FL_REPORT_OK) {
			char *letter = fl_to_base64((const unsigned char *)turn->model.text,
						    (int)strlen(turn->model.text));

			code = fl_transcript_accept(&run->transcript, place_of(run, turn), letter,
						    err);
			free(letter);
		}
	return code;
}

/* Ask the sites that are left for the letters that the transcript lacks. `asked` gets their turns.
 * Any threshold of them can reveal enough, so the last step waits for no more. */
static enum fl_code ask_for_letters(struct fl_run *run, struct fl_run_view *asked,
				    struct fl_error *err)
{
	const struct fl_transcript *transcript = &run->transcript;
	const unsigned step = transcript->lists;
	const struct fl_task task = { .action = FL_AGREE, .secure_step = step };

	asked->turns = fl_alloc(asked->count + 1, sizeof(*asked->turns));
	for (size_t i = 0; i < asked->count; i++) {
		struct fl_turn *turn = &asked->turns[i];

		turn->site = fl_strdup(run->view.turns[i].site);
		if (fl_transcript_has(transcript, step, place_of(run, turn)))
			turn->outcome = FL_REPORT_OK;
		else if (!fl_transcript_admits(transcript, step, place_of(run, turn)) ||
			 run->view.turns[i].is_withdrawn)
			turn->outcome = FL_REPORT_LATE;
		else
			FL_TRY(fl_run_submit(run, asked,
					     fl_task_for_turn(run->plan, asked, i, task), err));
	}
	return fl_run_collect(run, asked, fl_run_deadline(run), fl_run_store_transcript,
			      step == FL_SECURE_REVEAL ? transcript->threshold : SIZE_MAX, err);
}

static enum fl_code halt_short(struct fl_run *run, const struct fl_run_view *asked,
			       struct fl_error *err)
{
	const struct fl_transcript *transcript = &run->transcript;
	struct fl_buffer why = { 0 };

	FL_TRY(fl_run_store_transcript(run, err));
	FL_TRY(fl_step_drop_keys(run, NULL, err));
	fl_buffer_printf(&why, "%zu of the %zu sites needed sent their %s; failed: ",
			 fl_transcript_count(transcript, transcript->lists), transcript->threshold,
			 fl_secure_letter_names[transcript->lists]);
	fl_run_view_put_sites(&why, asked, FL_REPORT_FAILED);
	if (transcript->lists > FL_SECURE_BOX)
		fl_buffer_add_text(
			&why,
			"; only they can complete the round, and to give it up takes a new --run");
	return halt(run, why.data, err);
}

static enum fl_code exchange(struct fl_run *run, struct fl_run_view *asked, struct fl_error *err)
{
	struct fl_transcript *transcript = &run->transcript;

	FL_TRY(transcript->lists == FL_SECURE_BOX ? list_boxes(run, err) :
						    ask_for_letters(run, asked, err));
	if (fl_transcript_count(transcript, transcript->lists) < transcript->threshold)
		return halt_short(run, asked, err);
	transcript->lists++;
	FL_TRY(fl_run_store_transcript(run, err));
	for (size_t i = 0; asked->turns && i < asked->count && !run->view.is_closed; i++)
		if (asked->turns[i].outcome == FL_REPORT_FAILED)
			fl_turn_fail(&run->view.turns[i], asked->turns[i].reason);
	run->view.deadline = fl_run_deadline(run);
	return FL_OK;
}

enum fl_code fl_step_exchange(struct fl_run *run, struct fl_step *step, struct fl_error *err)
{
	struct fl_run_view asked = run->view;

	asked.turns = NULL;

	const enum fl_code code = exchange(run, &asked, err);

	fl_run_view_free(&asked);
	return code;
}
