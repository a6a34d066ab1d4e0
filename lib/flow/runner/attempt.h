/* One try of a task by a trainer: the files that the trainer is given, and the checks of what it
 * leaves, as fl-trainer(7) describes them. All its files lie in one folder of .work/. */
#pragma once
#include "flow/runner/report_lines.h"
#include "flow/runner/trainer_log.h"
#include "flow/task/task.h"

#define FL_DEFAULT_TIME_LIMIT (24 * 3600.0)
#define FL_TRAINER_TRIES 3 /* How often a task is tried if its trainer keeps being killed. */

/* Everything that the options point to must outlive the runner. */
struct fl_local_options {
	char *const *trainer; /* Its command, ending with NULL. */
	bool is_resident;
	bool is_site; /* Updates will leave this machine, so they hold only what --only names. */
	const char *const *sendable; /* The globs of --send, ending with NULL; or NULL. */
	unsigned shared_lines; /* How many of a failed trainer's last lines its result gets. */
	const struct fl_store *store;
	/* The runner makes .work/, logs/ and kept/ in this folder, which must be on the store's
	 * file system, and clears .work/ first. A run's results, last.EXT and best.EXT, go here
	 * too. A site also has each run's results and log in runs/NAME/. */
	const char *folder;
	const char *own_model; /* For FL_OFFER; "{id}" expands. May be NULL. */
	unsigned jobs; /* At least 1. */
	double time_limit; /* The default and the most for a task's own. 0: no such bound. */
	const struct fl_observer *observer;
};

struct fl_attempt {
	const struct fl_local_options *options; /* Its paths are absolute. */
	struct fl_task *task;
	unsigned tries; /* How many tries came before this one. */
	double time_limit;
	char *folder, *output, *kept, *keep, *report_file;
	const char *ticket; /* The folder's name, which is random. */
	const char *model; /* The job's copy of the task's input. */
	struct fl_trainer_log log;

	/* What the trainer's process showed. */
	struct fl_report_lines lines;
	struct fl_error failure; /* Its code is FL_OK if the process did nothing wrong. */
	double seconds;
	bool was_killed; /* By somebody else, so another try may do better. */
};

/* This takes over `task`, and makes no file yet. */
struct fl_attempt *fl_attempt_new(const struct fl_local_options *options, struct fl_task *task,
				  unsigned tries);
/* Make its folder, with FL_KEPT filled in. */
enum fl_code fl_attempt_prepare(const struct fl_attempt *attempt, struct fl_error *err) FL_MUST_USE;
/* Check the trainer's work and, if it is good, store its model and its kept state. */
void fl_attempt_finish(struct fl_attempt *attempt, struct fl_result *result);
/* Warn that the trainer's lines leave its weight in doubt, and name them. */
void fl_attempt_warn_of_doubt(const struct fl_attempt *attempt);
void fl_attempt_free(struct fl_attempt *attempt); /* Removes its folder too. */
