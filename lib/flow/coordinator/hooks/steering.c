#include "flow/coordinator/hooks/steering.h"

#include <stdlib.h>

#include "base/memory.h"
#include "flow/coordinator/hooks/hook.h"
#include "flow/task/params.h"
#include "rounds/rounds_report.h"
#include "select/register.h"
#include "state/entry.h"

static enum fl_code set_server_option(struct fl_plan *plan, struct fl_field param,
				      struct fl_error *err)
{
	if (!fl_text_is(param.key, "fl_rate") && !fl_text_is(param.key, "fl_clip"))
		return fl_fail(err, FL_EDATA, "%s: only fl_rate and fl_clip may start with fl_",
			       param.key);
	if (plan->hooks[FL_HOOK_REDUCE])
		return fl_fail(err, FL_EDATA, "%s does not go with --reduce", param.key);
	if (fl_recipe_set(&plan->recipe, param.key + strlen("fl_"), param.value, err) == FL_OK &&
	    fl_recipe_finish(&plan->recipe, err) == FL_OK)
		return FL_OK;
	err->code = FL_EDATA;
	return fl_fail_at(err, "%s", param.key);
}

static void put_in_force(struct fl_run *run, const struct fl_plan *plan)
{
	run->plan = plan;
	fl_buffer_resize(&run->recipe, 0);
	fl_recipe_put(&run->recipe, &plan->recipe);
}

void fl_steer_reset(struct fl_run *run)
{
	put_in_force(run, run->context.plan);
}

static enum fl_code apply_params(struct fl_run *run, const char *answer, struct fl_error *err)
{
	struct fl_plan *plan = &run->steered;
	char room[FL_PARAMS_SIZE_MAX + 1];
	struct fl_record params;

	fl_buffer_free(&plan->params);
	*plan = *run->context.plan;
	plan->params = (struct fl_buffer){ 0 };
	if (run->context.plan->params.size)
		fl_buffer_add_text(&plan->params, run->context.plan->params.data);
	FL_TRY(fl_params_split(&params, room, answer, err));
	for (const struct fl_field *param = params.fields; param < params.fields + params.count;
	     param++) {
		char *assignment = fl_format("%s=%s", param->key, param->value);
		const enum fl_code code = fl_params_set(&plan->params, assignment, err);

		free(assignment);
		FL_TRY(code);
		if (fl_text_starts(param->key, "fl_"))
			FL_TRY(set_server_option(plan, *param, err));
	}
	put_in_force(run, plan);
	return FL_OK;
}

/* A round's updates all have the same parameters, so new ones outdate those that it has. */
static enum fl_code ask_before(struct fl_run *run, const char *command, struct fl_error *err)
{
	struct fl_buffer last = { 0 }, answer = { 0 }, fields = { 0 };
	enum fl_code code =
		fl_round_put_line_of_run(&last, run->state, run->plan->name, run->record.done, err);

	if (code == FL_OK && *command)
		code = fl_hook_ask(
			run,
			&(struct fl_hook_call){ FL_HOOK_BEFORE, &run->record.model.label, &last },
			&answer, err);
	if (code == FL_OK && apply_params(run, answer.data, err) != FL_OK)
		code = fl_hook_blame(run, FL_HOOK_BEFORE, err);
	if (code == FL_OK && fl_run_has_next_round(run)) {
		fl_run_record_next_term(&run->record);
		run->record.params_term = run->record.term;
	}
	if (code == FL_OK) {
		fl_put_given(&fields, "params", answer.data);
		code = fl_hook_remember(run, FL_HOOK_BEFORE, command, &fields, err);
	}
	fl_buffer_free(&last);
	fl_buffer_free(&answer);
	return code;
}

/* The question is the command, so that changing or dropping it replaces a bad answer. */
enum fl_code fl_steer_before(struct fl_run *run, struct fl_error *err)
{
	const char *command =
		run->plan->hooks[FL_HOOK_BEFORE] ? run->plan->hooks[FL_HOOK_BEFORE] : "";
	struct fl_record note;

	if (fl_hook_recall(run, FL_HOOK_BEFORE, command, &note))
		return apply_params(run, fl_record_get(&note, "params"), err) == FL_OK ?
			       FL_OK :
			       fl_hook_blame(run, FL_HOOK_BEFORE, err);
	if (*command || fl_record_real(&note, "round") == run->record.done + 1)
		return ask_before(run, command, err);
	return FL_OK;
}

