#include "flow/runner/attempt.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/maths.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"
#include "flow/task/kept.h"
#include "flow/task/models.h"
#include "flow/task/packs.h"
#include "flow/task/report.h"
#include "flow/task/report_json.h"
#include "flow/task/strays.h"

/* The ticket is random, so that a trainer on another host that outlived us cannot write into a
 * later task's folder. It starts with a letter, so that no reader takes it for a number. */
struct fl_attempt *fl_attempt_new(const struct fl_local_options *options, struct fl_task *task,
				  unsigned tries)
{
	const double own = options->time_limit, asked = task->time_limit;
	const char *extension = fl_label_extension(&task->inputs[0].model);
	char *folder = fl_format("%s/.work/t%08x%08x", options->folder, arc4random(), arc4random());
	struct fl_attempt *attempt = fl_alloc(1, sizeof(*attempt));

	*attempt = (struct fl_attempt){
		options,
		task,
		tries,
		.time_limit = own && asked ? fmin(own, asked) :
			      own || asked ? fmax(own, asked) :
					     FL_DEFAULT_TIME_LIMIT,
		.folder = folder,
		.output = fl_format("%s/output%s", folder, *extension == '/' ? "" : extension),
		.kept = fl_format("%s/kept", folder),
		.keep = fl_format("%s/keep", folder),
		.report_file = fl_format("%s/report", folder),
		.log = { fl_trainer_log_path(options->folder, task->site), -1 },
		.ticket = fl_path_name(folder),
	};
	return attempt;
}

static bool is_folder_model(const struct fl_attempt *attempt)
{
	return *fl_label_extension(&attempt->task->inputs[0].model) == '/';
}

enum fl_code fl_attempt_prepare(const struct fl_attempt *attempt, struct fl_error *err)
{
	const char *const folders[] = { attempt->folder, attempt->kept, attempt->keep,
					is_folder_model(attempt) ? attempt->output : NULL, NULL };

	for (const char *const *folder = folders; *folder; folder++)
		if (mkdir(*folder, 0777) != 0)
			return fl_fail_errno(err, "%s", *folder);
	return fl_kept_load(attempt->options->folder, attempt->task, attempt->kept, err);
}

void fl_attempt_free(struct fl_attempt *attempt)
{
	struct fl_error why;

	/* Most tasks leave only empty folders, and then the walk of a tree is not needed. */
	rmdir(attempt->kept);
	if (rmdir(attempt->folder) != 0 && fl_remove_tree(attempt->folder, &why) != FL_OK)
		fl_warn(attempt->options->observer, "%s", why.message);
	if (attempt->options->is_site &&
	    fl_trainer_log_copy(&attempt->log, attempt->options->folder, attempt->task->run,
				&why) != FL_OK)
		fl_warn(attempt->options->observer, "%s", why.message);
	fl_task_free(attempt->task);
	fl_report_lines_free(&attempt->lines);
	free(attempt->folder);
	free(attempt->output);
	free(attempt->kept);
	free(attempt->keep);
	free(attempt->report_file);
	free(attempt->log.path);
	free(attempt);
}

/* If the trainer wrote FL_REPORT_FILE, that takes the place of all that it printed. */
static enum fl_code read_report_file(struct fl_attempt *attempt, struct fl_error *err)
{
	struct fl_buffer text = { 0 }, line = { 0 };
	struct stat status;

	if (lstat(attempt->report_file, &status) != 0)
		return FL_OK;
	if (stat(attempt->report_file, &status) != 0 || !S_ISREG(status.st_mode))
		return fl_fail(err, FL_EDATA, "the report: FL_REPORT_FILE is not a file");
	if (status.st_size > FL_REPORT_TEXT_MAX)
		return fl_fail(err, FL_EDATA, "the report is over %d bytes long", FL_REPORT_MAX);

	enum fl_code code = fl_read_file(attempt->report_file, FL_REPORT_TEXT_MAX, &text, err);

	if (code == FL_OK && strlen(fl_buffer_text(&text)) != text.size)
		code = fl_fail(err, FL_EDATA, "the report: FL_REPORT_FILE is not UTF-8 text");
	if (code == FL_OK && strspn(fl_buffer_text(&text), " \t\r\n") == text.size)
		code = fl_fail(err, FL_EDATA, "the report: FL_REPORT_FILE is empty");
	if (code == FL_OK)
		code = fl_report_flatten(&line, fl_buffer_text(&text), err);
	fl_report_lines_set(&attempt->lines, fl_buffer_text(&line));
	fl_buffer_free(&text);
	fl_buffer_free(&line);
	return code;
}

/* A trainer that fails may say why in its report. */
static enum fl_code fail_with_reason(const struct fl_attempt *attempt, struct fl_error *err)
{
	char *text = fl_strdup(fl_buffer_text(&attempt->lines.last.text));
	struct fl_record record;
	const char *reason = fl_record_parse(&record, text, FL_KEYS_MAX, err) == FL_OK ?
				     fl_record_get(&record, "reason") :
				     NULL;

	fl_error_set(err, attempt->failure.code, "%s%s%s", attempt->failure.message,
		     reason ? ": " : "", reason ? reason : "");
	free(text);
	return fl_failure(err);
}

static enum fl_code take_report(struct fl_attempt *attempt, struct fl_result *result,
				struct fl_error *err)
{
	const enum fl_code code = read_report_file(attempt, err);
	struct fl_buffer fields = { 0 };

