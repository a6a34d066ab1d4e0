/* The trainer that is started for each task, and finds that task in its environment. */
#include "base/checksum.h"
#include "base/file.h"
#include "base/number.h"
#include "flow/runner/trainer.h"
#include "flow/task/params.h"

static enum fl_code start(struct fl_trainer *trainer, struct fl_error *err)
{
	const struct fl_attempt *attempt = trainer->attempt;
	const struct fl_task *task = attempt->task;
	char token[FL_CHECKSUM_SIZE];
	const struct fl_field texts[] = {
		{ "TASK", fl_action_names[task->action] },
		{ "RUN", task->run },
		{ "RUN_TOKEN", fl_print_checksum(token, task->token) },
		{ "ID", task->site },
		{ "MODEL", attempt->model },
		{ "OUTPUT", attempt->output },
		{ "KEPT", attempt->kept },
		{ "KEEP", attempt->keep },
		{ "REPORT_FILE", attempt->report_file },
		{ 0 },
	};
	char room[FL_PARAMS_SIZE_MAX + 1], number[FL_NUMBER_SIZE];
	struct fl_buffer variables = { 0 };
	struct fl_record params;

	FL_TRY(fl_params_split(&params, room, task->params, err));
	for (const struct fl_field *text = texts; text->key; text++)
		fl_buffer_printf(&variables, "FL_%s=%s%c", text->key, text->value, '\0');
	fl_buffer_printf(&variables, "FL_ROUND=%u%cFL_ROUNDS=%u%c", task->name.round, '\0',
			 task->rounds, '\0');
	if (task->seconds)
		fl_buffer_printf(&variables, "FL_SECONDS=%s%c",
				 fl_print_real(number, task->seconds), '\0');
	if (task->steps)
		fl_buffer_printf(&variables, "FL_STEPS=%u%c", task->steps, '\0');
	for (size_t i = 0; i < params.count; i++)
		fl_buffer_printf(&variables, "FL_PARAM_%s=%s%c", params.fields[i].key,
				 params.fields[i].value, '\0');

	const enum fl_code code =
		fl_trainer_spawn(trainer, &variables, -1, attempt->time_limit, err);

	fl_buffer_free(&variables);
	return code;
}

static void take_line(struct fl_trainer *trainer, const char *line)
{
	fl_report_lines_add(&trainer->attempt->lines, line);
}

static bool advance(struct fl_trainer *trainer, const struct fl_child_end *end)
{
	if (end) {
		fl_trainer_note_end(trainer, *end);
		fl_close(&trainer->log);
	}
	return end;
}

static void abort_process(struct fl_trainer *trainer)
{
	fl_child_abort(&trainer->child);
}

/* Its descriptors are its keeper's socket, its stdout and its log. */
const struct fl_trainer_kind fl_one_shot_trainer = {
	sizeof(struct fl_trainer), 3, start, take_line, advance, abort_process, abort_process
};
