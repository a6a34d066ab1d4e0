/* A run's record in the state: notes that flpipe-state(5) describes. */
#pragma once
#include "base/text.h"
#include "flow/task/task.h"
#include "flow/workflow/plan.h"

struct fl_recorded_model {
	struct fl_label label;
	char maker[FL_ID_MAX + 1]; /* The site that has it, or empty for the coordinator. */
};

/* Why a run is complete before its last round. */
enum fl_early_end {
	FL_NO_EARLY_END,
	FL_ENDED_BY_PATIENCE,
	FL_ENDED_BY_HOOK
};

struct fl_run_record {
	uint64_t token;
	uint32_t rounds, done; /* How many rounds are wanted, and how many are complete. */
	uint32_t term, takeovers;
	uint64_t roles; /* A checksum of the options that say which site does what. */
	uint64_t params; /* A checksum of the parameters, or 0 for none. */
	uint32_t params_term; /* The first term with those parameters. */
	struct fl_recorded_model model, best;
	char previous[FL_ID_MAX + 1]; /* The site that ended the last round. */
	double best_metric;
	uint32_t best_round;
	uint32_t patience;
	enum fl_early_end ended;
	uint32_t scored; /* The last round whose model was evaluated. */
	uint32_t delivered; /* The last round whose model reached the result sites. */
	uint32_t tasks, slots; /* An asynchronous run's tasks so far, and its most in flight. */
	uint64_t handout; /* The checksum of the handout that the sites are following, or 0. */
	uint64_t outer_task; /* Under --as-trainer, a checksum of the outer run's last task. */
	bool has_kept; /* Some trainer has kept a state. */
	double clock; /* The time that a simulation has reached. */

	/* Under a privacy budget. Each is 0 until it is known. */
	uint64_t ledger; /* Its id. */
	double noise;
	uint32_t population;
	double clip; /* The next round's, if --clip-quantile has moved it. */

	bool has_new_roles; /* Not stored: the plan names other sites than at the last start. */
	bool is_term_unused; /* Not stored: no earlier start of the run can have used this term. */

	/* For fl-status. */
	char aggregator[FL_ID_MAX + 1];
	char stopped[sizeof((struct fl_error){ 0 }.message)];
	/* While this is set, the record is not stored. A repeat with work to do clears it. */
	bool is_complete;
};

static inline struct fl_task_input fl_recorded_input(const struct fl_recorded_model *recorded)
{
	return (struct fl_task_input){ recorded->label, *recorded->maker ? recorded->maker : NULL,
				       1 };
}

/* Begin a new term: tasks get new names, and the open round's failed ones are tried again. */
static inline void fl_run_record_next_term(struct fl_run_record *record)
{
	record->term++;
	record->takeovers = 0;
}

/* The whole number under that key of a note, or 0. */
uint32_t fl_stored_count(const struct fl_record *line, const char *key);
void fl_record_model(struct fl_recorded_model *recorded, const struct fl_task_input *model);
/* Copy an id into a field of the record. NULL gives an empty one. */
void fl_set_id(char field[FL_ID_MAX + 1], const char *id);

/* Write the run's note of this kind, which fl_note_about finds. */
enum fl_code fl_run_note(struct fl_state *state, const char *kind, const char *run,
			 const struct fl_buffer *fields, struct fl_error *err) FL_MUST_USE;
/* The key of the state's round that is the run's round `number`. The caller frees it. */
char *fl_run_round_key(const char *run, uint32_t number);
/* The state's row for that round of the run, or NULL. */
const struct fl_round_row *fl_run_round_find(struct fl_tables *tables, const char *run,
					     uint32_t number);

void fl_run_record_load(struct fl_run_record *record, struct fl_tables *tables, const char *run);
/* This and the next need a state that is open for writing. */
enum fl_code fl_run_record_store(const struct fl_run_record *record, struct fl_state *state,
				 const char *run, struct fl_error *err) FL_MUST_USE;
/* Load the plan's run, or begin it. `first` is the label of its initial model, or empty. Once a
 * round has an ok report, a change of that model or of the rule is FL_EDATA. */
enum fl_code fl_run_record_open(struct fl_run_record *record, struct fl_state *state,
				const struct fl_plan *plan, const struct fl_label *first,
				struct fl_error *err) FL_MUST_USE;

/* Record where the run's folder is, which must exist. One that lies beside the state is recorded by
 * its relative path, so that the two can move together. */
enum fl_code fl_run_folder_store(struct fl_state *state, const char *run, const char *folder,
				 struct fl_error *err) FL_MUST_USE;
/* That path, or NULL for a run that only the first release has worked on. */
const char *fl_run_folder_find(struct fl_tables *tables, const char *run);
/* The name of the run that the note at this place describes, or NULL if it is another note. */
const char *fl_run_of_note(struct fl_tables *tables, uint32_t place);