static int by_id(const void *a, const void *b)
{
	return fl_natural_compare(*(const char *const *)a, *(const char *const *)b);
}

/* `offered` is in the order of ids. */
static enum fl_code check_cohort(const struct fl_run *run, const struct fl_buffer *offered,
				 const struct fl_buffer *ids, struct fl_error *err)
{
	struct fl_names eligible = { 0 }, cohort = { 0 };
	enum fl_code code = FL_OK;

	fl_names_split(&eligible, offered);
	fl_names_split(&cohort, ids);
	for (size_t i = 0; i < cohort.count && code == FL_OK; i++)
		if (!bsearch(&cohort.items[i], eligible.items, eligible.count, sizeof(char *),
			     by_id))
			code = fl_fail(err, FL_EDATA,
				       "%s is not among the clients that it was given",
				       cohort.items[i]);
	if (code == FL_OK && cohort.count < fl_plan_quorum(run->plan, cohort.count))
		code = fl_fail(err, FL_ELATER, "it chose %zu clients, but the round needs %zu",
			       cohort.count, fl_plan_quorum(run->plan, cohort.count));
	free(eligible.items);
	free(cohort.items);
	return code;
}

static enum fl_code read_ids(const struct fl_run *run, const struct fl_buffer *text,
			     struct fl_buffer *ids, struct fl_error *err)
{
	const struct fl_input input = { .keys = fl_client_keys,
					.text = text,
					.observer = run->observer,
					.refuses_unknown_ids = true };

	return fl_read_records(&input, fl_gather_id, ids, err);
}

enum fl_code fl_steer_select(struct fl_run *run, const struct fl_buffer *eligible,
			     struct fl_buffer *ids, struct fl_error *err)
{
	struct fl_buffer answer = { 0 }, offered = { 0 };
	enum fl_code code = fl_hook_run(
		run, &(struct fl_hook_call){ FL_HOOK_SELECT, &run->record.model.label, eligible },
		&answer, err);

	if (code == FL_OK && (read_ids(run, eligible, &offered, err) != FL_OK ||
			      read_ids(run, &answer, ids, err) != FL_OK ||
			      check_cohort(run, &offered, ids, err) != FL_OK))
		code = fl_hook_blame(run, FL_HOOK_SELECT, err);
	fl_buffer_free(&answer);
	fl_buffer_free(&offered);
	return code;
}

static enum fl_code take_scores(struct fl_run *run, char *answer, struct fl_buffer *fields,
				struct fl_error *err)
{
	struct fl_record record;
	bool stops = false;

	FL_TRY(fl_record_parse(&record, answer, FL_KEYS_MAX, err));
	if (fl_record_get(&record, "stop") && !fl_parse_yes(fl_record_get(&record, "stop"), &stops))
		return fl_fail(err, FL_EDATA, "stop: \"%s\" is not yes or no",
			       fl_record_get(&record, "stop"));
	for (size_t i = 0; i < record.count; i++) {
		char *key = fl_format(FL_GLOBAL_PREFIX "%s", record.fields[i].key);

		fl_put(fields, key, record.fields[i].value);
		free(key);
	}
	fl_buffer_printf(&run->round_lines, "@=close round=%u %s\n", run->state_round,
			 fields->data);
	if (stops)
		run->record.ended = FL_ENDED_BY_HOOK;
	return FL_OK;
}

enum fl_code fl_steer_after(struct fl_run *run, const struct fl_label *model,
			    struct fl_buffer *fields, struct fl_error *err)
{
	struct fl_buffer round = { 0 }, answer = { 0 };
	enum fl_code code =
		fl_round_put_line_of_run(&round, run->state, run->plan->name, run->view.round, err);

	if (code == FL_OK)
		code = fl_hook_ask(run, &(struct fl_hook_call){ FL_HOOK_AFTER, model, &round },
				   &answer, err);
	if (code == FL_OK && answer.size && take_scores(run, answer.data, fields, err) != FL_OK)
		code = fl_hook_blame(run, FL_HOOK_AFTER, err);
	fl_buffer_free(&round);
	fl_buffer_free(&answer);
	return code;
}
