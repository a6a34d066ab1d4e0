/* The state that a client's trainer keeps from task to task, in FOLDER/kept/RUN-TOKEN/ID/.
 *
 * Each state is a folder named for the task that wrote it: its round, with "-evaluate" after that
 * for an evaluation. A task is given the newest state from before itself that the run has counted,
 * so one that is repeated never sees what its first try wrote. A client has two states at most. */
#pragma once
#include "flow/task/task.h"

/* The folder of all of a run's states, and that of the task's client. The caller frees both. */
char *fl_kept_folder(const char *folder, const char *run, uint64_t token);
char *fl_kept_client_folder(const char *folder, const struct fl_task *task);
/* Copy the state that the task starts from into the empty folder `to`, and remove the others up to
 * the task's own. FL_EDATA if one is from a later round, or none from the task's kept_round. */
enum fl_code fl_kept_load(const char *folder, const struct fl_task *task, const char *to,
			  struct fl_error *err) FL_MUST_USE;
/* Store a copy of the folder `from` as the task's state, whole or not at all. `flags` are enum
 * fl_output_flags. */
enum fl_code fl_kept_save(const char *folder, const struct fl_task *task, const char *from,
			  unsigned flags, struct fl_error *err) FL_MUST_USE;
/* Remove the task's state, if it has one, because its result did not count. */
enum fl_code fl_kept_discard(const char *folder, const struct fl_task *task, unsigned flags,
			     struct fl_error *err) FL_MUST_USE;
