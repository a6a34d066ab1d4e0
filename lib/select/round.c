#include "select/round.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/name_summary.h"
#include "base/text.h"
#include "state/entry.h"

#define FAR_AHEAD 100

const char *const fl_outcome_names[FL_OUTCOME_COUNT] = { "missing", "ok", "failed", "late" };

struct loader {
	struct fl_round *round;
	struct fl_buffer copy;
};

/* The record's fields, less the state's own (@...) and those that fl_put_report adds back. */
static char *own_fields(const struct fl_record *record, bool is_report)
{
	struct fl_buffer text = { 0 };

	for (size_t i = 0; i < record->count; i++) {
		const char *key = record->fields[i].key;

		if (key[0] != '@' && !fl_text_is(key, "round") && !fl_text_is(key, "id") &&
		    !(is_report && fl_text_is(key, "status")))
			fl_put(&text, key, record->fields[i].value);
	}
	return text.data ? text.data : fl_strdup("");
}

static void take_report(struct fl_member *member, const struct fl_record *record)
{
	member->outcome = FL_REPORT_LATE;
	while (member->outcome > FL_REPORT_OK &&
	       !fl_text_is(fl_record_get(record, "status"), fl_outcome_names[member->outcome]))
		member->outcome--;
	member->report = own_fields(record, true);
	member->reward =
		fl_record_real(record, fl_record_get(record, "@reward") ? "@reward" : "reward");
	member->samples = fl_record_real(record, "samples");
	member->duration = fl_record_real(record, "duration");
	member->loss = fl_record_real(record, "loss");
	member->metric = fl_record_real(record, "metric");
}

/* Each line becomes a member. fold_members joins those of one id. */
static void take_member(struct fl_round *round, struct fl_record *record, bool is_report)
{
	struct fl_member member = { fl_strdup(fl_record_get(record, "id")),
				    .reward = NAN,
				    .samples = NAN,
				    .duration = NAN,
				    .loss = NAN,
				    .metric = NAN };

	if (is_report) {
		take_report(&member, record);
	} else {
		member.was_exploited = fl_text_is(fl_record_get(record, "pool"), "exploit");
		fl_record_remove(record, "pool");
		fl_record_remove(record, "until");
		member.chosen = own_fields(record, false);
	}
	round->members =
		fl_grow(round->members, &round->capacity, round->count + 1, sizeof(member));
	round->members[round->count++] = member;
}

static enum fl_code take_line(void *context, const struct fl_log_line *line, struct fl_error *err)
{
	struct loader *loader = context;
	struct fl_round *round = loader->round;
	struct fl_record record;

	if (fl_round_of_line(line) != round->number)
		return FL_OK;
	FL_TRY(fl_line_parse(line, &loader->copy, &record, err));

	const char *kind = record.fields[0].value;

	if (fl_text_is(kind, "round")) {
		round->opened = fl_record_real(&record, "opened");
		round->is_drawn = fl_record_get(&record, "cohort") != NULL;
	} else if (fl_text_is(kind, "close")) {
		round->is_closed = true;
	} else if (fl_record_get(&record, "id") && !fl_text_is(kind, "lease")) {
		take_member(round, &record, fl_text_is(kind, "report"));
	}
	return FL_OK;
}

static int compare_places(const void *a, const void *b, void *context)
{
	const struct fl_member *members = context;
	const size_t x = *(const size_t *)a, y = *(const size_t *)b;
	const int order = fl_natural_compare(members[x].id, members[y].id);

	return order ? order : (x > y) - (x < y);
}

/* Merge a later line for the same id into the member. Takes over the strings of `later`. */
static void overlay(struct fl_member *member, struct fl_member later)
{
	if (later.report) {
		later.chosen = member->chosen;
		later.was_exploited = member->was_exploited;
		free(member->id);
		free(member->report);
		*member = later;
	} else {
		free(member->chosen);
		free(later.id);
		member->chosen = later.chosen;
		member->was_exploited = later.was_exploited;
	}
}

