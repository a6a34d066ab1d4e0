/* Running one of the user's hooks, and reading and recording its answer. */
#pragma once
#include "flow/coordinator/run.h"

struct fl_hook_call {
	enum fl_hook hook;
	const struct fl_label *model; /* It is FL_MODEL, if the coordinator has it. */
	const struct fl_buffer *input;
	const char *output; /* FL_OUTPUT, or NULL. */
};

/* Run the hook for the round after the last complete one, outside any transaction, and append what
 * it prints to `answer`. Its messages become warnings. If it fails, that is FL_ELATER. */
enum fl_code fl_hook_run(struct fl_run *run, const struct fl_hook_call *call,
			 struct fl_buffer *answer, struct fl_error *err) FL_MUST_USE;
/* The same for a hook that prints one record, or nothing. `fields` gets that as a line. */
enum fl_code fl_hook_ask(struct fl_run *run, const struct fl_hook_call *call,
			 struct fl_buffer *fields, struct fl_error *err) FL_MUST_USE;
/* Record `fields` as the hook's answer to `question` in this round, and free them. */
enum fl_code fl_hook_remember(struct fl_run *run, enum fl_hook hook, const char *question,
			      struct fl_buffer *fields, struct fl_error *err) FL_MUST_USE;
/* Load the hook's last answer. False unless it is to this question in this round. */
bool fl_hook_recall(struct fl_run *run, enum fl_hook hook, const char *question,
		    struct fl_record *note);
/* Put the round and the hook's flag before the message. */
enum fl_code fl_hook_blame(const struct fl_run *run, enum fl_hook hook,
			   struct fl_error *err) FL_MUST_USE;
/* A path in the store for a hook's file, which the next pruning clears. The caller frees it. */
char *fl_hook_path(const struct fl_run *run, const char *name);
