#include "flow/workflow/workflow.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/maths.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "flow/task/report.h"
#include "select/timing.h"

static const struct fl_workflow *const workflows[] = { &fl_fedavg, &fl_cyclic, &fl_swarm,
						       &fl_evaluate };

const struct fl_workflow *fl_workflow_named(const char *name)
{
	for (size_t i = 0; i < FL_COUNT(workflows); i++)
		if (fl_text_is(name, workflows[i]->name))
			return workflows[i];
	return NULL;
}

void fl_stage_cast(struct fl_stage *stage, const struct fl_names *sites)
{
	stage->turns = fl_alloc(sites->count + 1, sizeof(*stage->turns));
	stage->count = sites->count;
	for (size_t i = 0; i < sites->count; i++)
		stage->turns[i].site = fl_strdup(sites->items[i]);
}

void fl_stage_free(struct fl_stage *stage)
{
	for (size_t i = 0; stage->turns && i <= stage->count; i++) {
		free(stage->turns[i].site);
		free(stage->turns[i].report);
		free(stage->turns[i].reason);
	}
	free(stage->turns);
	stage->turns = NULL;
	stage->count = 0;
}

size_t fl_stage_count(const struct fl_stage *stage, enum fl_outcome outcome)
{
	size_t count = 0;

	for (size_t i = 0; i < stage->count; i++)
		count += stage->turns[i].outcome == outcome;
	return count;
}

uint64_t fl_stage_lot(const struct fl_stage *stage, const char *site)
{
	return fl_checksum(site, strlen(site), fl_random_stream(stage->seed, stage->round).state);
}

double fl_turn_weight(const struct fl_turn *turn)
{
	return fl_if_nan(fl_report_figure(turn->report, "weight"),
			 fl_report_figure(turn->report, "samples"));
}

struct fl_task_input fl_turn_model(const struct fl_turn *turn)
{
	return (struct fl_task_input){ turn->model, turn->site,
				       fl_if_nan(fl_turn_weight(turn), 1) };
}

void fl_agenda_add(struct fl_agenda *agenda, const struct fl_plan *plan,
		   const struct fl_stage *stage, size_t turn, struct fl_task task)
{
	task.name = (struct fl_task_name){ stage->round, (uint32_t)turn, stage->term };
	if (turn < stage->count)
		task.site = stage->turns[turn].site;
	task.rounds = stage->rounds;
	task.time_limit = plan->time_limit;
	task.recipe = stage->recipe;
	agenda->tasks = fl_grow(agenda->tasks, &agenda->capacity, agenda->count + 1,
				sizeof(struct fl_task *));
	agenda->tasks[agenda->count++] = fl_task_copy(&task);
}

void fl_agenda_add_all(struct fl_agenda *agenda, const struct fl_plan *plan,
		       const struct fl_stage *stage, enum fl_action action,
		       enum fl_audience audience)
{
	const struct fl_task task = {
		.action = action, .audience = audience, .inputs = &stage->base, .input_count = 1
	};

	for (size_t i = 0; i < stage->count; i++)
		if (stage->turns[i].outcome == FL_NO_REPORT)
			fl_agenda_add(agenda, plan, stage, i, task);
}

void fl_agenda_add_merge(struct fl_agenda *agenda, const struct fl_plan *plan,
			 const struct fl_stage *stage, const char *site)
{
	struct fl_task_input *inputs = fl_alloc(stage->count + 1, sizeof(*inputs));
	struct fl_task task = {
		.action = FL_REDUCE, .site = site, .audience = FL_FOR_ALL, .inputs = inputs
	};

	inputs[task.input_count++] = stage->base;
	for (size_t i = 0; i < stage->count; i++)
		if (stage->turns[i].outcome == FL_REPORT_OK)
			inputs[task.input_count++] = fl_turn_model(&stage->turns[i]);
	task.quorum = (uint32_t)FL_MIN(fl_plan_quorum(plan, stage->count), task.input_count - 1);
	fl_agenda_add(agenda, plan, stage, stage->count, task);
	free(inputs);
}

void fl_agenda_free(struct fl_agenda *agenda)
{
	for (size_t i = 0; i < agenda->count; i++)
		fl_task_free(agenda->tasks[i]);
	free(agenda->tasks);
	*agenda = (struct fl_agenda){ 0 };
}
