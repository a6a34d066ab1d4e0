/* The trainer that stays, and reads one task after another from its stdin. */
#include <fcntl.h>
#include <math.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "flow/runner/request.h"
#include "flow/runner/trainer.h"

/* For a trainer that has never answered: the seconds between looks at it, and the seconds that it
 * may take to read its task, or to answer once it has saved its model, before a warning. */
#define CHECK_INTERVAL 1.0
#define PATIENCE 60.0

struct resident {
	struct fl_trainer trainer;
	/* The pipe to its stdin. We hold both ends, so that a write never raises SIGPIPE, and the
	 * bytes in the pipe show whether it has read its task. */
	int input[2];
	double first_seconds; /* What the process took for its first task, or 0 until then. */
	double sent_at, abort_at;
	unsigned idle_checks; /* How many looks in a row found it waiting for its stdin. */
	bool has_answer, is_unwanted, is_aborted, has_warned;
};

static enum fl_code spawn(struct resident *self, struct fl_error *err)
{
	if (pipe2(self->input, O_CLOEXEC) != 0)
		return fl_fail_errno(err, "starting %s", self->trainer.options->trainer[0]);
	self->first_seconds = 0;
	self->is_aborted = false;
	/* A request always fits in the pipe, so no write need wait. */
	fcntl(self->input[1], F_SETFL, O_NONBLOCK);
	if (fl_trainer_spawn(&self->trainer, &(struct fl_buffer){ 0 }, self->input[0], INFINITY,
			     err) == FL_OK)
		return FL_OK;
	fl_close(&self->input[0]);
	fl_close(&self->input[1]);
	return fl_failure(err);
}

static enum fl_code start(struct fl_trainer *trainer, struct fl_error *err)
{
	struct resident *self = (struct resident *)trainer;
	struct fl_buffer request = { 0 };
	enum fl_code code = fl_request_put(&request, trainer->attempt, err);

	if (code == FL_OK && !trainer->child.keeper)
		code = spawn(self, err);
	if (code == FL_OK)
		code = fl_write_all(self->input[1], "the trainer's stdin", request.data,
				    request.size, err);
	fl_buffer_free(&request);
	FL_TRY(code);
	self->has_answer = self->is_unwanted = false;
	self->sent_at = fl_monotonic();
	self->abort_at = self->sent_at + trainer->attempt->time_limit;
	trainer->wake_at = self->first_seconds ? self->abort_at : self->sent_at;
	return FL_OK;
}

static void take_line(struct fl_trainer *trainer, const char *line)
{
	struct resident *self = (struct resident *)trainer;

	if (!self->has_answer && !self->is_aborted)
		self->has_answer = fl_request_take_answer(trainer->attempt, line);
}

static bool has_read_task(const struct resident *self)
{
	int unread = 0;

	return ioctl(self->input[0], FIONREAD, &unread) != 0 || !unread;
}

/* What a trainer that has never answered may be doing wrong. */
static const char *advice(const struct resident *self)
{
	return has_read_task(self) ?
		       "it must read one line at a time, answer with a line that repeats the ticket, and flush its stdout" :
		       "it has not read its task, which --resident puts on its stdin";
}

static bool seems_stuck(struct resident *self, double now)
{
	struct stat output;

	if (!has_read_task(self))
		return now - self->sent_at > PATIENCE;
	self->idle_checks = fl_child_awaits_input(&self->trainer.child) ? self->idle_checks + 1 : 0;
	return self->idle_checks > 2 ||
	       (stat(self->trainer.attempt->output, &output) == 0 && S_ISREG(output.st_mode) &&
		fl_wall_clock() - (double)output.st_mtime > PATIENCE);
}

/* This only warns, since a trainer that reads its stdin in a thread of its own looks the same. */
static void check_progress(struct resident *self, double now)
{
	struct fl_trainer *trainer = &self->trainer;
	const struct fl_task *task = trainer->attempt->task;

	self->has_warned = seems_stuck(self, now);
	if (self->has_warned)
		fl_warn(trainer->options->observer,
			"round %u: %s: the trainer has not answered; %s; see fl-trainer(7)",
			task->name.round, task->site, advice(self));
	trainer->wake_at =
		self->has_warned ? self->abort_at : fmin(self->abort_at, now + CHECK_INTERVAL);
}

/* True if the attempt has ended with the process. */
static bool take_end(struct resident *self, struct fl_child_end end)
{
	struct fl_trainer *trainer = &self->trainer;
	struct fl_attempt *attempt = trainer->attempt;
	const bool is_unread = !has_read_task(self);
	const char *hint = advice(self);

	fl_close(&self->input[0]);
	fl_close(&self->input[1]);
	trainer->wake_at = INFINITY;
	if (!attempt || self->has_answer || self->is_unwanted)
		return attempt;
	/* A trainer that ended between two tasks is replaced, and the new one gets the task. */
	if (self->first_seconds && is_unread && !self->is_aborted)
		return (attempt->failure.code = start(trainer, &attempt->failure)) != FL_OK;
	end.timed_out = self->is_aborted;
	fl_trainer_note_end(trainer, end);
	if (attempt->failure.code == FL_OK)
		fl_error_set(&attempt->failure, FL_EDATA,
			     "the trainer exited without an answer; %s", hint);
	else if (!self->first_seconds && !end.start_error && !attempt->was_killed &&
		 (is_unread || end.timed_out))
		fl_error_set(&attempt->failure, attempt->failure.code, "%s; %s",
			     attempt->failure.message, hint);
	return true;
}

static bool advance(struct fl_trainer *trainer, const struct fl_child_end *end)
{
	struct resident *self = (struct resident *)trainer;
	const double now = fl_monotonic();

	if (trainer->attempt)
		trainer->attempt->seconds = now - self->sent_at;
	if (end)
		return take_end(self, *end);
	if (trainer->attempt && self->has_answer) {
		/* What it wrote to stderr before its answer belongs in this task's log. */
		fl_trainer_read(trainer, &trainer->errors);
		if (!self->first_seconds)
			self->first_seconds = now - self->sent_at;
		trainer->wake_at = INFINITY;
		return true;
	}
	if (now < trainer->wake_at)
		return false;
	if (now < self->abort_at) {
		check_progress(self, now);
	} else {
		self->is_aborted = true;
		trainer->wake_at = INFINITY;
		fl_child_abort(&trainer->child);
	}
	return false;
}

/* A new process would cost about what this one took for its first task. So an unwanted task is
 * given that long, within the grace, to end by itself. */
static void abort_task(struct fl_trainer *trainer)
{
	struct resident *self = (struct resident *)trainer;

	self->is_unwanted = true;
	if (!self->is_aborted)
		trainer->wake_at = self->abort_at = fmin(
			self->abort_at, fl_monotonic() + fmin(self->first_seconds, FL_CHILD_GRACE));
}

/* An idle trainer gets the grace to end by itself once its stdin has ended. */
static void close_process(struct fl_trainer *trainer)
{
	struct resident *self = (struct resident *)trainer;

	fl_close(&self->input[1]);
	trainer->wake_at = self->abort_at =
		fl_monotonic() + (trainer->attempt ? 0 : FL_CHILD_GRACE);
}

/* Its descriptors are its keeper's socket, both ends of its stdin, its stdout, stderr and log. */
const struct fl_trainer_kind fl_resident_trainer = {
	sizeof(struct resident), 6, start, take_line, advance, abort_task, close_process
};
