#include "flow/task/task.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "base/text.h"
#include "flow/task/params.h"
#include "privacy/transcript.h"
#include "record/field.h"
#include "reduce/reducer.h"

const char *const fl_action_names[FL_ACTION_COUNT] = { "train", "evaluate", "reduce",
						       "offer", "keep",	    "agree" };
const char *const fl_audience_names[FL_AUDIENCE_COUNT] = { "coordinator", "aggregators", "all" };
static const char *const ending_names[FL_ENDING_COUNT] = { "done", "failed", "silent" };

static const struct {
	size_t least, most;
} input_counts[FL_ACTION_COUNT] = {
	[FL_TRAIN] = { 1, 1 }, [FL_EVALUATE] = { 1, 1 }, [FL_REDUCE] = { 2, FL_INPUTS_MAX + 1 },
	[FL_OFFER] = { 0, 0 }, [FL_KEEP] = { 1, 2 },	 [FL_AGREE] = { 0, 0 },
};

static char *copy_text(const char *text)
{
	return text ? fl_strdup(text) : NULL;
}

struct fl_task *fl_task_copy(const struct fl_task *task)
{
	struct fl_task *copy = fl_alloc(1, sizeof(*copy));
	struct fl_task_input *inputs = fl_alloc(task->input_count, sizeof(*inputs));

	for (size_t i = 0; i < task->input_count; i++) {
		inputs[i] = task->inputs[i];
		inputs[i].maker = copy_text(inputs[i].maker);
		inputs[i].sha256 = copy_text(inputs[i].sha256);
	}
	*copy = *task;
	copy->site = copy_text(task->site);
	copy->recipe = copy_text(task->recipe);
	copy->params = copy_text(task->params);
	copy->message = copy_text(task->message);
	copy->run = copy_text(task->run);
	copy->inputs = inputs;
	return copy;
}

void fl_task_free(struct fl_task *task)
{
	if (!task)
		return;
	for (size_t i = 0; i < task->input_count; i++) {
		free((char *)task->inputs[i].maker);
		free((char *)task->inputs[i].sha256);
	}
	free((void *)task->inputs);
	free((char *)task->site);
	free((char *)task->recipe);
	free((char *)task->params);
	free((char *)task->message);
	free((char *)task->run);
	free(task);
}

static void put_name(struct fl_buffer *line, struct fl_task_name name)
{
	fl_put_u64(line, "round", name.round);
	fl_put_u64(line, "step", name.step);
	fl_put_u64(line, "term", name.term);
}

uint64_t fl_task_checksum(const struct fl_task *task)
{
	struct fl_buffer line = { 0 };

	fl_put(&line, "action", fl_action_names[task->action]);
	put_name(&line, task->name);
	fl_put_given(&line, "recipe", task->recipe);
	fl_put_given(&line, "params", task->params);
	fl_put_given(&line, "message", task->message);
	fl_put_unless_zero(&line, "seconds", task->seconds);
	for (size_t i = 0; i < task->input_count; i++) {
		fl_put(&line, "model", task->inputs[i].model.text);
		if (task->action == FL_REDUCE)
			fl_put_real(&line, "weight", task->inputs[i].weight);
		fl_put_unless_zero(&line, "work", task->inputs[i].work);
	}

	const uint64_t checksum = fl_hash_text(line.data);

	fl_buffer_free(&line);
	return checksum;
}

void fl_task_put(struct fl_buffer *lines, const struct fl_task *task)
{
	fl_put(lines, "action", fl_action_names[task->action]);
	put_name(lines, task->name);
	fl_put(lines, "site", task->site);
	fl_put(lines, "for", fl_audience_names[task->audience]);
	fl_put_u64(lines, "rounds", task->rounds);
	fl_put_real(lines, "time_limit", task->time_limit);
	fl_put_given(lines, "recipe", task->recipe);
	fl_put_given(lines, "apply", task->applies_recipe ? "yes" : NULL);
	fl_put_u64(lines, "quorum", task->quorum);
	fl_put_given(lines, "partial", task->may_be_partial ? "yes" : NULL);
	fl_put_given(lines, "packs", task->packs ? "yes" : NULL);
	fl_put_label(lines, "held", &task->held);
	fl_put_given(lines, "params", task->params);
	if (task->kept_round)
		fl_put_u64(lines, "kept", task->kept_round);
	fl_put_unless_zero(lines, "seconds", task->seconds);
	if (task->message) {
		fl_put_u64(lines, "secure_step", task->secure_step);
		fl_put(lines, "message", task->message);
	}
	fl_put_end(lines);
	for (size_t i = 0; i < task->input_count; i++) {
		fl_put_label(lines, "model", &task->inputs[i].model);
		fl_put_given(lines, "maker", task->inputs[i].maker);
		fl_put_real(lines, "weight", task->inputs[i].weight);
		fl_put_given(lines, "sha256", task->inputs[i].sha256);
		fl_put_unless_zero(lines, "work", task->inputs[i].work);
		fl_put_end(lines);
	}
}