static void fold_members(struct fl_round *round)
{
	struct fl_member *lines = round->members, *folded = fl_alloc(round->count, sizeof(*lines));
	size_t *order = fl_alloc(round->count, sizeof(*order)), count = 0;

	for (size_t i = 0; i < round->count; i++)
		order[i] = i;
	qsort_r(order, round->count, sizeof(*order), compare_places, lines);
	for (size_t i = 0; i < round->count; i++)
		if (count && fl_text_is(folded[count - 1].id, lines[order[i]].id))
			overlay(&folded[count - 1], lines[order[i]]);
		else
			folded[count++] = lines[order[i]];
	free(order);
	free(lines);
	round->members = folded;
	round->count = round->capacity = count;
}

static enum fl_code finish(struct loader *loader, enum fl_code code)
{
	fl_buffer_free(&loader->copy);
	if (code == FL_OK)
		fold_members(loader->round);
	else
		fl_round_free(loader->round);
	return code;
}

enum fl_code fl_round_load(struct fl_round *round, struct fl_state *state, uint32_t number,
			   struct fl_error *err)
{
	const struct fl_round_row *row = fl_round_find(&state->tables, number);
	struct loader loader = { round };

	*round = (struct fl_round){ number, .opened = NAN };
	if (!row)
		return finish(&loader, FL_OK);
	if (row->is_compacted)
		return fl_fail(err, FL_EDATA,
			       "%s: round %u was compacted, so only its summary is left",
			       state->log.path, number);
	if (row->until > state->log.end.offset)
		FL_TRY(fl_log_flush(&state->log, err));
	return finish(&loader,
		      fl_log_scan(&state->log, row->from, row->until, take_line, &loader, err));
}

enum fl_code fl_round_from_lines(struct fl_round *round, uint32_t number, const char *lines,
				 struct fl_error *err)
{
	struct loader loader = { round };
	enum fl_code code = FL_OK;

	*round = (struct fl_round){ number, .opened = NAN };
	for (struct fl_log_line line = { lines }; *line.text && code == FL_OK;
	     line.text += line.size) {
		line.size = strcspn(line.text, "\n") + 1;
		code = take_line(&loader, &line, err);
	}
	return finish(&loader, code);
}

void fl_round_free(struct fl_round *round)
{
	for (size_t i = 0; i < round->count; i++) {
		free(round->members[i].id);
		free(round->members[i].chosen);
		free(round->members[i].report);
	}
	free(round->members);
	*round = (struct fl_round){ 0 };
}

void fl_warn_of_far_round(struct fl_tables *tables, uint32_t number,
			  const struct fl_observer *observer)
{
	const uint32_t last = (uint32_t)fl_totals(tables)->last_round;

	if (number > last + FAR_AHEAD)
		fl_warn(observer,
			"round %u: it is far past the last round, %u, and later rounds will follow it",
			number, last);
}

static int compare_id(const void *id, const void *member)
{
	return fl_natural_compare(id, ((const struct fl_member *)member)->id);
}

const struct fl_member *fl_round_member(const struct fl_round *round, const char *id)
{
	return bsearch(id, round->members, round->count, sizeof(*round->members), compare_id);
}

struct fl_tally fl_round_tally(const struct fl_round *round)
{
	struct fl_tally tally = { 0 };

	for (size_t i = 0; i < round->count; i++) {
		const struct fl_member *member = &round->members[i];

		tally.cohort += member->chosen != NULL;
		tally.chosen_and_ok += member->chosen && member->outcome == FL_REPORT_OK;
		tally.outcomes[member->outcome]++;
	}
	return tally;
}

void fl_round_put_names(struct fl_buffer *text, const struct fl_round *round,
			enum fl_outcome outcome)
{
	struct fl_name_summary summary = { text };

	for (size_t i = 0; i < round->count; i++)
		if (round->members[i].outcome == outcome)
			fl_name_summary_add(&summary, round->members[i].id);
	fl_name_summary_end(&summary);
}

void fl_put_report(struct fl_buffer *line, uint32_t round, const struct fl_member *member)
{
	fl_put_u64(line, "round", round);
	fl_put(line, "id", member->id);
	fl_put(line, "status", fl_outcome_names[member->outcome]);
	if (*member->report)
		fl_buffer_printf(line, " %s", member->report);
}
