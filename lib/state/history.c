#include "state/history.h"

#include "base/maths.h"
#include "base/text.h"
#include "state/clients.h"
#include "state/rounds.h"

#define DEFERRED_MAX ((size_t)4 << 20)

void fl_history_add_blank(struct fl_tables *tables)
{
	const struct fl_figures none = { NAN, NAN, NAN };

	*FL_NEW_ROW(struct fl_history, tables, FL_HISTORIES) =
		(struct fl_history){ .last = none, .earlier = none };
}

static struct fl_history *row_of(struct fl_tables *tables, uint32_t client)
{
	return FL_ROW(struct fl_history, tables, FL_HISTORIES,
		      *FL_ROW(uint32_t, tables, FL_HISTORY_ROWS, client));
}

static struct fl_history *own_row_of(struct fl_tables *tables, uint32_t client)
{
	uint32_t *place = FL_ROW(uint32_t, tables, FL_HISTORY_ROWS, client);

	if (!*place) {
		*place = FL_ROW_COUNT(struct fl_history, tables, FL_HISTORIES);
		fl_history_add_blank(tables);
	}
	return row_of(tables, client);
}

static float work_of(const struct fl_record *line)
{
	const double work = fl_record_real(line, "work");

	return work > 0 && work < 1 ? (float)work : 0;
}

static void apply_report(struct fl_history *history, uint32_t round, const struct fl_record *line)
{
	const char *status = fl_record_get(line, "status"), *was = fl_record_get(line, "@was");

	history->tried += !was;
	history->failed += fl_text_is(status, "failed");
	history->failed -= fl_text_is(was, "failed");
	if (history->lease_round == round)
		history->lease_round = 0;
	if (round < history->last_reported) /* An old report is counted, but sets no figures. */
		return;
	if (round == history->last_reported)
		history->last = history->earlier;
	history->earlier = history->last;
	history->last_reported = round;
	history->stamp = round + fl_text_is(status, "late");
	history->last.reward = fl_if_nan(fl_record_real(line, "reward"), history->last.reward);
	history->last.reward = fl_if_nan(fl_record_real(line, "@reward"), history->last.reward);
	if (fl_text_is(status, "failed")) /* A quick crash must not look like a fast client. */
		return;
	if (!isnan(fl_record_real(line, "duration"))) {
		history->last.duration = fl_record_real(line, "duration");
		history->work = work_of(line);
	}
	history->last.loss = fl_if_nan(fl_record_real(line, "loss"), history->last.loss);
}

#define FIELD(key, member)                               \
	{                                                \
		key, offsetof(struct fl_history, member) \
	}

/* The fields of a `history` line. It leaves out counts of 0, and figures that are unknown. */
struct field {
	const char *key;
	size_t offset;
};

static const struct field counts[] = {
	FIELD("chosen", chosen),
	FIELD("tried", tried),
	FIELD("failed", failed),
	FIELD("last_chosen", last_chosen),
	FIELD("last_reported", last_reported),
	FIELD("stamp", stamp),
	FIELD("lease", lease_round),
};

#define LAST_FIGURES 3 /* The figures of the last report come first. */
static const struct field figures[] = {
	FIELD("reward", last.reward),
	FIELD("duration", last.duration),
	FIELD("loss", last.loss),
	FIELD("was_reward", earlier.reward),
	FIELD("was_duration", earlier.duration),
	FIELD("was_loss", earlier.loss),
};

void fl_history_put(struct fl_buffer *line, const char *id, const struct fl_history *history,
		    bool may_be_replaced)
{
	if (!history->chosen && !history->tried)
		return;
	fl_put(line, "@", "history");
	fl_put(line, "id", id);
	for (size_t i = 0; i < FL_COUNT(counts); i++) {
		const uint32_t count =
			*(const uint32_t *)((const char *)history + counts[i].offset);

		if (count)
			fl_put_u64(line, counts[i].key, count);
	}
	for (size_t i = 0; i < (may_be_replaced ? FL_COUNT(figures) : LAST_FIGURES); i++) {
		const double figure = *(const double *)((const char *)history + figures[i].offset);

		if (!isnan(figure))
			fl_put_real(line, figures[i].key, figure);
	}
	if (history->work)
		fl_put_real(line, "work", history->work);
	if (history->lease_round)
		fl_put_real(line, "until", history->lease_end);
	fl_put_end(line);
}