static enum fl_code take_number(const struct fl_record *record, const char *key, uint32_t *value,
				struct fl_error *err)
{
	uint64_t number = 0;

	FL_TRY(fl_field_count(record, key, FL_REQUIRED, UINT32_MAX, &number, err));
	*value = (uint32_t)number;
	return FL_OK;
}

static enum fl_code take_name(const struct fl_record *record, struct fl_task_name *name,
			      struct fl_error *err)
{
	FL_TRY(take_number(record, "round", &name->round, err));
	FL_TRY(take_number(record, "step", &name->step, err));
	return take_number(record, "term", &name->term, err);
}

static enum fl_code take_choice(const struct fl_record *record, const char *key,
				const char *const *names, unsigned count, unsigned *choice,
				struct fl_error *err)
{
	const char *value = fl_record_get(record, key);

	for (*choice = 0; *choice < count; ++*choice)
		if (fl_text_is(value, names[*choice]))
			return FL_OK;
	return fl_fail(err, FL_EDATA, "%s: \"%.40s\" is unknown", key, value ? value : "");
}

static enum fl_code take_label(const struct fl_record *record, struct fl_label *label,
			       struct fl_error *err)
{
	if (!fl_label_get(label, record, "model"))
		return fl_fail(err, FL_EDATA, "model: not a checksum with an extension");
	return FL_OK;
}

/* A secure task may not have `apply`, since a cheating coordinator could use the recipe to shrink
 * chosen sites' updates to zero. */
static enum fl_code take_message(struct fl_task *task, const struct fl_record *record,
				 struct fl_error *err)
{
	task->message = fl_record_get(record, "message");
	if (!task->message && task->action != FL_AGREE)
		return FL_OK;
	FL_TRY(take_number(record, "secure_step", &task->secure_step, err));
	if (!task->message || !*task->message || task->secure_step >= FL_SECURE_STEPS ||
	    fl_record_get(record, "apply") ||
	    task->action != (task->secure_step == FL_SECURE_BOX ? FL_TRAIN : FL_AGREE))
		return fl_fail(err, FL_EDATA, "its message, action and secure_step do not fit");
	return FL_OK;
}

static enum fl_code take_head(struct fl_task *task, const struct fl_record *record,
			      struct fl_error *err)
{
	char room[FL_PARAMS_SIZE_MAX + 1];
	struct fl_record params;
	unsigned action, audience;

	FL_TRY(take_choice(record, "action", fl_action_names, FL_ACTION_COUNT, &action, err));
	FL_TRY(take_choice(record, "for", fl_audience_names, FL_AUDIENCE_COUNT, &audience, err));
	FL_TRY(take_name(record, &task->name, err));
	FL_TRY(take_number(record, "rounds", &task->rounds, err));
	FL_TRY(take_number(record, "quorum", &task->quorum, err));
	FL_TRY(fl_field_real(record, "time_limit", FL_OPTIONAL, &task->time_limit, err));
	FL_TRY(fl_field_real(record, "seconds", FL_OPTIONAL, &task->seconds, err));
	if (fl_record_get(record, "kept"))
		FL_TRY(take_number(record, "kept", &task->kept_round, err));
	task->action = action;
	task->audience = audience;
	FL_TRY(take_message(task, record, err));
	task->site = fl_record_get(record, "site");
	task->recipe = fl_record_get(record, "recipe");
	task->applies_recipe = fl_field_yes(record, "apply");
	task->may_be_partial = fl_field_yes(record, "partial");
	task->packs = task->action == FL_TRAIN && fl_field_yes(record, "packs");
	fl_label_get(&task->held, record, "held");
	task->params = fl_record_get(record, "params");
	if (fl_params_split(&params, room, task->params, err) != FL_OK)
		return fl_fail_at(err, "params");
	return fl_id_check(task->site ? task->site : "", err);
}

static enum fl_code take_input(struct fl_task_input *input, const struct fl_record *record,
			       struct fl_error *err)
{
	FL_TRY(take_label(record, &input->model, err));
	FL_TRY(fl_field_real(record, "weight", FL_REQUIRED, &input->weight, err));
	FL_TRY(fl_field_real(record, "work", FL_OPTIONAL, &input->work, err));
	input->sha256 = fl_record_get(record, "sha256");
	input->maker = fl_record_get(record, "maker");
	return input->maker ? fl_id_check(input->maker, err) : FL_OK;
}

static enum fl_code take_lines(struct fl_task *task, char *lines, struct fl_buffer *inputs,
			       struct fl_error *err)
{
	struct fl_record record;

