/* What each kind of line does to the tables. flpipe-state(5) describes the lines. */
#pragma once
#include "record/record.h"
#include "state/tables.h"

struct fl_replay {
	struct fl_tables *tables;
	struct fl_buffer copy; /* The caller frees it. */
	bool has_changed; /* Whether the last line changed the tables. If not, it is not logged. */
	uint32_t client; /* The client that the last `client` line was about. */
};

/* Make `tables` those of an empty log. */
void fl_replay_empty_log(struct fl_tables *tables);
/* A line visitor, whose context is a struct fl_replay. The message has no place. */
enum fl_code fl_replay_line(void *context, const struct fl_log_line *line,
			    struct fl_error *err) FL_MUST_USE;
/* Split a line, whose strings then live in `copy`. */
enum fl_code fl_line_parse(const struct fl_log_line *line, struct fl_buffer *copy,
			   struct fl_record *record, struct fl_error *err) FL_MUST_USE;
/* Replay the log up to the offset `until` into `tables`. The caller frees them, on failure too. */
enum fl_code fl_replay_until(struct fl_tables *tables, const struct fl_log *log, uint64_t until,
			     struct fl_error *err) FL_MUST_USE;
