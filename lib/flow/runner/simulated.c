#include "flow/runner/simulated.h"

#include <stdlib.h>

#include "base/memory.h"
#include "flow/runner/finished.h"
#include "flow/task/report.h"
#include "select/settings.h"
#include "select/timing.h"

struct event {
	struct fl_task *task; /* NULL once it is over. */
	struct fl_workload load;
	double start, duration, end;
	double planned_work; /* Its steps as a share of a full task's. */
	bool is_timed; /* Its end is known. Under --task-time, only once it has reported. */
	bool drops_out, is_begun, is_ready;
	struct fl_result result;
};

struct simulation {
	struct fl_runner runner;
	struct fl_runner *worker;
	struct fl_state *state;
	struct fl_finished_tasks finished;
	double clock;
	struct event *events; /* From `first` to `count`, sorted by end unless `has_new`. */
	size_t first, count, capacity;
	bool has_new;
};

enum fl_code fl_simulated_duration(struct fl_tables *tables, const char *id, double *duration,
				   struct fl_error *err)
{
	const uint32_t client = fl_client_find(tables, id);
	struct fl_settings settings;

	if (client == FL_NO_CLIENT)
		return fl_fail(err, FL_EDATA,
			       "--simulate: client %s is not registered, so it has no duration",
			       id);
	FL_TRY(fl_settings_load(&settings, tables, NULL, err));
	if (isnan(*duration = fl_client_expected_duration(tables, &settings, client)))
		return fl_fail(
			err, FL_EDATA,
			"--simulate: client %s is registered with no duration, nor compute and bandwidth",
			id);
	return FL_OK;
}

static void set_end(const struct simulation *simulation, struct event *event, double work)
{
	struct fl_tables *tables = &simulation->state->tables;
	const uint32_t client = fl_client_find(tables, event->task->site);

	event->duration = fl_workload_duration(event->load, work);
	event->end = event->start + event->duration;
	event->drops_out =
		client == FL_NO_CLIENT || !fl_client_is_online(tables, client, event->end);
	event->is_timed = true;
}

static enum fl_code plan_event(const struct simulation *simulation, struct event *event,
			       struct fl_error *err)
{
	struct fl_tables *tables = &simulation->state->tables;
	struct fl_task *task = event->task;
	struct fl_settings settings;

	event->end = event->start = task->has_start ? task->start : simulation->clock;
	event->is_timed = task->action != FL_TRAIN;
	if (event->is_timed)
		return FL_OK;
	FL_TRY(fl_simulated_duration(tables, task->site, &event->duration, err));
	FL_TRY(fl_settings_load(&settings, tables, NULL, err));
	event->load = fl_client_workload(tables, &settings, fl_client_find(tables, task->site),
					 task->seconds);
	event->planned_work = event->load.steps / settings.local_steps;
	if (task->seconds)
		task->steps = (uint32_t)event->load.steps;
	else
		set_end(simulation, event, 1);
	return FL_OK;
}

static enum fl_code submit(struct fl_runner *runner, const struct fl_task *task,
			   struct fl_error *err)
{
	struct simulation *simulation = (struct simulation *)runner;
	struct event event = { fl_task_copy(task) };

	if (plan_event(simulation, &event, err) != FL_OK) {
		fl_task_free(event.task);
		return fl_failure(err);
	}
	event.is_begun = event.is_ready =
		!event.drops_out && fl_finished_take(&simulation->finished, task, &event.result);
	simulation->events = fl_grow(simulation->events, &simulation->capacity,
				     simulation->count + 1, sizeof(event));
	simulation->events[simulation->count++] = event;
	simulation->has_new = true;
	return FL_OK;
}

static struct event *find_event(struct simulation *simulation, struct fl_task_name name)
{
	for (size_t i = simulation->first; i < simulation->count; i++)
		if (simulation->events[i].task &&
		    fl_same_task(simulation->events[i].task->name, name))
			return &simulation->events[i];
	return NULL;
}

static void drop(struct simulation *simulation, struct event *event)
{
	fl_task_free(event->task);
	fl_result_free(&event->result);
	event->task = NULL;
	while (simulation->first < simulation->count && !simulation->events[simulation->first].task)
		simulation->first++;
	if (simulation->first == simulation->count)
		simulation->first = simulation->count = 0;
}

static void cancel(struct fl_runner *runner, const struct fl_task_name *name)
{
	struct simulation *simulation = (struct simulation *)runner;

	simulation->worker->cancel(simulation->worker, name);
	for (size_t i = simulation->first; i < simulation->count; i++)
		if (simulation->events[i].task && fl_task_matches(simulation->events[i].task, name))
			drop(simulation, &simulation->events[i]);
}

static int compare_events(const void *a, const void *b)
{
	const struct event *x = a, *y = b;

	if (!x->task || !y->task)
		return !x->task - !y->task;
	if (x->end != y->end)
		return x->end < y->end ? -1 : 1;
	if (x->task->name.term != y->task->name.term)
		return x->task->name.term < y->task->name.term ? -1 : 1;
	return (x->task->name.step > y->task->name.step) -
	       (x->task->name.step < y->task->name.step);
}

