/* What a run and a site read. The first byte chooses the parser: o for orders, l for a site's
 * letter, r for a trainer's report, n for a notice of a site, j for a run's record in a state,
 * h for a handout, and s or d for a site folder's identity or run. */
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "flow/coordinator/run_record.h"
#include "flow/coordinator/turns.h"
#include "flow/runner/report_lines.h"
#include "flow/runner/roster.h"
#include "flow/site/folder.h"
#include "flow/task/report.h"
#include "flow/task/report_json.h"
#include "flow/workflow/replica.h"
#include "select/site_row.h"
#include "states.h"
#include "status/runs_report.h"

static void check_label(const struct fl_label *label)
{
	const char *slash = strchr(label->text, '/');

	expect(*label->text != '.' && (!slash || !slash[1]));
}

static void check_task(const struct fl_task *task)
{
	char *text = fl_strdup(task->recipe ? task->recipe : "");
	struct fl_record record;
	struct fl_recipe recipe;

	expect(task->time_limit >= 0 &&
	       (task->input_count || task->action == FL_OFFER || task->action == FL_AGREE));
	for (size_t i = 0; i < task->input_count; i++) {
		check_label(&task->inputs[i].model);
		expect(task->inputs[i].weight >= 0);
	}
	if (is_accepted(fl_record_parse(&record, text, FL_FIELDS_MAX, &error), ""))
		is_accepted(fl_recipe_from_record(&recipe, &record, &error), "");
	free(text);
}

/* A site stores the orders that it takes, so it must be able to read them again. */
static void check_orders(const struct fl_orders *orders)
{
	struct fl_buffer stored = { 0 }, again = { 0 };
	struct fl_orders loaded;

	fl_orders_put(&stored, orders);

	char *text = fl_strdup(stored.data);

	expect_ok(fl_orders_parse(&loaded, text, &error));
	expect(loaded.task_count == orders->task_count &&
	       loaded.finished_count == orders->finished_count);
	for (size_t i = 0; i < loaded.finished_count;
	     i++) /* A mark goes to every finished of its name. */
		loaded.finished[i].is_sent = orders->finished[i].is_sent;
	fl_orders_put(&again, &loaded);
	expect_same(&again, &stored);
	check_label(&orders->resend);
	for (size_t i = 0; i < orders->task_count; i++)
		check_task(orders->tasks[i]);
	fl_orders_free(&loaded);
	fl_buffer_free(&stored);
	fl_buffer_free(&again);
	free(text);
}

static void try_orders(char *text)
{
	struct fl_orders orders;

	if (is_accepted(fl_orders_parse(&orders, text, &error), ""))
		check_orders(&orders);
	fl_orders_free(&orders);
}

/* Whatever passes as a report, the state must take it, or one site could stop a run. */
static void report_turn(struct fl_turn turn)
{
	static const struct fl_select_options all = { .k = 1, .min = 1, .time = NOW };
	static const char client[] = "@=client id=a\n";
	struct fl_run_view view = { .turns = &turn, .count = 1 };
	char *path = scratch_path("absent.state");
	struct fl_state *state = fl_state_new(path, FL_STATE_NO_SYNC | FL_STATE_NO_INDEX);
	struct fl_round round;

	turn.site = "a";
	turn.place = 1;
	turn.is_unrecorded = true;
	expect_ok(fl_state_begin(state, FL_STATE_CREATE, &error));
	expect_ok(fl_state_add(state, client, strlen(client), &error));
	expect_ok(fl_select(state, &all, &round, NULL, &error));
	fl_round_free(&round);
	expect_ok(fl_turns_report(&view, state, 1, false, NOW, &error));
	expect_ok(
		fl_round_close(state, 1, &(struct fl_close_options){ true }, NOW, &round, &error));
	expect(round.count == 1 && round.members[0].outcome == turn.outcome);
	fl_round_free(&round);
	fl_state_free(state);
	free(path);
}

static void try_result(const char *line)
{
	struct fl_buffer fields = { 0 };

	if (is_accepted(fl_report_put_received(&fields, line, &error), "the report")) {
		const struct fl_turn turn = { .outcome = FL_REPORT_OK,
					      .report = fields.data,
					      .model = fl_label_of(1, 0, ".txt") };

		expect(fl_turn_model(&turn).weight >= 0);
		report_turn(turn);
	} else {
		struct fl_error why = error;

		report_turn((struct fl_turn){ .outcome = FL_REPORT_FAILED, .reason = why.message });
	}
	fl_buffer_free(&fields);
}

/* What a site has passed, the coordinator passes too. */
static void try_report(const char *line)
{
	struct fl_buffer fields = { 0 }, again = { 0 };

	if (is_accepted(fl_report_put(&fields, line, &error), "the report")) {
		expect_ok(fl_report_put_received(&again, fl_buffer_text(&fields), &error));
		expect_same(&again, &fields);
		try_result(fl_buffer_text(&fields));
	}
	fl_buffer_free(&fields);
	fl_buffer_free(&again);
}

/* A line of a trainer's output, both as a possible report and as the text of FL_REPORT_FILE. */
static void try_output(const char *line)
{
	struct fl_report_lines lines = { 0 };
	struct fl_buffer flat = { 0 };

	fl_report_lines_add(&lines, line);
	if (lines.last.text.data)
		try_report(lines.last.text.data);
	if (is_accepted(fl_report_flatten(&flat, line, &error), "the report"))
		try_report(fl_buffer_text(&flat));
	fl_report_lines_free(&lines);
	fl_buffer_free(&flat);
}

