#include "state/replay.h"

#include <math.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "base/text.h"
#include "state/clients.h"
#include "state/history.h"
#include "state/notes.h"
#include "state/rounds.h"

/* A line's fields after its kind, and its round's row if it has one. */
struct event {
	struct fl_replay *replay;
	struct fl_tables *tables;
	const struct fl_log_line *line;
	const struct fl_record *record;
	const struct fl_field *fields;
	size_t count;
	struct fl_round_row *round;
};

void fl_replay_empty_log(struct fl_tables *tables)
{
	*tables = (struct fl_tables){ 0 };
	FL_NEW_ROW(struct fl_totals, tables, FL_TOTALS)->last_lease_end = -INFINITY;
	fl_entry_add_empty(tables);
	fl_history_add_blank(tables);
}

static void record_change(const struct event *event, const struct fl_client_change *change)
{
	if (change->has_new_timing)
		fl_history_forget_duration(event->tables, change->client);
	event->replay->has_changed = change->has_changed;
}

static enum fl_code put_client(const struct event *event, struct fl_error *err)
{
	struct fl_client_change change;

	FL_TRY(fl_client_put(event->tables, event->fields, event->count, &change, err));
	record_change(event, &change);
	event->replay->client = change.client;
	return FL_OK;
}

static enum fl_code unset_key(const struct event *event, struct fl_error *err)
{
	const char *key = fl_record_get(event->record, "key");
	struct fl_client_change change = { fl_client_find(event->tables, event->fields[0].value) };

	if (!key || fl_text_is(key, "id"))
		return fl_fail(err, FL_EDATA, "no key that can be unset");
	if (change.client != FL_NO_CLIENT)
		FL_TRY(fl_client_unset(event->tables, key, &change, err));
	record_change(event, &change);
	return FL_OK;
}

static enum fl_code remove_client(const struct event *event, struct fl_error *err)
{
	const uint32_t client = fl_client_find(event->tables, event->fields[0].value);

	event->replay->has_changed = client != FL_NO_CLIENT;
	if (client != FL_NO_CLIENT) {
		fl_history_end_lease(event->tables, client);
		fl_history_forget_duration(event->tables, client);
		fl_client_remove(event->tables, client);
	}
	return FL_OK;
}

static enum fl_code release_client(const struct event *event, struct fl_error *err)
{
	const uint32_t client = fl_client_find(event->tables, event->fields[0].value);

	event->replay->has_changed =
		client != FL_NO_CLIENT && fl_history_of(event->tables, client)->lease_round;
	if (event->replay->has_changed)
		fl_history_end_lease(event->tables, client);
	return FL_OK;
}

static enum fl_code store_settings(const struct event *event, struct fl_error *err)
{
	return fl_entry_merge(event->tables, &fl_totals(event->tables)->settings, event->fields,
			      event->count, err);
}

static void note_lease_end(const struct event *event)
{
	struct fl_totals *totals = fl_totals(event->tables);
	const double until = fl_record_real(event->record, "until");

	if (until > totals->last_lease_end)
		totals->last_lease_end = until;
}

static enum fl_code open_round(const struct event *event, struct fl_error *err)
{
	note_lease_end(event);
	event->round->is_drawn = fl_record_get(event->record, "cohort") != NULL;
	event->round->key_hash = fl_hash_text(fl_record_get(event->record, "key"));
	return fl_entry_merge(event->tables, &event->round->entry, event->fields, event->count,
			      err);
}

static enum fl_code close_round(const struct event *event, struct fl_error *err)
{
	event->round->is_closed = true;
	return fl_entry_merge(event->tables, &event->round->entry, event->fields, event->count,
			      err);
}

/* With same=yes, the line has only the fields in which it differs from the round before it. */
static enum fl_code summarise_round(const struct event *event, struct fl_error *err)
{
	const uint32_t place = (uint32_t)(event->round - fl_round_at(event->tables, 0));
	const bool is_brief = fl_record_get(event->record, "same") && place > 0;
	struct event whole = *event;
	struct fl_record record;