	FL_TRY(fl_record_parse(&record, strsep(&lines, "\n"), FL_KEYS_MAX, err));
	FL_TRY(take_head(task, &record, err));
	while (lines && *lines) {
		struct fl_task_input input = { 0 };

		if (task->input_count++ == input_counts[task->action].most)
			return fl_fail(err, FL_EDATA, "too many inputs");
		FL_TRY(fl_record_parse(&record, strsep(&lines, "\n"), FL_KEYS_MAX, err));
		FL_TRY(take_input(&input, &record, err));
		fl_buffer_add(inputs, &input, sizeof(input));
	}
	if (task->input_count < input_counts[task->action].least)
		return fl_fail(err, FL_EDATA, "too few inputs");
	task->inputs = (const void *)fl_buffer_text(inputs);
	return FL_OK;
}

enum fl_code fl_task_parse(struct fl_task **task, const char *lines, struct fl_error *err)
{
	struct fl_task view = { 0 };
	struct fl_buffer inputs = { 0 };
	char *text = fl_strdup(lines);
	const enum fl_code code = take_lines(&view, text, &inputs, err);

	*task = code == FL_OK ? fl_task_copy(&view) : NULL;
	fl_buffer_free(&inputs);
	free(text);
	return code == FL_OK ? FL_OK : fl_fail_at(err, "a task");
}

void fl_result_fail(struct fl_result *result, enum fl_ending ending, const char *reason, ...)
{
	char text[512];
	va_list args;

	va_start(args, reason);
	vsnprintf(text, sizeof(text), reason, args);
	va_end(args);
	fl_text_make_printable(text);
	free(result->reason);
	result->reason = fl_strdup(text);
	result->ending = ending;
	result->model = (struct fl_label){ 0 };
}

void fl_result_fail_here(struct fl_result *result, const struct fl_error *why)
{
	fl_result_fail(result, FL_FAILED, "%s", why->message);
	result->is_our_fault = why->code == FL_EIO;
}

enum fl_code fl_result_check_format(const struct fl_result *result, const struct fl_task *task,
				    struct fl_error *err)
{
	if (task->packs && fl_label_is_pack(&result->model))
		return FL_OK;
	if (!*result->model.text ||
	    (task->input_count && !fl_text_is(fl_label_extension(&result->model),
					      fl_label_extension(&task->inputs[0].model))))
		return fl_fail(err, FL_EDATA, "it sent no model in the run's format");
	return FL_OK;
}

void fl_result_free(struct fl_result *result)
{
	free(result->reason);
	free(result->report);
	free(result->letter);
	free(result->log);
	free(result->receipt);
	*result = (struct fl_result){ 0 };
}

void fl_result_put(struct fl_buffer *line, const struct fl_result *result)
{
	put_name(line, result->name);
	fl_put(line, "ending", ending_names[result->ending]);
	fl_put_given(line, "reason", result->reason);
	fl_put_given(line, "report", result->report);
	fl_put_label(line, "model", &result->model);
	fl_put_given(line, "doubt", result->is_in_doubt ? "yes" : NULL);
	fl_put_given(line, "kept", result->has_kept ? "yes" : NULL);
	fl_put_given(line, "guarded", result->is_guarded ? "yes" : NULL);
	fl_put_given(line, "refused", result->is_refused ? "yes" : NULL);
	fl_put_given(line, "letter", result->letter);
	fl_put_given(line, "log", result->log);
	if (result->task_checksum)
		fl_put_checksum(line, "task_xxh3", result->task_checksum);
}

enum fl_code fl_result_parse(struct fl_result *result, const struct fl_record *record,
			     struct fl_error *err)
{
	const char *reason = fl_record_get(record, "reason");
	unsigned ending;

	*result = (struct fl_result){ 0 };
	FL_TRY(take_name(record, &result->name, err));
	FL_TRY(take_choice(record, "ending", ending_names, FL_ENDING_COUNT, &ending, err));
	if (fl_record_get(record, "model"))
		FL_TRY(take_label(record, &result->model, err));
	FL_TRY(fl_field_checksum(record, "task_xxh3", FL_OPTIONAL, &result->task_checksum, err));
	result->has_kept = fl_field_yes(record, "kept");
	result->is_guarded = fl_field_yes(record, "guarded");
	result->is_refused = fl_field_yes(record, "refused");
	result->is_in_doubt = fl_field_yes(record, "doubt");
	if (ending != FL_DONE)
		fl_result_fail(result, ending, "%s", reason ? reason : "no reason was given");
	result->report = copy_text(fl_record_get(record, "report"));
	result->letter = copy_text(fl_record_get(record, "letter"));
	result->log = copy_text(fl_record_get(record, "log"));
	result->receipt = copy_text(fl_record_get(record, "receipt"));
	return FL_OK;
}
