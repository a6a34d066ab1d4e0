#include "state/rounds.h"

#include "base/checksum.h"
#include "base/text.h"
#include "state/entry.h"

/* Both searches go backwards, as nearly all are for a recent round. */
struct fl_round_row *fl_round_find(struct fl_tables *tables, uint32_t number)
{
	if (number > fl_totals(tables)->last_round)
		return NULL;
	for (uint32_t place = fl_round_count(tables); place-- > 0;)
		if (fl_round_at(tables, place)->number == number)
			return fl_round_at(tables, place);
	return NULL;
}

struct fl_round_row *fl_round_find_key(struct fl_tables *tables, const char *key)
{
	const uint64_t hash = fl_hash_text(key);
	struct fl_round_row *rows =
		FL_ROWS(struct fl_round_row, tables, FL_ROUNDS, 0, fl_round_count(tables));

	for (uint32_t place = fl_round_count(tables); place-- > 0;)
		if (rows[place].key_hash == hash &&
		    fl_text_is(fl_entry_get(tables, rows[place].entry, "key"), key))
			return &rows[place];
	return NULL;
}

uint32_t fl_round_number(const char *text)
{
	uint64_t number = 0;

	while (text && *text >= '0' && *text <= '9' && number <= FL_ROUND_MAX)
		number = number * 10 + (uint64_t)(*text++ - '0');
	return number <= FL_ROUND_MAX ? (uint32_t)number : 0;
}

uint32_t fl_round_of_line(const struct fl_log_line *line)
{
	const char *second = memchr(line->text, ' ', line->size);

	return second && strncmp(second, " round=", 7) == 0 ? fl_round_number(second + 7) : 0;
}
