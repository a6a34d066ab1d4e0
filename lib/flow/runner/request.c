#include "flow/runner/request.h"

#include <math.h>

#include "base/number.h"
#include "base/text.h"
#include "flow/task/params.h"
#include "flow/task/report.h"
#include "flow/task/report_json.h"
#include "record/json.h"

static void put_text(struct fl_buffer *line, const char *lead, const char *key, const char *value)
{
	fl_buffer_printf(line, "%s\"%s\":", lead, key);
	fl_put_quoted(line, value);
}

/* A number that JSON spells otherwise, such as .5 or +1, is spelt anew. Digits with a leading zero,
 * such as 007, are more likely a name, and stay text. */
static void put_param(struct fl_buffer *line, const char *lead, struct fl_field param)
{
	char room[FL_NUMBER_SIZE];
	double number;

	if (fl_json_is_number(param.value))
		fl_buffer_printf(line, "%s\"%s\":%s", lead, param.key, param.value);
	else if (strpbrk(param.value, ".+") && fl_parse_real(param.value, &number))
		fl_buffer_printf(line, "%s\"%s\":%s", lead, param.key, fl_print_real(room, number));
	else
		put_text(line, lead, param.key, param.value);
}

enum fl_code fl_request_put(struct fl_buffer *line, const struct fl_attempt *attempt,
			    struct fl_error *err)
{
	const struct fl_task *task = attempt->task;
	char room[FL_PARAMS_SIZE_MAX + 1], number[FL_NUMBER_SIZE];
	struct fl_record params;

	FL_TRY(fl_params_split(&params, room, task->params, err));
	put_text(line, "{", "ticket", attempt->ticket);
	put_text(line, ",", "task", fl_action_names[task->action]);
	put_text(line, ",", "run", task->run);
	put_text(line, ",", "id", task->site);
	fl_buffer_printf(line, ",\"round\":%u,\"rounds\":%u", task->name.round, task->rounds);
	put_text(line, ",", "model", attempt->model);
	put_text(line, ",", "output", attempt->output);
	put_text(line, ",", "kept", attempt->kept);
	put_text(line, ",", "keep", attempt->keep);
	if (task->seconds)
		fl_buffer_printf(line, ",\"seconds\":%s", fl_print_real(number, task->seconds));
	if (task->steps)
		fl_buffer_printf(line, ",\"steps\":%u", task->steps);
	fl_buffer_add_text(line, ",\"params\":{");
	for (size_t i = 0; i < params.count; i++)
		put_param(line, i ? "," : "", params.fields[i]);
	fl_buffer_add_text(line, "}}\n");
	return FL_OK;
}

/* An answer may be the request with the report added. The request's keys are then no part of the
 * report, and a request with nothing added is only a line of the log. */
static bool remove_request(struct fl_record *answer, const struct fl_attempt *attempt)
{
	static const char *const keys[] = { "task",  "run",    "id",   "round", "rounds",
					    "model", "output", "kept", "keep",	NULL };

	fl_record_remove(answer, "ticket");
	if (!fl_text_is(fl_record_get(answer, "output"), attempt->output))
		return true;
	for (const char *const *key = keys; *key; key++)
		fl_record_remove(answer, *key);
	if (attempt->task->seconds)
		fl_record_remove(answer, "seconds");
	if (attempt->task->steps)
		fl_record_remove(answer, "steps");
	for (size_t i = answer->count; i-- > 0;)
		if (fl_text_starts(answer->fields[i].key, "params_"))
			fl_record_remove(answer, answer->fields[i].key);
	return answer->count > 0;
}

/* Where an answer would start. A progress bar without a newline may stand before it: text that runs
 * into the answer, or that has a percent sign. Other text before it makes the line a log line. */
static const char *start_of_answer(const char *line)
{
	const char *start = line + strcspn(line, "="), *object = strstr(line, "{\"");
	const char *ticket = strstr(line, "ticket=");

	while (start > line && start[-1] != ' ')
		start--;
	if (ticket && ticket > line && ticket[-1] != ' ')
		start = ticket;
	if (object && (!ticket || object < ticket))
		start = object;
	return start == line || start[-1] != ' ' || memchr(line, '%', (size_t)(start - line)) ?
		       start :
		       line;
}

/* The answer's strings then lie in `fields`. */
static enum fl_code parse_answer(struct fl_record *answer, struct fl_buffer *fields,
				 const char *line, struct fl_error *err)
{
	if (strlen(line) > FL_REPORT_TEXT_MAX)
		return fl_fail(err, FL_EDATA, "the report is over %d bytes long", FL_REPORT_MAX);
	fl_buffer_grow(fields, 0);
	FL_TRY(fl_report_flatten(fields, start_of_answer(line), err));
	if (fl_record_parse(answer, fields->data, FL_KEYS_MAX, err) != FL_OK)
		return fl_fail_at(err, "the report is neither JSON nor a record");
	return FL_OK;
}

/* A malformed line that begins as an answer does is taken for one, so that its task fails at once
 * and not at the time limit. */
static bool is_meant_as_answer(const char *line, const struct fl_attempt *attempt)
{
	if (!strstr(line, "ticket") || strstr(line, attempt->output))
		return false;
	return *line == '{' ||
	       (line[strcspn(line, "= ")] == '=' && !isnan(fl_mentioned_weight(line)));
}

bool fl_request_take_answer(struct fl_attempt *attempt, const char *line)
{
	struct fl_buffer fields = { 0 }, report = { 0 };
	struct fl_record answer;
	struct fl_error why;
	bool is_answer = false;

	if (!strstr(line, attempt->ticket))
		return false;
	if (parse_answer(&answer, &fields, line, &why) != FL_OK) {
		is_answer = is_meant_as_answer(line, attempt);
		if (is_answer)
			attempt->failure = why;
	} else if (fl_text_is(fl_record_get(&answer, "ticket"), attempt->ticket) &&
		   remove_request(&answer, attempt)) {
		is_answer = true;
		fl_put_record(&report, &answer);
		fl_report_lines_set(&attempt->lines, fl_buffer_text(&report));
	}
	fl_buffer_free(&fields);
	fl_buffer_free(&report);
	return is_answer;
}
