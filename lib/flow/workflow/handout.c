/* The text of a handout, as flpipe-mail(5) describes it. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "flow/task/params.h"
#include "flow/workflow/replica.h"
#include "record/field.h"
#include "record/stored_format.h"

static const struct fl_stored_format handout_format = { "flpipe-handout", 1 };

static void put_names(struct fl_buffer *text, const char *key, const struct fl_names *names)
{
	for (size_t i = 0; i < names->count; i++) {
		fl_put(text, key, names->items[i]);
		fl_put_end(text);
	}
}

/* Under --deliver participants, only the coordinator knows who they are. */
void fl_handout_put(struct fl_buffer *text, const struct fl_plan *plan,
		    const struct fl_run_view *view, uint64_t options)
{
	fl_put_format(text, &handout_format);
	fl_put(text, "run", plan->name);
	fl_put_checksum(text, "token", view->token);
	fl_put_checksum(text, "options", options);
	fl_put_real(text, "time", fl_wall_clock());
	fl_put(text, "workflow", plan->workflow->name);
	fl_put_u64(text, "rounds", plan->rounds);
	fl_put_u64(text, "done", view->done);
	fl_put_u64(text, "term", view->term);
	fl_put_u64(text, "quorum",
		   plan->close.has_quorum ? plan->close.quorum : (view->count + 1) / 2);
	fl_put_checksum(text, "seed", view->seed);
	fl_put_real(text, "time_limit", plan->time_limit);
	fl_put_real(text, "task_time", view->task_time);
	fl_put(text, "recipe", view->recipe);
	fl_put_given(text, "params", plan->params.data);
	fl_put_given(text, "shuffle", plan->is_shuffled ? "yes" : NULL);
	fl_put_given(text, "deliver", plan->delivery <= FL_DELIVER_ALL ? "yes" : NULL);
	fl_put_given(text, "start", plan->start);
	fl_put_given(text, "previous", view->previous);
	fl_put_label(text, "model", &view->base.model);
	fl_put_given(text, "maker", view->base.maker);
	fl_put_given(text, "sha256", view->base.sha256);
	fl_put_end(text);
	for (size_t i = 0; i < view->count; i++) {
		fl_put(text, "trains", view->turns[i].site);
		fl_put_u64(text, "kept", view->turns[i].kept_round);
		fl_put_end(text);
	}
	put_names(text, "listed", &plan->sites);
	put_names(text, "aggregates", &plan->aggregators);
	put_names(text, "receives", &plan->results_to);
}

static enum fl_code take_count(const struct fl_record *line, const char *key, uint32_t *value,
			       struct fl_error *err)
{
	uint64_t count = 0;

	FL_TRY(fl_field_count(line, key, FL_REQUIRED, FL_ROUND_MAX, &count, err));
	*value = (uint32_t)count;
	return FL_OK;
}

static enum fl_code take_progress(struct fl_run_view *view, const struct fl_record *line,
				  struct fl_error *err)
{
	FL_TRY(fl_field_checksum(line, "token", FL_REQUIRED, &view->token, err));
	FL_TRY(fl_field_checksum(line, "seed", FL_REQUIRED, &view->seed, err));
	FL_TRY(take_count(line, "rounds", &view->rounds, err));
	FL_TRY(take_count(line, "done", &view->done, err));
	FL_TRY(take_count(line, "term", &view->term, err));
	FL_TRY(fl_field_real(line, "task_time", FL_REQUIRED, &view->task_time, err));
	view->has_started = true;
	view->recipe = fl_record_get(line, "recipe");
	view->previous = fl_record_get(line, "previous");
	view->base = (struct fl_task_input){ .maker = fl_record_get(line, "maker"),
					     .weight = 1,
					     .sha256 = fl_record_get(line, "sha256") };
	if (!view->recipe || !fl_label_get(&view->base.model, line, "model"))
		return fl_fail(err, FL_EDATA, "recipe= or model= is missing");
	return view->base.maker ? fl_id_check(view->base.maker, err) : FL_OK;
}

/* The recipe's patterns lie in `room`, which is as large as the line. */
static enum fl_code take_plan(struct fl_plan *plan, const struct fl_record *line, char *room,
			      struct fl_error *err)
{
	const char *params = fl_record_get(line, "params");
	char params_room[FL_PARAMS_SIZE_MAX + 1];
	struct fl_record record;

