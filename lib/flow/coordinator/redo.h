/* Mending a round of training whose updates cannot be used as the state records them: a model was
 * lost, a client was removed, or the round was given up. Such a round is begun again, keeps the
 * updates that are good, and makes the others anew, even if it was closed. */
#pragma once
#include "flow/coordinator/run.h"

/* Note that a model of the round is lost, for this reason. Returns FL_NO. */
enum fl_code fl_run_lose(struct fl_run *run, const struct fl_label *model, const char *why);
/* The same for each input of the task that our store lacks. FL_OK if it has them all. */
enum fl_code fl_run_check_inputs(struct fl_run *run, const struct fl_task *task);
/* Bring a model that a site made into our store, unless it is there. FL_NO if it is lost. */
enum fl_code fl_run_fetch(struct fl_run *run, const struct fl_task_input *model,
			  struct fl_error *err) FL_MUST_USE;
/* Call when a closed round's updates are intact but cannot be reduced. If an earlier process closed
 * it, this returns FL_NO to have them all made anew. Otherwise it returns FL_OK. */
enum fl_code fl_run_lose_all(struct fl_run *run, const char *why);
/* After the round is loaded into the view: forget the turns that are to be taken again. */
void fl_run_reopen(struct fl_run *run);

/* Whether the registry, as last read, lacks a client whose turn is not withdrawn. */
bool fl_run_sees_removal(const struct fl_run *run);
/* Read the registry, and fail the turns of removed clients. Unless `is_thorough`, only if the
 * number of clients has changed. FL_NO if other turns must be taken again, or no client is left. */
enum fl_code fl_run_withdraw_removed(struct fl_run *run, bool is_thorough,
				     struct fl_error *err) FL_MUST_USE;

/* Close the round that follows the last complete one as abandoned, if it is open. */
enum fl_code fl_run_abandon_round(struct fl_run *run, struct fl_error *err) FL_MUST_USE;
/* Whether the round in hand was closed in that way. */
bool fl_run_round_was_abandoned(const struct fl_run *run);
