/* What the targets for the state and its index share. */
#pragma once
#include <stdio.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/text.h"
#include "harness.h"
#include "rounds/rounds_report.h"
#include "select/close.h"
#include "select/listing.h"
#include "select/select.h"
#include "state/entry.h"
#include "status/plot_data.h"
#include "status/summary.h"
#include "status/tensorboard.h"

#define NOW 250

/* Append whole lines to a log, and give each commit line among them its right checksum. */
static inline void add_with_checksums(struct fl_buffer *log, struct fl_mark *batch,
				      const char *text, size_t size)
{
	char digits[FL_CHECKSUM_SIZE];

	for (const char *end; (end = memchr(text, '\n', size)); text = end + 1) {
		const size_t length = (size_t)(end + 1 - text);

		size -= length;
		if (length < 8 || memcmp(text, "@=commit", 8) != 0) {
			fl_buffer_add(log, text, length);
			continue;
		}
		batch->chain = fl_checksum(fl_buffer_text(log) + batch->offset,
					   log->size - batch->offset, batch->chain);
		fl_buffer_printf(log, FL_LOG_COMMIT "%s\n",
				 fl_print_checksum(digits, batch->chain));
		batch->offset = log->size;
	}
	fl_buffer_add(log, text, size);
}

static inline enum fl_code put_clients(struct fl_buffer *answers, struct fl_state *state)
{
	struct fl_buffer listed = { 0 };
	FILE *stream = open_memstream(&listed.data, &listed.size);
	const enum fl_code code = fl_list_clients(state, &(struct fl_query){ .time = NOW }, stream,
						  &(struct fl_listing){ 0 }, &error);

	fclose(stream);
	fl_buffer_add(answers, listed.data, listed.size);
	fl_buffer_free(&listed);
	return code;
}

static inline enum fl_code put_status(struct fl_buffer *answers, struct fl_state *state)
{
	const struct fl_status_query query = { 0 };
	struct fl_plot plot = { fl_plot_title("1", true) };
	struct fl_events events = { 0 };
	enum fl_code code = fl_state_read_whole(state, &error);
	const struct fl_round_list rounds = code == FL_OK ? fl_round_list_of(&state->tables, NULL) :
							    (struct fl_round_list){ 0 };

	if (code == FL_OK)
		code = fl_summary_put(answers, state, NULL, NOW, &error);
	for (size_t i = 0; i < 2 * rounds.count && code == FL_OK; i++)
		code = (i % 2 ? fl_round_put_reports : fl_round_put_line)(
			answers, state, &rounds.items[i / 2], &query, &error);
	if (code == FL_OK)
		code = fl_events_gather(&events, state, &query, &error);
	/* One state is drawn alone, and two as seeds. */
	for (int i = 0; i < 2 && code == FL_OK; i++)
		if ((code = fl_plot_add_state(&plot, state, &query, &error)) == FL_OK)
			fl_plot_draw(&plot, 1, &query.fields, answers);
	fl_buffer_free(&events.bytes);
	fl_plot_free(&plot);
	free(rounds.items);
	return code;
}

/* Whatever earlier rounds say, Oort's threshold is a percentage. */
static inline void check_figures(struct fl_tables *tables, uint32_t round)
{
	const uint64_t entry = fl_round_find(tables, round)->entry;
	const double threshold = fl_entry_real(tables, entry, "threshold");

	expect(!fl_entry_get(tables, entry, "step") || (threshold >= 0 && threshold <= 100));
}

/* Draw a round, and close the first. */
static inline enum fl_code put_round(struct fl_buffer *answers, struct fl_state *state)
{
	const struct fl_select_options options = { .k = 2, .min = 1, .time = NOW, .lease = 9 };
	const struct fl_close_options closing = { .has_quorum = true, .fastest = 1 };
	struct fl_round drawn = { 0 }, closed = { 0 };

	FL_TRY(fl_state_begin(state, FL_STATE_WRITE, &error));

	enum fl_code code = fl_select(state, &options, &drawn, NULL, &error);

	if (code == FL_OK) {
		check_figures(&state->tables, drawn.number);
		code = fl_round_close(state, 1, &closing, NOW, &closed, &error);
	}
	if ((code = fl_state_end(state, code, &error)) == FL_OK) {
		fl_round_put_names(answers, &drawn, FL_NO_REPORT);
		fl_round_put_results(answers, &closed);
	}
	fl_round_free(&drawn);
	fl_round_free(&closed);
	return code;
}

/* What the commands would say, refusals included. Each opens the state afresh. */
static inline struct fl_buffer answers_of(const char *path, unsigned flags)
{
	static enum fl_code (*const commands[])(
		struct fl_buffer *, struct fl_state *) = { put_round, put_clients, put_status };
	struct fl_buffer answers = { 0 };

	for (size_t i = 0; i < FL_COUNT(commands); i++) {
		struct fl_state *state = fl_state_new(path, flags | FL_STATE_NO_SYNC);

		if (!is_accepted(commands[i](&answers, state), ""))
			fl_buffer_printf(&answers, "refused with %d\n", error.code);
		fl_state_free(state);
	}
	return answers;
}