	fl_entry_load(event->tables, is_brief ? fl_round_at(event->tables, place - 1)->entry : 0,
		      &record);
	for (size_t i = 0; i < event->count; i++)
		if (!fl_text_is(event->fields[i].key, "same") &&
		    !fl_record_set(&record, event->fields[i].key, event->fields[i].value))
			return fl_fail(err, FL_EDATA, "more than %d keys", FL_KEYS_MAX);
	whole.record = &record;
	whole.fields = record.fields;
	whole.count = record.count;
	event->round->is_compacted = true;
	event->round->is_closed = fl_record_get(&record, "closed") != NULL;
	return open_round(&whole, err);
}

static enum fl_code defer_with_lease(const struct event *event, struct fl_error *err)
{
	note_lease_end(event);
	fl_history_defer(event->tables, event->line);
	return FL_OK;
}

static enum fl_code put_note(const struct event *event, struct fl_error *err)
{
	fl_note_put(event->tables, event->fields, event->count);
	return FL_OK;
}

static const struct kind {
	const char *start; /* What its lines begin with. */
	bool has_round;
	enum fl_code (*apply)(const struct event *event, struct fl_error *err); /* NULL: defer. */
} kinds[] = {
	{ "@=client id=", false, put_client },
	{ "@=chosen round=", true, NULL },
	{ "@=report round=", true, NULL },
	{ "@=round round=", true, open_round },
	{ "@=close round=", true, close_round },
	{ "@=lease round=", true, defer_with_lease },
	{ "@=release id=", false, release_client },
	{ "@=remove id=", false, remove_client },
	{ "@=set ", false, store_settings },
	{ "@=note name=", false, put_note },
	{ "@=unset id=", false, unset_key },
	{ "@=summary round=", true, summarise_round },
	{ "@=history id=", false, defer_with_lease },
};

/* Find or add the row of the line's round, and extend its range of the log over the line. */
static enum fl_code enter_round(struct event *event, struct fl_error *err)
{
	const uint32_t number = fl_round_of_line(event->line);
	struct fl_totals *totals = fl_totals(event->tables);

	if (!number)
		return fl_fail(err, FL_EDATA, "not a round's number");
	event->round = fl_round_find(event->tables, number);
	if (!event->round) {
		event->round = FL_NEW_ROW(struct fl_round_row, event->tables, FL_ROUNDS);
		event->round->number = number;
		event->round->from = event->line->batch;
		totals->last_round = FL_MAX(totals->last_round, number);
	}
	event->round->until = event->line->offset + event->line->size;
	return FL_OK;
}

enum fl_code fl_line_parse(const struct fl_log_line *line, struct fl_buffer *copy,
			   struct fl_record *record, struct fl_error *err)
{
	fl_buffer_resize(copy, 0);
	fl_buffer_add(copy, line->text, line->size - 1);
	return fl_record_parse(record, copy->data, FL_FIELDS_MAX, err);
}

enum fl_code fl_replay_line(void *context, const struct fl_log_line *line, struct fl_error *err)
{
	struct fl_replay *replay = context;
	struct fl_record record;
	struct event event = { replay, replay->tables, line, &record, record.fields + 1 };
	const struct kind *kind = kinds;

	while (!fl_text_starts(line->text, kind->start))
		if (++kind == kinds + FL_COUNT(kinds))
			return fl_fail(err, FL_EDATA, "an unknown kind of line");
	replay->has_changed = true;
	if (kind->has_round)
		FL_TRY(enter_round(&event, err));
	if (!kind->apply) {
		fl_history_defer(replay->tables, line);
		return FL_OK;
	}
	FL_TRY(fl_line_parse(line, &replay->copy, &record, err));
	event.count = record.count - 1;
	return kind->apply(&event, err);
}

enum fl_code fl_replay_until(struct fl_tables *tables, const struct fl_log *log, uint64_t until,
			     struct fl_error *err)
{
	struct fl_replay replay = { tables };

	fl_replay_empty_log(tables);

	const enum fl_code code =
		fl_log_scan(log, (struct fl_mark){ 0 }, until, fl_replay_line, &replay, err);

	fl_buffer_free(&replay.copy);
	FL_TRY(code);
	fl_history_catch_up(tables);
	return fl_tables_check(tables, log, err);
}
