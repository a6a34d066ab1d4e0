#include "flow/runner/trainer.h"

#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "flow/task/environment.h"
#include "flow/task/report.h"

struct fl_trainer *fl_trainer_new(const struct fl_trainer_kind *kind,
				  const struct fl_local_options *options, unsigned job)
{
	struct fl_trainer *trainer = fl_alloc(1, kind->size);

	*trainer = (struct fl_trainer){
		kind,	      options,	    job,      .wake_at = INFINITY, .child.socket = -1,
		.output = -1, .errors = -1, .log = -1
	};
	return trainer;
}

void fl_trainer_free(struct fl_trainer *trainer)
{
	fl_close(&trainer->log);
	fl_buffer_free(&trainer->line);
	free(trainer);
}

/* *ours gets the end that reads, which does not block. */
static bool open_pipe(int *ours, int *its)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) != 0)
		return false;
	*ours = ends[0];
	*its = ends[1];
	return fcntl(*ours, F_SETFL, O_NONBLOCK) == 0;
}

enum fl_code fl_trainer_spawn(struct fl_trainer *trainer, const struct fl_buffer *variables,
			      int input, double time_limit, struct fl_error *err)
{
	char job[32], *const first[] = { job };
	struct fl_buffer environment = { 0 };
	int output = -1, errors = -1;
	enum fl_code code;

	snprintf(job, sizeof(job), "FL_JOB=%u", trainer->job);
	fl_buffer_add(&environment, first, sizeof(first));
	fl_add_environment(&environment, variables);
	if (!open_pipe(&trainer->output, &output) ||
	    (input >= 0 && !open_pipe(&trainer->errors, &errors)))
		code = fl_fail_errno(err, "starting %s", trainer->options->trainer[0]);
	else
		code = fl_child_start(
			&trainer->child,
			&(struct fl_command){ trainer->options->trainer, (char **)environment.data,
					      input, output, input >= 0 ? errors : trainer->log,
					      time_limit },
			err);
	if (code != FL_OK) {
		fl_close(&trainer->output);
		fl_close(&trainer->errors);
	}
	fl_close(&output);
	fl_close(&errors);
	fl_buffer_free(&environment);
	return code;
}

enum fl_code fl_trainer_start(struct fl_trainer *trainer, struct fl_error *err)
{
	struct fl_attempt *attempt = trainer->attempt;

	fl_close(&trainer->log);
	FL_TRY(fl_trainer_log_begin(&attempt->log, attempt->task, trainer->options->is_site,
				    &trainer->log, err));
	return trainer->kind->start(trainer, err);
}

static void end_line(struct fl_trainer *trainer)
{
	if (trainer->attempt && trainer->line.size)
		trainer->kind->take_line(trainer, trainer->line.data);
	fl_buffer_resize(&trainer->line, 0);
}

bool fl_trainer_read(struct fl_trainer *trainer, int *pipe)
{
	char bytes[65536]; /* As much as a pipe holds. */
	struct fl_error why;
	const ssize_t size = *pipe < 0 ? -1 : read(*pipe, bytes, sizeof(bytes));

	if (size == 0)
		fl_close(pipe);
	if (size <= 0)
		return false;
	/* A log that cannot be written is no reason to lose the training. */
	if (trainer->log >= 0 &&
	    fl_write_all(trainer->log,
			 trainer->attempt ? trainer->attempt->log.path : "a trainer's log", bytes,
			 (size_t)size, &why) != FL_OK) {
		fl_warn(trainer->options->observer, "%s", why.message);
		fl_close(&trainer->log);
	}
	for (ssize_t i = 0; i < size && pipe == &trainer->output; i++)
		if (bytes[i] == '\n' || bytes[i] == '\r')
			end_line(trainer);
		else if (trainer->line.size <= FL_REPORT_TEXT_MAX)
			fl_buffer_add_byte(&trainer->line, bytes[i]);
	return true;
}

void fl_trainer_watch(const struct fl_trainer *trainer, struct pollfd polled[FL_TRAINER_POLLED])
{
	polled[0] = (struct pollfd){ trainer->child.socket, POLLIN };
	polled[1] = (struct pollfd){ trainer->output, POLLIN };
	polled[2] = (struct pollfd){ trainer->errors, POLLIN };
}

bool fl_trainer_advance(struct fl_trainer *trainer, const struct pollfd polled[FL_TRAINER_POLLED])
{
	if (polled[2].revents)
		fl_trainer_read(trainer, &trainer->errors);
	if (polled[1].revents)
		fl_trainer_read(trainer, &trainer->output);
	if (!polled[0].revents)
		return trainer->child.keeper && trainer->kind->advance(trainer, NULL);

	const struct fl_child_end end = fl_child_wait(&trainer->child);

	while (fl_trainer_read(trainer, &trainer->errors) ||
	       fl_trainer_read(trainer, &trainer->output))
		continue;
	end_line(trainer);
	fl_close(&trainer->output);
	fl_close(&trainer->errors);
	return trainer->kind->advance(trainer, &end);
}

void fl_trainer_note_end(struct fl_trainer *trainer, struct fl_child_end end)
{
	struct fl_attempt *attempt = trainer->attempt;
	/* A shell whose command is killed exits with 128 plus the signal's number. */
	const int number =
		WIFSIGNALED(end.status) ? WTERMSIG(end.status) : WEXITSTATUS(end.status) - 128;

	attempt->seconds = end.seconds;
	attempt->was_killed =
		!end.timed_out && !end.start_error && (number == SIGKILL || number == SIGTERM);
	fl_child_end_check(end, "the trainer", attempt->time_limit, &attempt->failure);
}
