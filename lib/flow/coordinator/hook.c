#include "flow/coordinator/hook.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/child.h"
#include "base/file.h"
#include "base/memory.h"
#include "flow/runner/attempt.h"
#include "flow/task/environment.h"
#include "flow/task/params.h"
#include "record/reader.h"
#include "state/entry.h"

#define ANSWER_MAX ((size_t)256 << 20)
#define MESSAGES_MAX 65536 /* Bytes. Only the last ones are passed on. */

enum fl_code fl_hook_blame(const struct fl_run *run, enum fl_hook hook, struct fl_error *err)
{
	return fl_fail_at(err, "round %u: %s", run->record.done + 1, fl_hook_flags[hook]);
}

/* The path is absolute, so that a hook may change its folder. */
char *fl_hook_path(const struct fl_run *run, const char *name)
{
	char *folder = realpath(run->store.folder, NULL);
	char *path = fl_format("%s/.hooks.part/%s", folder ? folder : run->store.folder, name);

	free(folder);
	return path;
}

static enum fl_code add_variables(struct fl_run *run, const struct fl_hook_call *call,
				  struct fl_buffer *variables, struct fl_error *err)
{
	char *stem = fl_hook_path(run, "hook");
	const bool has_model = fl_store_has(&run->store, call->model);
	const enum fl_code code = has_model ? fl_model_copy_make(&run->hook_model, &run->store,
								 call->model, stem, err) :
					      FL_OK;

	free(stem);
	FL_TRY(code);
	fl_buffer_printf(variables, "FL_RUN=%s%cFL_ROUND=%u%cFL_ROUNDS=%u%c", run->plan->name, '\0',
			 run->record.done + 1, '\0', run->plan->rounds, '\0');
	if (has_model)
		fl_buffer_printf(variables, "FL_MODEL=%s%c", run->hook_model.path, '\0');
	if (call->output)
		fl_buffer_printf(variables, "FL_OUTPUT=%s%c", call->output, '\0');
	return FL_OK;
}

/* `streams` are files, so that a hook that reads nothing, or prints much, never blocks. */
static enum fl_code execute(struct fl_run *run, enum fl_hook hook,
			    const struct fl_buffer *variables, const int streams[3],
			    struct fl_error *err)
{
	const double limit = run->plan->time_limit ? run->plan->time_limit : FL_DEFAULT_TIME_LIMIT;
	char *const arguments[] = { "/bin/sh", "-c", (char *)run->plan->hooks[hook], NULL };
	struct fl_buffer environment = { 0 };
	struct fl_child child;

	fl_add_environment(&environment, variables);

	const enum fl_code code =
		fl_child_start(&child,
			       &(struct fl_command){ arguments, (char **)environment.data,
						     streams[0], streams[1], streams[2], limit },
			       err);

	fl_buffer_free(&environment);
	FL_TRY(code);

	struct pollfd polled[] = { { child.socket, POLLIN }, { run->context.stop, POLLIN } };

	if (TEMP_FAILURE_RETRY(poll(polled, FL_COUNT(polled), -1)) < 0 || !polled[0].revents)
		fl_child_abort(&child);

	const struct fl_child_end end = fl_child_wait(&child);

	if (!polled[0].revents)
		FL_TRY(fl_run_check_stop(run, err));
	return fl_child_end_check(end, "it", limit, err) == FL_OK ? FL_OK : (err->code = FL_ELATER);
}

/* Append the file's last bytes, up to `most` of them. FL_NO if it has more. */
static enum fl_code read_end(int fd, size_t most, struct fl_buffer *text, struct fl_error *err)
{
	const uint64_t size = (uint64_t)lseek(fd, 0, SEEK_END);
	const size_t part = FL_MIN(size, most);

	FL_TRY(fl_pread_all(fd, "its output", fl_buffer_reserve(text, part), part, size - part,
			    err));
	fl_buffer_resize(text, text->size + part);
	return size > most ? FL_NO : FL_OK;
}

/* After a failure, the last line is the likeliest to say why, so it joins the error. */
static void pass_on_messages(const struct fl_run *run, enum fl_hook hook, int fd,
			     struct fl_error *failure)
{
	struct fl_buffer text = { 0 };
	struct fl_error unused;
	const char *last = NULL;
	char *rest = read_end(fd, MESSAGES_MAX, &text, &unused) <= FL_NO ? text.data : NULL;

	for (const char *line; (line = strsep(&rest, "\r\n"));) {
		if (*line && last)
			fl_warn(run->observer, "%s: %s", fl_hook_flags[hook], last);
		last = *line ? line : last;
	}
	if (last && failure)
		fl_error_set(
			failure, failure->code, "%s: %s",
			(struct fl_error[]) { *failure } -> message, last);
	else if (last)
		fl_warn(run->observer, "%s: %s", fl_hook_flags[hook], last);
	fl_buffer_free(&text);
}

