#include "flow/coordinator/hooks/hook.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "flow/runner/attempt.h"
#include "flow/task/params.h"
#include "flow/task/shell.h"
#include "record/reader.h"
#include "state/entry.h"
#include "state/notes.h"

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

enum fl_code fl_hook_run(struct fl_run *run, const struct fl_hook_call *call,
			 struct fl_buffer *answer, struct fl_error *err)
{
	const struct fl_plan *plan = run->plan;
	struct fl_buffer variables = { 0 };
	const struct fl_shell_call shell = { fl_hook_flags[call->hook],
					     plan->hooks[call->hook],
					     call->input,
					     &variables,
					     plan->time_limit ? plan->time_limit :
								FL_DEFAULT_TIME_LIMIT,
					     run->context.stop,
					     run->observer };
	struct fl_error unused;
	enum fl_code code = add_variables(run, call, &variables, err);

	if (code == FL_OK)
		code = fl_shell_run(&shell, answer, err);
	fl_buffer_free(&variables);
	if (code == FL_ELATER) /* A stop says more than the end of the hook that it aborted. */
		(void)!fl_run_check_stop(run, err);
	if (fl_model_copy_check(&run->hook_model, &unused) != FL_OK && code == FL_OK)
		code = fl_fail(err, FL_EDATA, "FL_MODEL changed, but a hook may only read it");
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
		      fl_note_about(&run->state->tables, note_kind(hook), run->plan->name), note);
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