static void apply_history(struct fl_history *history, const struct fl_record *line)
{
	for (size_t i = 0; i < FL_COUNT(counts); i++)
		*(uint32_t *)((char *)history + counts[i].offset) =
			(uint32_t)fmin(fmax(fl_record_real(line, counts[i].key), 0), UINT32_MAX);
	for (size_t i = 0; i < FL_COUNT(figures); i++)
		*(double *)((char *)history + figures[i].offset) =
			fl_record_real(line, figures[i].key);
	history->work = work_of(line);
	history->lease_end = fl_if_nan(fl_record_real(line, "until"), 0);
}

static enum fl_code apply(struct fl_tables *tables, char *text, struct fl_error *err)
{
	struct fl_record line;

	FL_TRY(fl_record_parse(&line, text, FL_FIELDS_MAX, err));

	const char *kind = line.fields[0].value, *id = fl_record_get(&line, "id");
	const uint32_t client = id ? fl_client_of_logged_id(tables, id) : FL_NO_CLIENT;
	const uint32_t round = fl_round_number(fl_record_get(&line, "round"));
	const double until = fl_record_real(&line, "until");

	if (client == FL_NO_CLIENT)
		return fl_fail(err, FL_EDATA, "unknown client %.255s", id ? id : "without an id");

	struct fl_history *history = own_row_of(tables, client);

	if (fl_text_is(kind, "report")) {
		apply_report(history, round, &line);
		return FL_OK;
	}
	if (fl_text_is(kind, "history")) {
		apply_history(history, &line);
		return FL_OK;
	}
	if (fl_text_is(kind, "chosen")) {
		history->chosen++;
		history->last_chosen = round;
	}
	history->lease_round = isnan(until) ? 0 : round;
	history->lease_end = isnan(until) ? 0 : until;
	return FL_OK;
}

void fl_history_catch_up(struct fl_tables *tables)
{
	struct fl_buffer *lines = &tables->deferred;
	struct fl_error error;

	for (size_t at = 0; at < lines->size;) {
		char *text = lines->data + at + sizeof(uint64_t), *end = rawmemchr(text, '\n');

		*end = '\0';
		if (apply(tables, text, &error) != FL_OK && !tables->failure.code) {
			memcpy(&tables->failure_offset, lines->data + at, sizeof(uint64_t));
			tables->failure = error;
		}
		at = (size_t)(end + 1 - lines->data);
	}
	fl_buffer_resize(lines, 0);
}

void fl_history_defer(struct fl_tables *tables, const struct fl_log_line *line)
{
	fl_buffer_add(&tables->deferred, &line->offset, sizeof(line->offset));
	fl_buffer_add(&tables->deferred, line->text, line->size);
	if (tables->deferred.size > DEFERRED_MAX)
		fl_history_catch_up(tables);
}

const struct fl_history *fl_history_of(struct fl_tables *tables, uint32_t client)
{
	fl_history_catch_up(tables);
	return row_of(tables, client);
}

void fl_history_end_lease(struct fl_tables *tables, uint32_t client)
{
	if (fl_history_of(tables, client)->lease_round)
		row_of(tables, client)->lease_round = 0;
}

void fl_history_forget_duration(struct fl_tables *tables, uint32_t client)
{
	if (isnan(fl_history_of(tables, client)->last.duration))
		return; /* Then earlier.duration is NaN too. */

	struct fl_history *history = row_of(tables, client);

	history->last.duration = history->earlier.duration = NAN;
}
