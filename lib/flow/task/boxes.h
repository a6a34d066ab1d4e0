/* The boxes of a secure round. A box is a file of masked words and nothing else, which a store
 * holds under a label like any model. */
#pragma once
#include "flow/task/task.h"
#include "privacy/transcript.h"
#include "privacy/words.h"

#define FL_BOX_EXTENSION ".masked"
/* The start of a result's reason when the site cannot go on with this attempt's keys. */
#define FL_SECURE_REFUSAL "secure round: "

bool fl_label_is_box(const struct fl_label *label);

/* Append the fields of a secure round's plan that its training task decides. The store must hold
 * that task's input. */
enum fl_code fl_task_put_plan_fields(struct fl_buffer *fields, const struct fl_task *task,
				     const struct fl_store *store,
				     struct fl_error *err) FL_MUST_USE;
/* FL_EDENIED, naming the field, unless the plan has those fields. */
enum fl_code fl_task_check_plan(const struct fl_task *task, const struct fl_store *store,
				const struct fl_mask_plan *plan, struct fl_error *err) FL_MUST_USE;
/* The same for only the run and the round, so the task may be of any step. */
enum fl_code fl_task_check_round(const struct fl_task *task, const struct fl_mask_plan *plan,
				 struct fl_error *err) FL_MUST_USE;

/* FL_EDATA unless the stored box is as large as the task's input makes it. */
enum fl_code fl_box_check(const struct fl_store *store, const struct fl_task *task, bool is_on_grid,
			  const struct fl_label *box, struct fl_error *err) FL_MUST_USE;
/* Sum the boxes at `inputs` into `words`, which must be open, and take their masks off. */
enum fl_code fl_boxes_unmask(struct fl_words *words, const struct fl_reduce_inputs *inputs,
			     const struct fl_transcript *transcript,
			     struct fl_error *err) FL_MUST_USE;
