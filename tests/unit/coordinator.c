/* The coordinator's longest waits, on a runner whose clock jumps: the site "slow" stays online,
 * but never answers. */
#include "flow/coordinator/coordinator.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"
#include "flow/workflow/workflow.h"
#include "select/site_row.h"
#include "unit.h"

#define DAY 86400.0

struct fake {
	struct fl_runner runner;
	double clock;
	enum fl_action ignored; /* What "slow" never does. */
	struct fl_result results[2];
	size_t count;
};

/* A site gives its last input back. */
static enum fl_code submit(struct fl_runner *runner, const struct fl_task *task,
			   struct fl_error *err)
{
	struct fake *fake = (struct fake *)runner;

	if (task->action != fake->ignored || !fl_text_is(task->site, "slow"))
		fake->results[fake->count++] =
			(struct fl_result){ task->name,
					    .model = task->inputs[task->input_count - 1].model };
	return FL_OK;
}

static enum fl_code next(struct fl_runner *runner, double deadline, struct fl_result *result,
			 struct fl_error *err)
{
	struct fake *fake = (struct fake *)runner;

	if (fake->count) {
		*result = fake->results[--fake->count];
		return FL_OK;
	}
	assert_true(isfinite(deadline));
	fake->clock = deadline;
	return FL_NO;
}

static void cancel(struct fl_runner *runner, const struct fl_task_name *name)
{
}

static void do_nothing(struct fl_runner *runner)
{
}

static double now(struct fl_runner *runner)
{
	return ((struct fake *)runner)->clock;
}

static enum fl_code list_sites(struct fl_runner *runner, struct fl_buffer *rows,
			       struct fl_error *err)
{
	FL_TRY(fl_gather_site(rows, "quick", "", true, err));
	return fl_gather_site(rows, "slow", "", true, err);
}

static enum fl_code finish(struct fl_runner *runner, bool keeps_models, struct fl_error *err)
{
	return FL_OK;
}

static enum fl_code open_fake(void *fake, const struct fl_run_context *run,
			      struct fl_runner **runner, struct fl_error *err)
{
	*runner = fake;
	return FL_OK;
}

/* One round in a new folder. It gives the time that passed. */
static double play(struct fl_plan plan, enum fl_action ignored, struct fl_error *err)
{
	struct fake fake = { { submit, next, cancel, now, do_nothing, .list_sites = list_sites,
			       .finish = finish, .wake = -1, .is_virtual = true },
			     .ignored = ignored };
	char folder[] = "run-XXXXXX";

	assert_true(mkdtemp(folder) && chdir(folder) == 0);
	assert_ok(fl_write_file("first.txt", "1\n", 2, FL_OUTPUT_NO_SYNC, err), err);
	plan.name = "r";
	plan.venue = FL_AT_SITES;
	plan.rounds = 1;
	plan.models = (struct fl_names){ (const char *[]){ "first.txt" }, 1 };
	plan.out = "out";
	fl_recipe_init(&plan.recipe);

	struct fl_state *state = fl_state_new("fl.state", FL_STATE_NO_SYNC);
	const struct fl_coordinator_options options = { &plan, state, open_fake,
							&fake, -1,    FL_OUTPUT_NO_SYNC };
	struct fl_error second;

	err->code = fl_coordinate(&options, err);
	fl_state_free(state);
	assert_int_equal(chdir(".."), 0);
	assert_ok(fl_remove_tree(folder, &second), &second);
	return fake.clock;
}

static void training_is_given_up_after_three_time_limits_and_a_day(void **state)
{
	struct fl_error err;

	assert_true(play((struct fl_plan){ .workflow = fl_workflow_named("fedavg") }, FL_TRAIN,
			 &err) == 4 * DAY);
	assert_int_equal(err.code, FL_ELATER);
	assert_string_equal(err.message,
			    "round 1: 1 ok of the 2 needed; missing at the deadline: slow");

	const struct fl_plan lenient = { .workflow = fl_workflow_named("fedavg"),
					 .time_limit = 60,
					 .close = { true, 1 } };

	assert_true(play(lenient, FL_TRAIN, &err) == DAY + 180);
	assert_int_equal(err.code, FL_OK);
}

static void so_is_reducing(void **state)
{
	const struct fl_plan plan = { .workflow = fl_workflow_named("swarm"),
				      .close = { .has_deadline = true, .deadline = 5 },
				      .aggregators = { (const char *[]){ "slow" }, 1 } };
	struct fl_error err;

	assert_true(play(plan, FL_REDUCE, &err) == 4 * DAY);
	assert_string_equal(err.message, "round 1: no site could reduce it");
}

static void so_is_the_delivery_of_results(void **state)
{
	struct fl_error err;

	assert_true(play((struct fl_plan){ .workflow = fl_workflow_named("cyclic") }, FL_KEEP,
			 &err) == 4 * DAY);
	assert_int_equal(err.code, FL_OK);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(training_is_given_up_after_three_time_limits_and_a_day),
		cmocka_unit_test(so_is_reducing),
		cmocka_unit_test(so_is_the_delivery_of_results),
	};
	const char *temporary = getenv("TMPDIR");

	if (chdir(temporary ? temporary : "/tmp") != 0)
		return 1;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
