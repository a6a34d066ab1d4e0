/* The table of rounds. Their members and reports stay in the log, to keep the index small. */
#pragma once
#include "state/tables.h"

#define FL_ROUND_MAX 2000000000

struct fl_round_row {
	uint32_t number;
	uint8_t is_drawn, is_closed; /* A round that a report opened is not drawn: no cohort. */
	uint16_t is_compacted; /* The log has only its summary. */
	uint64_t key_hash;
	uint64_t entry; /* The fields of its `round` and `close` lines. */
	struct fl_mark from; /* The round's lines lie in the log between `from` and `until`. */
	uint64_t until;
};

static inline uint32_t fl_round_count(const struct fl_tables *tables)
{
	return FL_ROW_COUNT(struct fl_round_row, tables, FL_ROUNDS);
}

/* `place` counts in the order of opening. Rows are valid until the state next changes. */
static inline struct fl_round_row *fl_round_at(struct fl_tables *tables, uint32_t place)
{
	return FL_ROW(struct fl_round_row, tables, FL_ROUNDS, place);
}

/* NULL if there is none. */
struct fl_round_row *fl_round_find(struct fl_tables *tables, uint32_t number);
struct fl_round_row *fl_round_find_key(struct fl_tables *tables, const char *key);

/* The round's number that starts `text`, or 0. Accepts NULL. */
uint32_t fl_round_number(const char *text);
/* The round that a line belongs to, or 0. Such a line has `round` as its second field. */
uint32_t fl_round_of_line(const struct fl_log_line *line);
