/* A runner does tasks: on this machine, on a virtual clock, or at sites.
 *
 * The coordinator decides everything, and after a restart submits again whatever the state does not
 * show as finished. A runner makes sure that a model named by a result can be fetched, and can be
 * an input at any site of the run, until `retain` leaves it out. */
#pragma once
#include "flow/task/task.h"
#include "flow/workflow/plan.h"

struct fl_follower;

/* What a runner needs to know of its run. */
struct fl_run_context {
	const struct fl_plan *plan;
	uint64_t token; /* A random number, kept in the state, that tells apart runs of one name. */
	const struct fl_store *store; /* The coordinator's store. */
	const char *folder; /* The plan's `out`, or else a folder beside the state. */
	int stop; /* The run is to stop when this descriptor is readable. May be -1. */
	double clock; /* The time that a simulation had reached. */
	char *entry; /* The newest entry of its signed history, or NULL. */
};

/* The bytes of letters and models that a runner has exchanged with the server. */
struct fl_traffic {
	uint64_t sent, received;
};

/* Each kind of runner begins with this struct. The calls from `fetch` on may be NULL. */
struct fl_runner {
	/* Start a task, or attach to it if one of that name was submitted before a restart. An
	 * input without a maker is in the coordinator's store. */
	enum fl_code (*submit)(struct fl_runner *runner, const struct fl_task *task,
			       struct fl_error *err);
	/* Wait for the next result; each task gives one, in any order. FL_NO, without a message, at
	 * `deadline` (a time of `now`, perhaps past or INFINITY) or as soon as `wake` is readable.
	 * The caller frees *result. */
	enum fl_code (*next)(struct fl_runner *runner, double deadline, struct fl_result *result,
			     struct fl_error *err);
	/* Abort the task of that name, or with NULL every task. Such a task gives no result. */
	void (*cancel)(struct fl_runner *runner, const struct fl_task_name *name);
	double (*now)(struct fl_runner *runner);
	/* Free the runner. Local trainers are ended, but sites go on with their tasks. */
	void (*free)(struct fl_runner *runner);

	/* Bring a site's model into the coordinator's store. FL_ENOINPUT if it is lost. */
	enum fl_code (*fetch)(struct fl_runner *runner, const struct fl_task_input *model,
			      struct fl_error *err);
	/* Forget the results that were given, which the caller has recorded, and every model but
	 * these. The runner first adds the models of results that it has yet to give. */
	enum fl_code (*retain)(struct fl_runner *runner, struct fl_labels *models,
			       struct fl_error *err);
	/* Append the sites as they are now, with online=yes or no, as rows for fl_register. */
	enum fl_code (*list_sites)(struct fl_runner *runner, struct fl_buffer *rows,
				   struct fl_error *err);
	/* The certificate of a site that is online, or NULL. With one, *min_sites is raised to the
	 * site's --min-sites. */
	const char *(*card_of)(struct fl_runner *runner, const char *site, size_t *min_sites);
	/* Tell the sites that the run is complete, so that they clean up. It may go on later, and
	 * with `keeps_models` it will then need models that only the server has. */
	enum fl_code (*finish)(struct fl_runner *runner, bool keeps_models, struct fl_error *err);
	struct fl_traffic (*traffic)(struct fl_runner *runner);
	/* For an unattended run: give its sites a handout, and go on as fl_follow does. When there
	 * are no more results, that also fetches the newest model if the plan has an `out`. */
	enum fl_code (*hand_out)(struct fl_runner *runner, const struct fl_buffer *handout,
				 struct fl_error *err);
	enum fl_code (*follow)(struct fl_runner *runner, struct fl_follower *follower,
			       struct fl_error *err);

	/* End the trainers that are idle, to free what they hold. The next task starts one anew. */
	void (*close_idle)(struct fl_runner *runner);

	int wake; /* A descriptor that the caller sets, or -1. It is polled, and never read. */
	double cut_off; /* When `next` abandons a transfer, or 0 for never. The caller sets it. */
	bool has_old_sites; /* As of `list_sites`: a site of the run is of the first release. */
	bool is_virtual; /* `now` is simulated time. Otherwise it is fl_monotonic. */
	size_t width; /* How many tasks run at once. 0: all. */
};
