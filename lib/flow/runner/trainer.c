#include "flow/runner/trainer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "flow/task/models.h"
#include "flow/task/report.h"

#define VARIABLE_COUNT 6

static double time_limit(const struct fl_trainer *trainer)
{
	const double own = trainer->options->time_limit, asked = trainer->task->time_limit;

	return own && asked ? fmin(own, asked) : own || asked ? own + asked : FL_DEFAULT_TIME_LIMIT;
}

static bool is_overridden(const char *variable, char *const *ours)
{
	for (size_t i = 0; i < VARIABLE_COUNT; i++)
		if (strncmp(variable, ours[i], strcspn(ours[i], "=") + 1) == 0)
			return true;
	return false;
}

static enum fl_code start_command(struct fl_trainer *trainer, int output, struct fl_error *err)
{
	const struct fl_task *task = trainer->task;
	size_t count = 0;

	while (environ[count])
		count++;

	char **variables = fl_alloc(VARIABLE_COUNT + count + 1, sizeof(char *));

	variables[0] = fl_format("FL_TASK=%s", fl_action_names[task->action]);
	variables[1] = fl_format("FL_ID=%s", task->site);
	variables[2] = fl_format("FL_ROUND=%u", task->name.round);
	variables[3] = fl_format("FL_ROUNDS=%u", task->rounds);
	variables[4] = fl_format("FL_MODEL=%s", trainer->input_path);
	variables[5] = fl_format("FL_OUTPUT=%s", trainer->output_path);
	for (size_t i = 0, end = VARIABLE_COUNT; i < count; i++)
		if (!is_overridden(environ[i], variables))
			variables[end++] = environ[i];

	const struct fl_command command = { trainer->options->trainer, variables, output,
					    trainer->log, time_limit(trainer) };
	const enum fl_code code = fl_child_start(&trainer->child, &command, err);

	for (size_t i = 0; i < VARIABLE_COUNT; i++)
		free(variables[i]);
	free(variables);
	return code;
}

/* An id may be too long for a file's name once it is encoded. Such ids share a log. */
static char *log_of(const char *folder, const char *id)
{
	char *name = fl_path_expand("{id}", "{id}", id);
	char *path = fl_format("%s/logs/%.240s.log", folder, name);

	free(name);
	return path;
}

void fl_warn_of_failure(const struct fl_observer *observer, const char *place, const char *reason,
			const char *folder, const char *id)
{
	const bool is_in_log =
		fl_text_starts(reason, "the trainer") || fl_text_starts(reason, "the report");
	char *log = folder && is_in_log ? log_of(folder, id) : NULL;

	fl_warn(observer, "%s: %s%s%s", place, reason, log ? "; see " : "", log ? log : "");
	free(log);
}

static enum fl_code launch(struct fl_trainer *trainer, struct fl_error *err)
{
	struct stat input;
	int ends[2];

	if (stat(trainer->input_path, &input) != 0)
		return fl_fail_input(err, "%s", trainer->input_path);
	trainer->input_time = input.st_mtim;
	if (S_ISDIR(input.st_mode))
		FL_TRY(fl_make_folders(trainer->output_path, false, err));
	trainer->log = open(trainer->log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
	if (trainer->log < 0 || pipe2(ends, O_CLOEXEC) != 0)
		return fl_fail_errno(err, "%s", trainer->log_path);
	dprintf(trainer->log, "# round %u: %s\n", trainer->task->name.round,
		fl_action_names[trainer->task->action]);
	trainer->output = ends[0];
	fcntl(trainer->output, F_SETFL, O_NONBLOCK);

	const enum fl_code code = start_command(trainer, ends[1], err);

	close(ends[1]);
	return code;
}

static void release(struct fl_trainer *trainer)
{
	struct fl_error unused;

	if (fl_remove_tree(trainer->output_path, &unused) != FL_OK)
		fl_warn(trainer->options->observer, "%s", unused.message);
	fl_close(&trainer->output);
	fl_close(&trainer->log);
	free(trainer->input_path);
	free(trainer->output_path);
	free(trainer->log_path);
	fl_buffer_free(&trainer->line);
	fl_buffer_free(&trainer->report);
}

enum fl_code fl_trainer_start(struct fl_trainer *trainer, const struct fl_local_options *options,
			      const struct fl_task *task, uint64_t serial, struct fl_error *err)
{
	const struct fl_label *input = &task->inputs[0].model;
	const char *extension = fl_label_extension(input);

	*trainer = (struct fl_trainer){ options, task, .output = -1, .log = -1 };
	trainer->input_path = fl_store_path(options->store, input);
	trainer->output_path = fl_format("%s/.work/%d-%" PRIu64 "%s", options->folder, getpid(),
					 serial, *extension == '/' ? "" : extension);
	trainer->log_path = log_of(options->folder, task->site);

	const enum fl_code code = launch(trainer, err);

	if (code != FL_OK)
		release(trainer);
	return code;
}

static void end_line(struct fl_trainer *trainer)
{
	if (fl_is_report(fl_buffer_text(&trainer->line))) {
		const struct fl_buffer old = trainer->report;

		trainer->report = trainer->line;
		trainer->line = old;
	}
	fl_buffer_resize(&trainer->line, 0);
}

bool fl_trainer_read(struct fl_trainer *trainer)
{
	char bytes[16384];
	struct fl_error unused;
	const ssize_t size = trainer->output < 0 ? -1 : read(trainer->output, bytes, sizeof(bytes));

	if (size == 0)
		fl_close(&trainer->output);
	if (size <= 0)
		return false;
	/* A log that cannot be written is no reason to lose the training. */
	if (trainer->log >= 0 &&
	    fl_write_all(trainer->log, trainer->log_path, bytes, (size_t)size, &unused) != FL_OK) {
		fl_warn(trainer->options->observer, "%s", unused.message);
		fl_close(&trainer->log);
	}
	for (ssize_t i = 0; i < size; i++)
		if (bytes[i] == '\n' || bytes[i] == '\r')
			end_line(trainer);
		else if (trainer->line.size <= FL_REPORT_MAX)
			fl_buffer_add_byte(&trainer->line, bytes[i]);
	return true;
}

static enum fl_code judge_end(const struct fl_trainer *trainer, struct fl_child_end end,
			      struct fl_error *err)
{
	if (end.start_error)
		return fl_fail(err, FL_EDATA, "the trainer could not be started: %s",
			       strerror(end.start_error));
	if (end.timed_out)
		return fl_fail(err, FL_ELATER, "the trainer ran past the time limit of %gs",
			       time_limit(trainer));
	if (WIFSIGNALED(end.status))
		return fl_fail(err, FL_EDATA, "the trainer was ended by signal %d (%s)",
			       WTERMSIG(end.status), strsignal(WTERMSIG(end.status)));
	if (WEXITSTATUS(end.status))
		return fl_fail(err, FL_EDATA, "the trainer exited with status %d",
			       WEXITSTATUS(end.status));
	if (!trainer->report.size)
		return fl_fail(err, FL_EDATA, "the trainer printed no report, such as samples=100");
	return FL_OK;
}

static enum fl_code check_input(const struct fl_trainer *trainer, struct fl_error *err)
{
	const struct fl_store *store = trainer->options->store;
	const struct fl_label *input = &trainer->task->inputs[0].model;
	struct stat now;

