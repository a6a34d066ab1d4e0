/* The runner that does tasks on this machine, for fl-run and for a site. fl-trainer(7) is its
 * contract with the trainer.
 *
 * Every input must be in the store, and a result's model is there, checked against its input,
 * before the result is returned. It remembers no task that has ended. Trainers are
 * children; FL_REDUCE, FL_OFFER, FL_KEEP and the checks take place inside `next`. */
#pragma once
#include "flow/runner/runner.h"

#define FL_DEFAULT_TIME_LIMIT (24 * 3600.0)
#define FL_TRAINER_TRIES 3 /* For one that is killed. */

/* All that it points to must outlive the runner. */
struct fl_local_options {
	char *const *trainer; /* Its command, ending with NULL. */
	const struct fl_store *store;
	/* It makes .work/ and logs/ here, on the store's file system, and clears .work/ first.
	 * FL_KEEP leaves last.EXT and best.EXT here too. */
	const char *folder;
	const char *own_model; /* For FL_OFFER; "{id}" expands. May be NULL. */
	unsigned jobs; /* At least 1. */
	double time_limit; /* For tasks that name none, and the most that one may. 0: the default.
			    */
	const struct fl_observer *observer;
};

/* FL_ENOINPUT if the trainer is no executable. *runner is NULL on failure. */
enum fl_code fl_local_runner_new(struct fl_runner **runner, const struct fl_local_options *options,
				 struct fl_error *err) FL_MUST_USE;
