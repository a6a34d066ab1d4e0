#include "follow.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "cli/cli.h"
#include "cli/stop.h"
#include "rounds/rounds_report.h"
#include "status/run_records.h"
#include "status/tensorboard.h"

#define POLL_MILLISECONDS 200
#define START_PATIENCE 60 /* In seconds, for a run that is started at the same time as we are. */

struct source {
	struct fl_state *state;
	bool has_begun, is_awaited;
	struct fl_mark seen; /* Where the log ended at the last look. */
	bool *is_printed; /* By a round's place. */
	uint32_t place_count;
	struct fl_events events;
};

struct follower {
	const struct status_options *options;
	struct source *sources;
	struct fl_writer *writer;
	double start_deadline;
	bool has_output, has_checked_keys;
};

/* The flags are made anew each time, so that rounds which were undone are printed again. */
static enum fl_code print_new_rounds(struct follower *follower, struct source *source,
				     struct fl_error *err)
{
	const struct status_options *options = follower->options;
	fl_round_printer *put =
		options->mode == MODE_REPORTS ? fl_round_put_reports : fl_round_put_line;
	struct fl_tables *tables = &source->state->tables;
	struct fl_round_list rounds = fl_round_list_of(tables, options->query.run);
	bool *is_printed = fl_alloc(fl_round_count(tables), sizeof(bool));
	struct fl_buffer lines = { 0 };
	enum fl_code code = FL_OK;

	fl_round_list_keep_final(&rounds, tables);
	for (size_t i = 0; i < rounds.count && code == FL_OK; i++) {
		const uint32_t place = rounds.items[i].place;

		if (place >= source->place_count || !source->is_printed[place])
			code = put(&lines, source->state, &rounds.items[i], &options->query, err);
		is_printed[place] = true;
	}
	free(source->is_printed);
	source->is_printed = is_printed;
	source->place_count = fl_round_count(tables);
	fl_writer_put_lines(follower->writer, fl_buffer_text(&lines));
	follower->has_output |= lines.size > 0;
	fl_buffer_free(&lines);
	free(rounds.items);
	return code == FL_OK && fflush(stdout) != 0 ? fl_fail_errno(err, "standard output") : code;
}

static enum fl_code export_new_rounds(struct follower *follower, struct source *source,
				      struct fl_error *err)
{
	const struct status_options *options = follower->options;
	struct fl_events *events = &source->events;
	const bool is_same_log = fl_log_has_mark(&source->state->log, source->seen);
	const size_t count = events->count;

	FL_TRY(fl_events_gather(events, source->state, &options->query, err));
	if (is_same_log && events->count == count)
		return FL_OK;
	follower->has_output |= events->count > 0;
	return fl_events_write(events, options->output, source->state->log.path, &options->query,
			       err);
}

/* Read the state, and pass on what is new in it. */
static enum fl_code look(struct follower *follower, struct source *source, struct fl_error *err)
{
	const char *run = follower->options->query.run;
	struct fl_state *state = source->state;
	enum fl_code code = fl_state_read_whole(state, err);

	if (code == FL_OK)
		code = fl_run_check_known(state, run, err);
	if (code == FL_ENOINPUT && run && !source->has_begun &&
	    fl_monotonic() < follower->start_deadline) {
		if (!source->is_awaited)
			fl_cli_say("%s: waiting up to %ds for run %s to begin", state->log.path,
				   START_PATIENCE, run);
		source->is_awaited = true;
		return FL_OK;
	}
	FL_TRY(code);
	source->has_begun = true;
	if (memcmp(&source->seen, &state->log.end, sizeof(source->seen)) == 0)
		return FL_OK;
	code = follower->writer ? print_new_rounds(follower, source, err) :
				  export_new_rounds(follower, source, err);
	source->seen = state->log.end;
	return code;
}

/* FL_NO while there may be more to come. */
static enum fl_code check_ended(const struct follower *follower, struct fl_error *err)
{
	const char *run = follower->options->query.run;
	enum fl_code code = FL_OK;
	pid_t pid;

	for (size_t i = 0; i < follower->options->path_count; i++) {
		struct fl_state *state = follower->sources[i].state;
		const enum fl_run_status status = run && follower->sources[i].has_begun ?
							  fl_run_status_of(state, run, &pid) :
							  FL_RUN_RUNNING;

		if (status == FL_RUN_RUNNING)
			return FL_NO;
		if (status != FL_RUN_COMPLETE)
			code = fl_fail(err, FL_ELATER, "%s: run %s ended before it was complete",
				       state->log.path, run);
	}
	return code;
}

/* A key may first come in a later round, so one that the first rounds lack gets only a warning. */
static enum fl_code look_at_all(struct follower *follower, struct fl_error *err)
{
	for (size_t i = 0; i < follower->options->path_count; i++)
		FL_TRY(look(follower, &follower->sources[i], err));
	if (follower->has_output && !follower->has_checked_keys &&
	    status_check_keys(follower->options, err) != FL_OK)
		fl_cli_say("%s yet", err->message);
	follower->has_checked_keys = follower->has_output;
	return FL_OK;
}

/* Every end is followed by one more look, for what was written just before it. The wait also ends
 * when the reader of a pipe has gone, since no write may come to show that. */
static enum fl_code follow(struct follower *follower, struct fl_error *err)
{
	struct pollfd ends[] = { { fl_cli_stop_signal(), POLLIN },
				 { follower->writer ? STDOUT_FILENO : -1 } };
	bool had_ended = false;

	for (;;) {
		const bool is_last = poll(ends, FL_COUNT(ends), 0) > 0;

		FL_TRY(look_at_all(follower, err));

		const enum fl_code code = is_last ? FL_OK : check_ended(follower, err);

		if (is_last || (had_ended && code != FL_NO))
			return code;
		had_ended = code != FL_NO;
		poll(ends, FL_COUNT(ends), had_ended ? 0 : POLL_MILLISECONDS);
	}
}

enum fl_code status_follow(const struct status_options *options, struct fl_error *err)
{
	struct follower follower = {
		options,
		fl_alloc(options->path_count, sizeof(*follower.sources)),
		options->mode == MODE_TENSORBOARD ? NULL : fl_writer_new(stdout, &options->listing),
		fl_monotonic() + START_PATIENCE,
	};

	for (size_t i = 0; i < options->path_count; i++)
		follower.sources[i].state = fl_state_new(options->paths[i], 0);

	const enum fl_code code = follow(&follower, err);

	for (size_t i = 0; i < options->path_count; i++) {
		fl_state_free(follower.sources[i].state);
		free(follower.sources[i].is_printed);
		fl_buffer_free(&follower.sources[i].events.bytes);
	}
	fl_writer_end(follower.writer, code);
	free(follower.sources);
	return code;
}