	if (stat(trainer->input_path, &now) == 0 &&
	    now.st_mtim.tv_sec == trainer->input_time.tv_sec &&
	    now.st_mtim.tv_nsec == trainer->input_time.tv_nsec)
		return FL_OK;
	if (fl_store_check(store, input, err) == FL_OK)
		return FL_OK;
	FL_TRY(fl_store_remove(store, input, err));
	return fl_fail(err, FL_EDATA, "FL_MODEL changed, but a trainer may only read it");
}

static enum fl_code take_report(const struct fl_trainer *trainer, double seconds,
				struct fl_result *result, struct fl_error *err)
{
	struct fl_buffer fields = { 0 };

	FL_TRY(fl_report_put(&fields, trainer->report.data, err));
	if (isnan(fl_report_figure(fields.data, "duration")))
		fl_put_real(&fields, "duration", ceil(seconds * 1000) / 1000);
	result->report = fields.data;
	return FL_OK;
}

static enum fl_code apply_recipe(const struct fl_trainer *trainer, struct fl_label *model,
				 struct fl_error *err)
{
	const struct fl_task_input inputs[] = { trainer->task->inputs[0], { *model, NULL, 1 } };
	struct fl_task task = *trainer->task;

	task.inputs = inputs;
	task.input_count = FL_COUNT(inputs);
	task.quorum = 1;
	return fl_reduce_updates(&(struct fl_task_reduction){ trainer->options->store, &task },
				 model, err);
}

static enum fl_code take_model(const struct fl_trainer *trainer, struct fl_label *model,
			       struct fl_error *err)
{
	const struct fl_store *store = trainer->options->store;
	struct stat status;

	if (stat(trainer->output_path, &status) != 0 ||
	    !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
		return fl_fail(err, FL_EDATA, "the trainer wrote no model to FL_OUTPUT");
	if (S_ISDIR(status.st_mode) != fl_text_ends(trainer->input_path, "/"))
		return fl_fail(err, FL_EDATA, "only one of FL_MODEL and FL_OUTPUT is a folder");
	fl_backdate(trainer->output_path);
	FL_TRY(fl_update_check(store, trainer->task, trainer->output_path, model, err));
	FL_TRY(fl_store_adopt(store, trainer->output_path, model, err));
	return trainer->task->applies_recipe ? apply_recipe(trainer, model, err) : FL_OK;
}

static enum fl_code judge(const struct fl_trainer *trainer, struct fl_child_end end,
			  struct fl_result *result, struct fl_error *err)
{
	FL_TRY(check_input(trainer, err));
	FL_TRY(judge_end(trainer, end, err));
	FL_TRY(take_report(trainer, end.seconds, result, err));
	return trainer->task->action == FL_TRAIN ? take_model(trainer, &result->model, err) : FL_OK;
}

/* A shell whose command is killed exits with 128 plus the signal's number. */
static bool was_killed(struct fl_child_end end)
{
	const int number =
		WIFSIGNALED(end.status) ? WTERMSIG(end.status) : WEXITSTATUS(end.status) - 128;

	return !end.timed_out && !end.start_error && (number == SIGKILL || number == SIGTERM);
}

bool fl_trainer_finish(struct fl_trainer *trainer, struct fl_result *result)
{
	const struct fl_child_end end = fl_child_wait(&trainer->child);
	struct fl_error why;

	while (fl_trainer_read(trainer))
		continue;
	end_line(trainer);
	if (result) {
		*result = (struct fl_result){ trainer->task->name };
		if (judge(trainer, end, result, &why) != FL_OK) {
			fl_result_fail_here(result, &why);
			dprintf(trainer->log, "# failed: %s\n", why.message);
		}
	}
	release(trainer);
	return was_killed(end);
}
