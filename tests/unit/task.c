/* Tasks, results and labels come from other machines, so their parsers take anything. */
#include "flow/task/task.h"

#include "base/checksum.h"
#include "base/random.h"
#include "unit.h"

static void put_random_task(struct fl_buffer *lines, struct fl_random *random)
{
	static const char *const ids[] = { "a", "St. Mary's", "x=\"y\"\\", "Zürich" };
	static const size_t counts[FL_ACTION_COUNT] = { 1, 1, 4, 0, 2 };
	struct fl_task_input inputs[4];
	struct fl_task task = {
		.name = { (uint32_t)fl_random_next(random), 3, UINT32_MAX },
		.action = fl_random_below(random, FL_ACTION_COUNT),
		.site = ids[fl_random_below(random, FL_COUNT(ids))],
		.audience = fl_random_below(random, FL_AUDIENCE_COUNT),
		.time_limit = fl_random_unit(random),
		.recipe = fl_random_below(random, 2) ? "op=mean only.1=\"a b\"" : NULL,
		.applies_recipe = fl_random_below(random, 2),
		.inputs = inputs,
	};

	if (task.action == FL_AGREE) {
		task.message = "step=0 site=\"a b\" letter=QQ\nlist=0\n";
		task.secure_step = 1;
		task.applies_recipe = false;
	}
	task.input_count = counts[task.action];
	for (size_t i = 0; i < task.input_count; i++)
		inputs[i] = (struct fl_task_input){ fl_label_of(fl_random_next(random),
								i % 3 ? fl_random_next(random) : 0,
								i % 2 ? "/" : ".npz"),
						    i ? ids[i] : NULL, 1 / fl_random_unit(random) };
	fl_task_put(lines, &task);
}

static void a_task_reads_back_as_it_was_put(void **state)
{
	struct fl_random random = fl_random_stream(1, 0);

	for (int trial = 0; trial < 500; trial++) {
		struct fl_buffer lines = { 0 }, again = { 0 };
		struct fl_task *task;
		struct fl_error err;

		put_random_task(&lines, &random);
		assert_int_equal(fl_task_parse(&task, lines.data, &err), FL_OK);
		fl_task_put(&again, task);
		assert_string_equal(again.data, lines.data);
		fl_task_free(task);
		fl_buffer_free(&lines);
		fl_buffer_free(&again);
	}
}

static void assert_safe(const struct fl_task *task)
{
	assert_true(task->action < FL_ACTION_COUNT && task->site);
	assert_true(task->input_count > 0 || task->action == FL_OFFER || task->message);
	for (size_t i = 0; i < task->input_count; i++) {
		assert_null(strstr(task->inputs[i].model.text, ".."));
		assert_true(task->inputs[i].weight >= 0);
	}
}

static void a_damaged_task_is_refused_or_safe(void **state)
{
	struct fl_random random = fl_random_stream(2, 0);
	int refused = 0;

	for (int trial = 0; trial < 5000; trial++) {
		struct fl_buffer lines = { 0 };
		struct fl_task *task;
		struct fl_error err;

		put_random_task(&lines, &random);
		lines.data[fl_random_below(&random, lines.size)] =
			"\0\n\"= ./-9\xff"[fl_random_below(&random, 10)];
		if (fl_task_parse(&task, lines.data, &err) == FL_OK)
			assert_safe(task);
		else
			refused += !task;
		fl_task_free(task);
		fl_buffer_free(&lines);
	}
	assert_in_range(refused, 2500, 4999);
}

static void a_label_cannot_leave_its_store(void **state)
{
	static const char *const bad[] = {
		"",
		"0123456789abcdef",
		"0123456789abcde.pt",
		"0123456789ABCDEF.pt",
		"0123456789abcdef.",
		"0123456789abcdef/..",
		"0123456789abcdef.pt/../x",
		"0123456789abcdef.aaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
		NULL,
	};
	struct fl_label label;

	for (size_t i = 0; i < FL_COUNT(bad); i++)
		assert_false(fl_label_parse(&label, bad[i]));
	assert_true(fl_label_parse(&label, "0123456789abcdef/"));
	assert_int_equal(fl_label_checksum(&label), 0x0123456789abcdef);
	assert_string_equal(fl_label_extension(&label), "/");
}

static void a_failure_from_a_site_is_printable_and_has_no_model(void **state)
{
	char line[] =
		"round=1 step=2 term=3 ending=failed reason=\"a\\u001b[2J\\nb\" model=0123456789abcdef.pt";
	struct fl_record record;
	struct fl_result result;
	struct fl_error err;

	assert_int_equal(fl_record_parse(&record, line, FL_KEYS_MAX, &err), FL_OK);
	assert_int_equal(fl_result_parse(&result, &record, &err), FL_OK);
	assert_true(fl_same_task(result.name, (struct fl_task_name){ 1, 2, 3 }));
	assert_string_equal(result.reason, "a?[2J?b");
	assert_string_equal(result.model.text, "");
	fl_result_free(&result);
}

/* Sites of every release compute it, so its definition is fixed. */
static void a_tasks_checksum_covers_what_decides_its_result(void **state)
{
	const struct fl_task_input inputs[] = { { fl_label_of(1, 2, "/"), "a", 3 } };
	struct fl_task task = { { 4, 5, 6 },	  FL_REDUCE,	      "b",
				.rounds = 9,	  .recipe = "op=sum", .params = "lr=1",
				.inputs = inputs, .input_count = 1 };

	assert_int_equal(
		fl_task_checksum(&task),
		fl_hash_text(
			"action=reduce round=4 step=5 term=6 recipe=\"op=sum\" params=\"lr=1\" "
			"model=0000000000000001-0000000000000002/ weight=3"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_task_reads_back_as_it_was_put),
		cmocka_unit_test(a_damaged_task_is_refused_or_safe),
		cmocka_unit_test(a_tasks_checksum_covers_what_decides_its_result),
		cmocka_unit_test(a_label_cannot_leave_its_store),
		cmocka_unit_test(a_failure_from_a_site_is_printable_and_has_no_model),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
