#include "rounds/rounds_report.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/text.h"
#include "select/metrics.h"
#include "state/entry.h"

#define PREFIX "report_"

const char fl_round_keys[] =
	"state round key opened closed cohort ok failed late missing samples loss metric reward "
	"duration clock until policy seed eligible candidates step exploration utility "
	"round_threshold threshold blacklisted preferred_duration reward_floor reward_range "
	"reward_clip scored exploit cutoff exploit_pool explore explore_pool abandoned sample_rate "
	"draw epsilon noise clip sent received task_time";

const char fl_report_record_keys[] =
	"state round id status samples loss metric reward duration weight model xxh3 reason";

static bool is_word_of(const char *words, const char *key)
{
	const size_t length = strlen(key);

	for (const char *at = words; (at = strstr(at, key)); at++)
		if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
			return true;
	return false;
}

bool fl_is_round_key(const char *key)
{
	return is_word_of(fl_round_keys, key);
}

/* A line in the making, which takes no more fields than a record can hold. */
struct line {
	struct fl_buffer *text;
	const struct fl_status_query *query;
	size_t count;
};

static void put(struct line *line, const char *key, const char *value)
{
	if (!value || line->count == FL_FIELDS_MAX)
		return;
	fl_put(line->text, key, value);
	fl_named_keys_mark(&line->query->fields, key);
	line->count++;
}

static struct line begin_line(struct fl_buffer *text, const struct fl_state *state,
			      const struct fl_listed_round *round,
			      const struct fl_status_query *query)
{
	struct line line = { text, query };
	char number[FL_NUMBER_SIZE];

	put(&line, "state", query->shows_state ? state->log.path : NULL);
	put(&line, "round", fl_print_u64(number, round->number));
	return line;
}

static void move_field(struct line *line, struct fl_record *record, const char *key)
{
	put(line, key, fl_record_get(record, key));
	fl_record_remove(record, key);
}

/* Move a field whose value is a record out of `from`, into `record`. */
static void take_nested(struct fl_record *record, struct fl_buffer *copy, struct fl_record *from,
			const char *key)
{
	fl_report_split(record, copy, fl_record_get(from, key));
	fl_record_remove(from, key);
}

static bool needs_prefix(const char *key)
{
	return fl_text_starts(key, PREFIX) || fl_text_starts(key, "param_") ||
	       fl_text_starts(key, "global_") || fl_is_round_key(key);
}

/* Nearly every report has a duration, so its mean is shown only to those who name it. */
static void put_metric(struct line *line, const struct fl_field *mean, const struct fl_record *sums)
{
	const struct fl_status_query *query = line->query;
	char name[sizeof(PREFIX) + FL_METRIC_KEY_MAX];

	snprintf(name, sizeof(name), "%s%s", needs_prefix(mean->key) ? PREFIX : "", mean->key);

	bool is_summed = fl_named_keys_mark(&query->sums, name);

	if (!fl_text_starts(mean->key, PREFIX))
		is_summed |= fl_named_keys_mark(&query->sums, mean->key);
	if (is_summed)
		put(line, name, fl_record_get(sums, mean->key));
	else if (!fl_text_is(mean->key, "duration") || fl_named_keys_mark(&query->fields, name))
		put(line, name, mean->value);
}

/* A hook's keys are stored as it spelt them, and --fields could not name one with capitals. */
static void put_folded(struct line *line, const struct fl_record *fields)
{
	struct fl_buffer text = { 0 }, copy = { 0 };
	struct fl_record folded;

	fl_put_record(&text, fields);
	fl_report_split(&folded, &copy, text.data);
	for (size_t i = 0; i < folded.count; i++)
		put(line, folded.fields[i].key, folded.fields[i].value);
	fl_buffer_free(&text);
	fl_buffer_free(&copy);
}

/* `stored` has the fields of a compacted round. */
static void put_fields(struct line *line, struct fl_record *stored, const char *clock)
{
	static const char *const leading[] = { "key",	 "opened", "closed",  "cohort", "ok",
					       "failed", "late",   "missing", "samples" };
	static const char *const averaged[] = { "loss", "metric", "reward" };
	struct fl_buffer means_text = { 0 }, sums_text = { 0 };
	struct fl_record means, sums;

	take_nested(&means, &means_text, stored, "means");
	take_nested(&sums, &sums_text, stored, "sums");
	fl_record_remove(stored, "round");
	fl_named_keys_mark(&line->query->sums, "samples"); /* They are a sum anyway. */
	for (size_t i = 0; i < FL_COUNT(leading); i++)
		move_field(line, stored, leading[i]);
	for (size_t i = 0; i < FL_COUNT(averaged); i++) {
		const bool is_summed = fl_named_keys_mark(&line->query->sums, averaged[i]);

		put(line, averaged[i], fl_record_get(is_summed ? &sums : stored, averaged[i]));
		fl_record_remove(stored, averaged[i]);
	}
	move_field(line, stored, "duration");
	put(line, "clock", clock);
	put_folded(line, stored);
	for (size_t i = 0; i < means.count; i++)
		put_metric(line, &means.fields[i], &sums);
	fl_buffer_free(&means_text);
	fl_buffer_free(&sums_text);
}