static enum fl_code run_on_files(struct fl_run *run, const struct fl_hook_call *call,
				 const int streams[3], struct fl_buffer *answer,
				 struct fl_error *err)
{
	struct fl_buffer variables = { 0 };
	struct fl_error unused;
	enum fl_code code = fl_pwrite_all(streams[0], "its input", fl_buffer_text(call->input),
					  call->input->size, 0, err);

	if (code == FL_OK)
		code = add_variables(run, call, &variables, err);
	if (code == FL_OK)
		code = execute(run, call->hook, &variables, streams, err);
	fl_buffer_free(&variables);
	pass_on_messages(run, call->hook, streams[2], code == FL_OK ? NULL : err);
	if (fl_model_copy_check(&run->hook_model, &unused) != FL_OK && code == FL_OK)
		code = fl_fail(err, FL_EDATA, "FL_MODEL changed, but a hook may only read it");
	if (code == FL_OK && (code = read_end(streams[1], ANSWER_MAX, answer, err)) == FL_NO)
		code = fl_fail(err, FL_EDATA, "it printed over %zu MiB", ANSWER_MAX >> 20);
	return code;
}

enum fl_code fl_hook_run(struct fl_run *run, const struct fl_hook_call *call,
			 struct fl_buffer *answer, struct fl_error *err)
{
	int streams[] = { -1, -1, -1 };
	enum fl_code code = FL_OK;

	for (size_t i = 0; i < FL_COUNT(streams) && code == FL_OK; i++)
		code = fl_scratch_file(&streams[i], err);
	if (code == FL_OK)
		code = run_on_files(run, call, streams, answer, err);
	for (size_t i = 0; i < FL_COUNT(streams); i++)
		fl_close(&streams[i]);
	return code == FL_OK ? FL_OK : fl_hook_blame(run, call->hook, err);
}

static enum fl_code take_record(void *context, struct fl_record *record, struct fl_error *err)
{
	struct fl_buffer *fields = context;

	if (fields->size)
		return fl_fail(err, FL_EDATA, "a second record; print all keys on one line");
	if (record->count > FL_PARAMS_MAX)
		return fl_fail(err, FL_EDATA, "more than %d keys", FL_PARAMS_MAX);
	fl_put_record(fields, record);
	return fields->size > FL_PARAMS_SIZE_MAX ?
		       fl_fail(err, FL_EDATA, "the record takes over %d bytes",
			       FL_PARAMS_SIZE_MAX) :
		       FL_OK;
}

enum fl_code fl_hook_ask(struct fl_run *run, const struct fl_hook_call *call,
			 struct fl_buffer *fields, struct fl_error *err)
{
	struct fl_buffer answer = { 0 };
	enum fl_code code = fl_hook_run(run, call, &answer, err);
	const char *text = fl_buffer_text(&answer);
	const struct fl_input input = { .format = text[strspn(text, " \t\r\n")] == '{' ?
							  FL_INPUT_JSON :
							  FL_INPUT_RECORDS,
					.keys = (const struct fl_key[]){ { 0 } },
					.text = &answer };

	if (code == FL_OK && fl_read_records(&input, take_record, fields, err) != FL_OK)
		code = fl_hook_blame(run, call->hook, err);
	fl_buffer_free(&answer);
	return code;
}

static const char *note_kind(enum fl_hook hook)
{
	return fl_hook_flags[hook] + strlen("--");
}

/* A hook's last answer is kept in a note, under a checksum of the run, the round and `question`. */
static uint64_t question_checksum(const struct fl_run *run, const char *question)
{
	return fl_checksum(question, strlen(question), run->record.token + run->record.done);
}

bool fl_hook_recall(struct fl_run *run, enum fl_hook hook, const char *question,
		    struct fl_record *note)
{
	uint64_t asked;

	fl_entry_load(&run->state->tables,
		      fl_run_note_find(&run->state->tables, note_kind(hook), run->plan->name),
		      note);
	return fl_record_get(note, "asked") &&
	       fl_parse_checksum(fl_record_get(note, "asked"), &asked) &&
	       asked == question_checksum(run, question);
}

enum fl_code fl_hook_remember(struct fl_run *run, enum fl_hook hook, const char *question,
			      struct fl_buffer *fields, struct fl_error *err)
{
	enum fl_code code = fl_state_begin(run->state, FL_STATE_WRITE, err);

	fl_put_u64(fields, "round", run->record.done + 1);
	fl_put_checksum(fields, "asked", question_checksum(run, question));
	if (code == FL_OK)
		code = fl_run_commit(
			run, fl_run_note(run->state, note_kind(hook), run->plan->name, fields, err),
			err);
	fl_buffer_free(fields);
	return code;
}
