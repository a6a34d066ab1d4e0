/* A task is a piece of a run's work for one site, and a result is what came of it. */
#pragma once
#include "base/buffer.h"
#include "flow/task/store.h"
#include "record/record.h"

enum fl_action {
	FL_TRAIN, /* Takes one model, and makes one. */
	FL_EVALUATE, /* Takes one model, and only reports. */
	FL_REDUCE, /* Takes the round's base and then the updates, and makes one model. */
	FL_OFFER, /* Takes nothing, and gives the site's own model. */
	FL_KEEP, /* Takes the last model, and the best if there is one, to keep at the site. */
	FL_AGREE, /* Takes a message of a secure round, and gives a letter. */
	FL_ACTION_COUNT
};
extern const char *const fl_action_names[FL_ACTION_COUNT];

/* Who may come to need the model that a task makes. */
enum fl_audience {
	FL_FOR_COORDINATOR,
	FL_FOR_AGGREGATORS, /* Any site that the plan lets reduce. */
	FL_FOR_ALL, /* Any site of the run, and the coordinator if the plan has an `out`. */
	FL_AUDIENCE_COUNT
};
extern const char *const fl_audience_names[FL_AUDIENCE_COUNT];

/* Within a run, one name means one task, so a task that is done is not done again. When a step is
 * tried again, by any site, its term is higher. */
struct fl_task_name {
	uint32_t round, step, term;
};

static inline bool fl_same_task(struct fl_task_name a, struct fl_task_name b)
{
	return a.round == b.round && a.step == b.step && a.term == b.term;
}

struct fl_task_input {
	struct fl_label model;
	const char *maker; /* The site whose task made it. NULL: the coordinator. */
	double weight; /* Its weight, if it is an update to reduce. */
	const char *sha256; /* In signed orders, if the coordinator made it. Otherwise NULL. */
	double work; /* For an update: the share of its task's work that was done, or 0 for all. */
	/* For an update that is stale, which only the coordinator reduces: its own base. */
	struct fl_label base;
	uint32_t staleness;
};

/* A task borrows what it points to. Whoever keeps one calls fl_task_copy. */
struct fl_task {
	struct fl_task_name name;
	enum fl_action action;
	const char *site; /* NULL only for the coordinator's own FL_REDUCE, which no runner sees. */
	enum fl_audience audience;
	uint32_t rounds; /* For FL_ROUNDS. */
	double time_limit; /* Seconds for the trainer, or 0 for the runner's own. */
	double seconds; /* The time that the trainer is asked to keep to, or 0. */
	const char *recipe; /* What fl_recipe_put gave. NULL: the weighted mean. */
	bool applies_recipe; /* The trainer's output is put through the recipe before it is sent. */
	bool may_be_partial; /* Its model may lack the tensors outside --only. */
	bool packs; /* Its update is sent as a pack: quantised or lossless, as the recipe says. */
	/* A model that the site has. The first input comes as a difference from it. */
	struct fl_label held;
	const char *params; /* As in params.h, or NULL. */
	uint32_t quorum; /* For FL_REDUCE. */
	uint32_t kept_round; /* The round whose kept state the trainer must get. 0: the newest. */
	/* In a secure round: the coordinator's message, and its enum fl_secure_step. Training then
	 * makes a box. Otherwise NULL. */
	const char *message;
	uint32_t secure_step;
	const struct fl_task_input *inputs;
	size_t input_count;
	/* Its run, for the trainer. A task's lines leave these out, since orders state them. */
	const char *run;
	uint64_t token;
	/* These are for a simulation, and a task's lines leave them out too. */
	uint32_t steps; /* How many fit into `seconds`. */
	bool has_start; /* It began at `start`, and not when it was submitted. */
	double start;
};

static inline bool fl_task_needs_trainer(const struct fl_task *task)
{
	return task->action == FL_TRAIN || task->action == FL_EVALUATE;
}

static inline bool fl_task_makes_model(const struct fl_task *task)
{
	return task->action == FL_TRAIN || task->action == FL_REDUCE || task->action == FL_OFFER;
}

/* Whether the task has that name. A NULL name matches every task. */
static inline bool fl_task_matches(const struct fl_task *task, const struct fl_task_name *name)
{
	return !name || fl_same_task(task->name, *name);
}

/* A checksum of all that decides the task's result. A restored state gives old names to new tasks,
 * so a result counts only for a task with the same checksum. Sites and coordinators of all releases
 * must agree on it. */
uint64_t fl_task_checksum(const struct fl_task *task);

struct fl_task *fl_task_copy(const struct fl_task *task);
void fl_task_free(struct fl_task *task); /* For a task from fl_task_copy. Accepts NULL. */

/* Append a task's lines: its own, then one for each input. */
void fl_task_put(struct fl_buffer *lines, const struct fl_task *task);
/* Parse such lines, which need not be trusted. *task is a copy, or NULL on failure. */
enum fl_code fl_task_parse(struct fl_task **task, const char *lines,
			   struct fl_error *err) FL_MUST_USE;

enum fl_ending {
	FL_DONE,
	FL_FAILED, /* The site tried, and the reason says what went wrong. */
	FL_SILENT, /* The site is gone. */
	FL_ENDING_COUNT
};

/* A result owns its strings. */
struct fl_result {
	struct fl_task_name name;
	enum fl_ending ending;
	char *reason; /* NULL if it is done. */
	char *report; /* The trainer's fields, with a duration. May be NULL. */
	struct fl_label model;
	char *letter; /* The answer to an FL_AGREE task, or NULL. */
	char *log; /* Under --share-log, a failed trainer's last lines; or NULL. */
	char *receipt; /* The site's, as it arrived in a signed run; or NULL. */
	uint64_t task_checksum; /* Set by a site, unless it is of the first release. */
	struct fl_label lost; /* The input that it failed for, if nobody has that any more. */
	bool has_kept; /* The trainer left a new kept state. */
	bool is_guarded; /* Its update has the noise of the site's own budget. */
	bool is_refused; /* It failed because the site's owner does not consent. */
	bool is_in_doubt; /* Another line of the trainer's gave another weight than its report. */
	bool is_our_fault; /* This machine failed, as with a full disk. Never sent on the wire. */
};

void fl_result_fail(struct fl_result *result, enum fl_ending ending, const char *reason, ...)
	FL_PRINTF(3, 4);
/* Fail a task that ran on this machine. FL_EIO counts as our fault. */
void fl_result_fail_here(struct fl_result *result, const struct fl_error *why);
/* FL_EDATA unless the result has a model, in the format of the task's input. */
enum fl_code fl_result_check_format(const struct fl_result *result, const struct fl_task *task,
				    struct fl_error *err) FL_MUST_USE;
void fl_result_free(struct fl_result *result); /* Leaves it zeroed. */
/* Append a result's fields to a line, and parse them back. Other keys are ignored. */
void fl_result_put(struct fl_buffer *line, const struct fl_result *result);
enum fl_code fl_result_parse(struct fl_result *result, const struct fl_record *record,
			     struct fl_error *err) FL_MUST_USE;