/* Give `stored` the totals that compacting would. They are counted afresh, since reports come to a
 * closed round too. The strings then live in `text`. */
static enum fl_code recount(struct fl_record *stored, struct fl_buffer *text,
			    struct fl_state *state, uint32_t number, struct fl_error *err)
{
	struct fl_round round;

	FL_TRY(fl_round_load(&round, state, number, err));
	fl_round_put_with_metrics(text, stored, &round);
	fl_round_free(&round);
	return fl_record_parse(stored, text->data, FL_FIELDS_MAX, err);
}

enum fl_code fl_round_put_line(struct fl_buffer *lines, struct fl_state *state,
			       const struct fl_listed_round *round,
			       const struct fl_status_query *query, struct fl_error *err)
{
	const struct fl_round_row *row = fl_round_at(&state->tables, round->place);
	struct fl_buffer text = { 0 };
	struct fl_record stored;
	char clock[FL_NUMBER_SIZE];

	fl_entry_load(&state->tables, row->entry, &stored);

	const enum fl_code code =
		row->is_compacted ? FL_OK : recount(&stored, &text, state, row->number, err);

	if (code == FL_OK) {
		struct line line = begin_line(lines, state, round, query);

		put_fields(&line, &stored,
			   row->is_closed ? fl_print_real(clock, round->clock) : NULL);
		fl_put_end(lines);
	}
	fl_buffer_free(&text);
	return code;
}

enum fl_code fl_round_put_line_of_run(struct fl_buffer *lines, struct fl_state *state,
				      const char *run, uint32_t number, struct fl_error *err)
{
	const struct fl_round_list rounds = fl_round_list_of(&state->tables, run);
	enum fl_code code = FL_OK;

	for (size_t i = 0; i < rounds.count; i++)
		if (rounds.items[i].number == number)
			code = fl_round_put_line(lines, state, &rounds.items[i],
						 &(struct fl_status_query){ run }, err);
	free(rounds.items);
	return code;
}

enum fl_code fl_round_describe(struct fl_record *record, struct fl_buffer *text,
			       struct fl_state *state, const struct fl_listed_round *round,
			       const struct fl_status_query *query, struct fl_error *err)
{
	fl_buffer_resize(text, 0);
	FL_TRY(fl_round_put_line(text, state, round, query, err));
	fl_buffer_resize(text, text->size - 1);
	return fl_record_parse(record, text->data, FL_FIELDS_MAX, err);
}

double fl_round_field_number(const struct fl_field *field)
{
	return is_word_of("state key", field->key) ? NAN : fl_stored_real(field->value);
}

void fl_round_keep_exported(struct fl_record *record, const struct fl_status_query *query)
{
	size_t kept = 0;

	for (size_t i = 0; i < record->count; i++) {
		const struct fl_field *field = &record->fields[i];

		if (query->fields.count ?
			    fl_named_keys_mark(&query->fields, field->key) :
			    !isnan(fl_round_field_number(field)) &&
				    !is_word_of("round opened closed until", field->key))
			record->fields[kept++] = *field;
	}
	record->count = kept;
}

static void put_report(struct line *line, const struct fl_member *member, struct fl_buffer *copy)
{
	struct fl_buffer name = { 0 };
	struct fl_record report;

	put(line, "id", member->id);
	put(line, "status", fl_outcome_names[member->outcome]);
	fl_report_split(&report, copy, member->report);
	for (size_t i = 0; i < report.count; i++) {
		const char *key = report.fields[i].key;

		if (fl_text_starts(key, PREFIX) || is_word_of("state round id status", key)) {
			fl_buffer_resize(&name, 0);
			fl_buffer_printf(&name, PREFIX "%s", key);
			key = name.data;
		}
		put(line, key, report.fields[i].value);
	}
	fl_put_end(line->text);
	fl_buffer_free(&name);
}

enum fl_code fl_round_put_reports(struct fl_buffer *lines, struct fl_state *state,
				  const struct fl_listed_round *round,
				  const struct fl_status_query *query, struct fl_error *err)
{
	const struct fl_round_row *row = fl_round_at(&state->tables, round->place);
	struct fl_buffer copy = { 0 };
	struct fl_round loaded;

	if (row->is_compacted)
		return FL_OK;
	FL_TRY(fl_round_load(&loaded, state, row->number, err));
	for (size_t i = 0; i < loaded.count; i++)
		if (loaded.members[i].outcome != FL_NO_REPORT) {
			struct line line = begin_line(lines, state, round, query);

			put_report(&line, &loaded.members[i], &copy);
		}
	fl_round_free(&loaded);
	fl_buffer_free(&copy);
	return FL_OK;
}