	if (attempt->failure.code != FL_OK)
		return fail_with_reason(attempt, err);
	FL_TRY(code);
	result->is_in_doubt = fl_report_lines_doubt(&attempt->lines);
	if (!attempt->lines.last.text.data)
		return fl_fail(err, FL_EDATA,
			       "the trainer printed no report, such as samples=100%s",
			       access(attempt->output, F_OK) != 0 ?
				       "; if it reads its tasks from stdin, give --resident" :
				       "");
	FL_TRY(fl_report_put(&fields, attempt->lines.last.text.data, err));
	if (isnan(fl_report_figure(fields.data, "duration")))
		fl_put_real(&fields, "duration", ceil(attempt->seconds * 1000) / 1000);
	result->report = fields.data;
	return FL_OK;
}

void fl_attempt_warn_of_doubt(const struct fl_attempt *attempt)
{
	const struct fl_weighted_line *report = &attempt->lines.last;
	const char *line = fl_report_lines_doubt(&attempt->lines);
	const double weight = fl_if_nan(report->weight, 1);
	char *text;

	if (!report->text.data)
		text = fl_format(
			"\"%.100s\" is no report, since it holds more than key=value fields", line);
	else if (fl_text_is(line, report->text.data))
		text = fl_format("the report \"%.100s\" has no samples=, so its weight is %g", line,
				 weight);
	else
		text = fl_format(
			"the last record, \"%.100s\", is the report and gives the weight %g, not the line \"%.100s\"; a report in FL_REPORT_FILE cannot be mistaken",
			report->text.data, weight, line);
	fl_text_make_printable(text);
	fl_warn(attempt->options->observer, "round %u: %s: %s", attempt->task->name.round,
		attempt->task->site, text);
	free(text);
}

static enum fl_code apply_recipe(const struct fl_attempt *attempt, struct fl_label *model,
				 struct fl_error *err)
{
	const struct fl_task_input inputs[] = { attempt->task->inputs[0], { *model, NULL, 1 } };
	struct fl_task task = *attempt->task;

	task.inputs = inputs;
	task.input_count = FL_COUNT(inputs);
	task.quorum = 1;
	return fl_reduce_updates(&(struct fl_task_reduction){ attempt->options->store, &task },
				 model, err);
}

static enum fl_code withhold_strays(const struct fl_attempt *attempt, struct fl_error *err)
{
	const struct fl_local_options *options = attempt->options;
	char *input = fl_store_path(options->store, &attempt->task->inputs[0].model);
	char *unsent = fl_format("%s/unsent", options->folder);
	struct fl_buffer names = { 0 };
	const enum fl_code code = fl_withhold_strays(
		&(struct fl_stray_filter){ attempt->output, input, options->sendable, unsent },
		&names, err);

	if (code != FL_OK)
		fl_rename_place(err, attempt->output, "FL_OUTPUT");
	else if (names.size)
		fl_warn(options->observer,
			"%s: round %u: not sent, since the run's model has no such file: %s; see %s, and allow a file with --send",
			attempt->task->run, attempt->task->name.round, names.data, unsent);
	fl_buffer_free(&names);
	free(input);
	free(unsent);
	return code;
}

/* The disk can write the update while it is checked. */
static void start_writeback(const char *path, size_t size)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	fl_start_writeback(fd, 0, size);
	fl_close(&fd);
}

static enum fl_code take_model(const struct fl_attempt *attempt, struct fl_label *model,
			       struct fl_error *err)
{
	const struct fl_store *store = attempt->options->store;
	const struct fl_task *task = attempt->task;
	struct stat status;

	if (stat(attempt->output, &status) != 0 ||
	    !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
		return fl_fail(err, FL_EDATA, "the trainer wrote no model to FL_OUTPUT");
	if (S_ISDIR(status.st_mode) != is_folder_model(attempt))
		return fl_fail(err, FL_EDATA, "only one of FL_MODEL and FL_OUTPUT is a folder");
	if (attempt->options->is_site && is_folder_model(attempt))
		FL_TRY(withhold_strays(attempt, err));
	fl_backdate(attempt->output);
	if (!(store->flags & FL_OUTPUT_NO_SYNC) && S_ISREG(status.st_mode))
		start_writeback(attempt->output, (size_t)status.st_size);
	FL_TRY(fl_update_check(store, task, attempt->output, NULL, model, err));
	if (!task->applies_recipe) {
		/* A site quantises later, after any noise of its own. */
		const enum fl_code code =
			attempt->options->is_site ?
				fl_update_store_shared(store, task, attempt->output, model, err) :
				fl_update_quantise(store, task, attempt->output, model, err);

		if (code != FL_NO)
			return code;
	}
	FL_TRY(fl_store_adopt(store, attempt->output, model, err));
	return task->applies_recipe ? apply_recipe(attempt, model, err) : FL_OK;
}

/* The state is saved last, so that a task that fails in any way leaves none. */
static enum fl_code take_work(struct fl_attempt *attempt, struct fl_result *result,
			      struct fl_error *err)
{
	const struct fl_local_options *options = attempt->options;

	FL_TRY(take_report(attempt, result, err));
	if (attempt->task->action == FL_TRAIN)
		FL_TRY(take_model(attempt, &result->model, err));
	if (rmdir(attempt->keep) == 0 || errno == ENOENT)
		return FL_OK;
	if (errno == ENOTDIR)
		return fl_fail(err, FL_EDATA, "FL_KEEP is no longer a folder");
	result->has_kept = true;
	return fl_kept_save(options->folder, attempt->task, attempt->keep, options->store->flags,
			    err);
}

void fl_attempt_finish(struct fl_attempt *attempt, struct fl_result *result)
{
	struct fl_error why;

	*result = (struct fl_result){ attempt->task->name };
	if (take_work(attempt, result, &why) == FL_OK)
		return;
	fl_result_fail_here(result, &why);
	if (attempt->options->shared_lines)
		result->log = fl_trainer_log_tail(&attempt->log, attempt->options->shared_lines);
	fl_trainer_log_fail(&attempt->log, why.message);
}