	*plan = (struct fl_plan){
		fl_record_get(line, "run"),
		fl_workflow_named(fl_record_get(line, "workflow")),
		FL_AT_SITES,
		.close.has_quorum = true,
		.delivery = fl_field_yes(line, "deliver") ? FL_DELIVER_ALL : FL_DELIVER_NONE,
		.start = fl_record_get(line, "start"),
		.is_shuffled = fl_field_yes(line, "shuffle"),
	};
	if (!plan->name || !fl_run_name_valid(plan->name) || !plan->workflow ||
	    !plan->workflow->sites_can_carry)
		return fl_fail(err, FL_EDATA,
			       "its run or its workflow is not one that sites can carry");
	FL_TRY(take_count(line, "rounds", &plan->rounds, err));
	FL_TRY(take_count(line, "quorum", &plan->close.quorum, err));
	FL_TRY(fl_field_real(line, "time_limit", FL_REQUIRED, &plan->time_limit, err));
	FL_TRY(fl_params_split(&record, params_room, params, err));
	if (params)
		fl_buffer_add_text(&plan->params, params);
	stpcpy(room, fl_record_get(line, "recipe"));
	FL_TRY(fl_record_parse(&record, room, FL_FIELDS_MAX, err));
	return fl_recipe_from_record(&plan->recipe, &record, err);
}

static enum fl_code take_site(struct fl_replica *replica, char *text, struct fl_error *err)
{
	struct fl_plan *plan = &replica->plan;
	struct fl_run_view *view = &replica->view;
	struct fl_record line;

	FL_TRY(fl_record_parse(&line, text, FL_KEYS_MAX, err));
	FL_TRY(fl_id_check(line.count ? line.fields[0].value : "", err));

	const char *key = line.fields[0].key, *site = line.fields[0].value;
	struct fl_names *names = fl_text_is(key, "listed")     ? &plan->sites :
				 fl_text_is(key, "aggregates") ? &plan->aggregators :
				 fl_text_is(key, "receives")   ? &plan->results_to :
								 NULL;

	if ((names ? names->count : view->count) == FL_UNATTENDED_SITES_MAX)
		return fl_fail(err, FL_EDATA, "it has over %d sites", FL_UNATTENDED_SITES_MAX);
	if (names) {
		fl_names_add(names, site);
		return FL_OK;
	}
	view->turns[view->count++].site = fl_strdup(site);
	return take_count(&line, "kept", &view->turns[view->count - 1].kept_round, err);
}

static enum fl_code take_lines(struct fl_replica *replica, size_t size, struct fl_error *err)
{
	char *rest = replica->text;
	struct fl_record line;
	uint64_t version = 0;

	FL_TRY(fl_record_parse(&line, strsep(&rest, "\n"), FL_KEYS_MAX, err));
	FL_TRY(fl_stated_version(&line, &handout_format, &version, err));
	if (version > handout_format.version)
		return fl_fail(err, FL_EDATA, "version %u of %s needs a newer flpipe",
			       (unsigned)version, handout_format.name);
	FL_TRY(fl_field_checksum(&line, "options", FL_REQUIRED, &replica->options, err));
	FL_TRY(fl_field_real(&line, "time", FL_REQUIRED, &replica->time, err));
	FL_TRY(take_progress(&replica->view, &line, err));
	FL_TRY(take_plan(&replica->plan, &line, replica->text + size, err));
	while (rest && *rest)
		FL_TRY(take_site(replica, strsep(&rest, "\n"), err));
	return replica->view.count ? FL_OK : fl_fail(err, FL_EDATA, "no site trains");
}

enum fl_code fl_replica_open(struct fl_replica *replica, const char *handout, struct fl_error *err)
{
	const size_t size = strlen(handout) + 1;

	*replica = (struct fl_replica){
		.view.turns = fl_alloc(FL_UNATTENDED_SITES_MAX + 1, sizeof(struct fl_turn)),
		.text = memcpy(fl_alloc(2, size), handout, size),
	};
	if (take_lines(replica, size, err) == FL_OK)
		return FL_OK;
	err->code = FL_EDATA;
	return fl_fail_at(err, "the handout");
}

void fl_replica_free(struct fl_replica *replica)
{
	fl_plan_free(&replica->plan);
	fl_run_view_free(&replica->view);
	fl_buffer_free(&replica->halt);
	free(replica->text);
	*replica = (struct fl_replica){ 0 };
}