static void try_letter(char *text)
{
	struct fl_result result = { 0 };
	struct fl_record line;

	if (is_accepted(fl_record_parse(&line, strsep(&text, "\n"), FL_KEYS_MAX, &error), "") &&
	    is_accepted(fl_result_parse(&result, &line, &error), "")) {
		check_label(&result.model);
		expect((result.ending == FL_DONE) == !result.reason);
		if (result.reason)
			report_turn((struct fl_turn){ .outcome = FL_REPORT_FAILED,
						      .reason = result.reason });
		else
			try_result(result.report ? result.report : "");
	}
	fl_result_free(&result);
}

static void try_notice(char *text)
{
	struct fl_roster roster = STAILQ_HEAD_INITIALIZER(roster);
	struct fl_buffer row = { 0 };
	struct fl_record line;

	if (is_accepted(fl_record_parse(&line, strsep(&text, "\n"), FL_KEYS_MAX, &error), "") &&
	    is_accepted(fl_roster_update(&roster, &line, &(struct fl_mail_client){ 0 }, &error),
			"")) {
		const struct fl_contact *site = STAILQ_FIRST(&roster);

		is_accepted(fl_gather_site(&row, site->id, site->keys, true, &error), "");
	}
	fl_buffer_free(&row);
	fl_roster_free(&roster);
}

/* Every workflow must make tasks of the open round that a site would take. */
static void resume(struct fl_state *state, const struct fl_run_record *record)
{
	const struct fl_round_row *row =
		fl_run_round_find(&state->tables, "fedavg", record->done + 1);
	struct fl_run_view view = { .has_started = true,
				    .round = 1,
				    .term = record->term,
				    .takeovers = record->takeovers,
				    .base = fl_recorded_input(&record->model) };
	struct fl_round round;

	if (!row || !*record->model.label.text ||
	    !is_accepted(fl_round_load(&round, state, row->number, &error), ""))
		return;
	fl_turns_load(&view, &round);
	for (size_t i = 0; fl_workflows[i]; i++) {
		struct fl_plan plan = { .workflow = fl_workflows[i] };
		struct fl_next_steps steps = { 0 };

		fl_recipe_init(&plan.recipe);
		plan.workflow->next(&plan, &view, &steps);
		expect(steps.count > 0);
		for (size_t j = 0; j < steps.count; j++)
			if (steps.items[j].task) {
				expect(steps.items[j].task->name.step <= view.count);
				check_label(&steps.items[j].task->inputs[0].model);
			}
		fl_steps_free(&steps);
	}
	fl_run_view_free(&view);
	fl_round_free(&round);
}

/* A site must be able to follow a handout that it takes, whichever of its tasks fail. */
static void try_handout(const char *text)
{
	struct fl_replica replica;
	const bool is_open = is_accepted(fl_replica_open(&replica, text, &error), "the handout");

	for (size_t i = 0; is_open && i < 300 && replica.stage < FL_REPLICA_FINISHED; i++) {
		struct fl_turn *turn = fl_replica_advance(&replica);

		if (!turn)
			continue;
		check_task(turn->task);
		fl_replica_take(&replica, turn,
				&(struct fl_result){
					.ending = text[i % strlen(text)] % 4 ? FL_DONE : FL_SILENT,
					.reason = "gone",
					.model = replica.view.base.model });
	}
	fl_replica_free(&replica);
}

static void try_run_record(const char *text)
{
	char *path = scratch_path("fl.state");
	struct fl_state *state = fl_state_new(path, FL_STATE_NO_SYNC | FL_STATE_NO_INDEX);
	struct fl_buffer log = { 0 }, summary = { 0 };
	struct fl_run_record record, again;

	add_with_checksums(&log, &(struct fl_mark){ 0 }, text, strlen(text));
	overwrite(path, log.data, log.size);
	if (is_accepted(fl_state_begin(state, FL_STATE_WRITE, &error), "")) {
		is_accepted(fl_runs_put(&summary, state, NULL, &error), "");
		fl_run_record_load(&record, &state->tables, "fedavg");
		check_label(&record.model.label);
		resume(state, &record);
		if (is_accepted(fl_run_record_store(&record, state, "fedavg", &error), "")) {
			fl_run_record_load(&again, &state->tables, "fedavg");
			expect(again.done == record.done && again.term == record.term &&
			       fl_text_is(again.model.label.text, record.model.label.text));
		}
	}
	fl_state_free(state);
	fl_buffer_free(&log);
	fl_buffer_free(&summary);
	free(path);
}

static void try_folder(const char *name, const char *bytes, size_t size)
{
	char *parent = scratch_path("a.site"), *path = fl_format("%s/.fl-site/%s", parent, name);
	char *runs = fl_format("%s/.fl-site/runs", parent);
	struct fl_site_folder folder;

	expect_ok(fl_make_folders(runs, false, &error));
	overwrite(path, bytes, size);
	if (is_accepted(fl_site_folder_open(&folder, parent, "a", FL_OUTPUT_NO_SYNC, &error),
			path)) {
		if (!STAILQ_EMPTY(&folder.runs))
			check_orders(&STAILQ_FIRST(&folder.runs)->orders);
		expect_ok(fl_site_folder_prune(&folder, &error));
	}
	fl_site_folder_close(&folder);
	expect_ok(fl_remove_tree(path, &error));
	free(runs);
	free(path);
	free(parent);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	const char *bytes = (const char *)data + 1;
	char *text = fl_strndup(bytes, --size);

	if (*data == 'o')
		try_orders(text);
	else if (*data == 'l')
		try_letter(text);
	else if (*data == 'r' && !strpbrk(text, "\r\n"))
		try_output(text);
	else if (*data == 'h')
		try_handout(text);
	else if (*data == 'n')
		try_notice(text);
	else if (*data == 'j')
		try_run_record(text);
	else if (*data == 's' || *data == 'd')
		try_folder(*data == 's' ? "site" : "runs/fedavg", bytes, size);
	free(text);
	return 0;
}
