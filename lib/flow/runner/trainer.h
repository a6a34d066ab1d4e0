/* A job's trainer as a process. One kind starts it for each task; the other keeps it resident. */
#pragma once
#include <poll.h>

#include "base/child.h"
#include "flow/runner/attempt.h"

#define FL_TRAINER_POLLED 3

/* Each kind's own struct begins with this one. */
struct fl_trainer {
	const struct fl_trainer_kind *kind;
	const struct fl_local_options *options;
	unsigned job;
	struct fl_attempt *attempt; /* What it is working on, or NULL. The runner sets it. */
	double wake_at; /* When `advance` is due even if nothing has happened. */

	struct fl_child child;
	int output, errors, log; /* Pipes from its stdout and stderr, and its latest task's log. */
	struct fl_buffer line; /* The unfinished line of its stdout. */
};

struct fl_trainer_kind {
	size_t size; /* The size of the kind's own struct. */
	unsigned descriptors; /* How many it holds at most. */
	enum fl_code (*start)(struct fl_trainer *trainer, struct fl_error *err);
	void (*take_line)(struct fl_trainer *trainer, const char *line);
	/* `end` is NULL unless the process has just ended. True once the attempt has ended. */
	bool (*advance)(struct fl_trainer *trainer, const struct fl_child_end *end);
	/* The attempt is no longer wanted. It still ends through `advance`. */
	void (*abort)(struct fl_trainer *trainer);
	/* Make the process end soon. It still ends through `advance`. */
	void (*close)(struct fl_trainer *trainer);
};

extern const struct fl_trainer_kind fl_one_shot_trainer, fl_resident_trainer;

struct fl_trainer *fl_trainer_new(const struct fl_trainer_kind *kind,
				  const struct fl_local_options *options, unsigned job);
void fl_trainer_free(struct fl_trainer *trainer); /* Its process must have ended. */
/* Open the log of its attempt, and have it begin. */
enum fl_code fl_trainer_start(struct fl_trainer *trainer, struct fl_error *err) FL_MUST_USE;
/* Fill in what to poll for it; and after the poll, act on that. True once the attempt has ended. */
void fl_trainer_watch(const struct fl_trainer *trainer, struct pollfd polled[FL_TRAINER_POLLED]);
bool fl_trainer_advance(struct fl_trainer *trainer, const struct pollfd polled[FL_TRAINER_POLLED]);

/* The rest is for the kinds. */

/* Start the process. `variables` holds NAME=VALUE strings, each with its NUL. With an `input` of
 * -1, its stdin is empty and its stderr goes straight to the log. */
enum fl_code fl_trainer_spawn(struct fl_trainer *trainer, const struct fl_buffer *variables,
			      int input, double time_limit, struct fl_error *err) FL_MUST_USE;
/* Copy what waits in one of its pipes to the log. False if nothing did. */
bool fl_trainer_read(struct fl_trainer *trainer, int *pipe);
/* Note in the attempt how the process ended. Any end but status 0 is a failure. */
void fl_trainer_note_end(struct fl_trainer *trainer, struct fl_child_end end);