/* Events that are over go last, and are dropped. */
static void sort_events(struct simulation *simulation)
{
	qsort(simulation->events, simulation->count, sizeof(struct event), compare_events);
	simulation->first = 0;
	while (!simulation->events[simulation->count - 1].task)
		simulation->count--;
}

static enum fl_code work_until_ready(struct simulation *simulation, const struct event *wanted,
				     struct fl_error *err)
{
	simulation->worker->wake = simulation->runner.wake;
	while (!wanted->is_ready && !wanted->drops_out) {
		struct fl_result result;

		FL_TRY(simulation->worker->next(simulation->worker, INFINITY, &result, err));

		struct event *event = find_event(simulation, result.name);

		event->result = result;
		event->is_ready = true;
		if (event->task->action == FL_TRAIN && result.ending == FL_DONE)
			FL_TRY(fl_finished_add(&simulation->finished, event->task, &result, err));
	}
	return FL_OK;
}

/* Tasks are submitted in the order of their ends, so that most stragglers are cancelled before they
 * cost any training. But one with a task time is done at once, since its report says when it ends.
 * If it fails, it is charged for the steps that it was given. */
static enum fl_code begin_new(struct simulation *simulation, struct fl_error *err)
{
	sort_events(simulation);

	struct event *const first = simulation->events, *const end = first + simulation->count;

	for (struct event *event = first; event < end; event++)
		if (!event->is_begun && !event->drops_out) {
			event->is_begun = true;
			FL_TRY(simulation->worker->submit(simulation->worker, event->task, err));
		}
	for (struct event *event = first; event < end; event++) {
		if (event->is_timed)
			continue;
		FL_TRY(work_until_ready(simulation, event, err));
		set_end(simulation, event,
			fl_if_nan(event->result.ending == FL_DONE ?
					  fl_report_work(event->result.report) :
					  NAN,
				  event->planned_work));
	}
	sort_events(simulation);
	simulation->has_new = false;
	return FL_OK;
}

static enum fl_code set_duration(struct fl_result *result, double duration, struct fl_error *err)
{
	struct fl_buffer report = { 0 };
	struct fl_record record;

	FL_TRY(fl_record_parse(&record, result->report, FL_FIELDS_MAX, err));
	fl_record_remove(&record, "duration");
	fl_put_record(&report, &record);
	fl_put_real(&report, "duration", duration);
	free(result->report);
	result->report = report.data;
	return FL_OK;
}

static enum fl_code next(struct fl_runner *runner, double deadline, struct fl_result *result,
			 struct fl_error *err)
{
	struct simulation *simulation = (struct simulation *)runner;

	if (simulation->has_new && simulation->count)
		FL_TRY(begin_new(simulation, err));
	if (!simulation->count || simulation->events[simulation->first].end > deadline) {
		simulation->clock = fmax(simulation->clock, deadline);
		return FL_NO;
	}

	struct event *event = &simulation->events[simulation->first];

	FL_TRY(work_until_ready(simulation, event, err));
	if (event->result.report)
		FL_TRY(set_duration(&event->result, event->duration, err));
	if (event->drops_out)
		fl_result_fail(&event->result, FL_SILENT, "it went offline");
	*result = event->result;
	result->name = event->task->name;
	event->result = (struct fl_result){ 0 };
	simulation->clock = fmax(simulation->clock, event->end);
	drop(simulation, event);
	return FL_OK;
}

static double now(struct fl_runner *runner)
{
	return ((struct simulation *)runner)->clock;
}

static void release(struct fl_runner *runner)
{
	struct simulation *simulation = (struct simulation *)runner;

	cancel(runner, NULL);
	simulation->worker->free(simulation->worker);
	fl_finished_close(&simulation->finished);
	free(simulation->events);
	free(simulation);
}

static enum fl_code retain(struct fl_runner *runner, struct fl_labels *models, struct fl_error *err)
{
	struct simulation *simulation = (struct simulation *)runner;

	for (size_t i = simulation->first; i < simulation->count; i++)
		fl_labels_add(models, &simulation->events[i].result.model);
	fl_finished_clear(&simulation->finished);
	return FL_OK;
}

enum fl_code fl_simulate(struct fl_runner **runner, const struct fl_run_context *run,
			 struct fl_state *state, struct fl_error *err)
{
	struct simulation *simulation = fl_alloc(1, sizeof(*simulation));

	*simulation = (struct simulation){
		.runner = { submit, next, cancel, now, release, .retain = retain, .wake = -1,
			    .is_virtual = true },
		.worker = *runner,
		.state = state,
		.clock = run->clock,
	};
	*runner = &simulation->runner;
	return fl_finished_open(&simulation->finished, run->store, err);
}
