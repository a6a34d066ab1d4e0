#include "rounds/round_list.h"

#include <stdlib.h>

#include "base/maths.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "select/close.h"
#include "state/notes.h"

/* A key of the form RUN/NUMBER, in parts. The number is 0 for any other key. */
struct run_key {
	const char *run;
	size_t length;
	uint32_t number;
};

static struct run_key run_key_of(struct fl_tables *tables, uint32_t place)
{
	const char *key = fl_entry_get(tables, fl_round_at(tables, place)->entry, "key");
	const char *slash = key ? strchr(key, '/') : NULL;
	uint64_t number;

	if (!slash || slash[1] == '0' || !fl_parse_u64(slash + 1, &number) || number > FL_ROUND_MAX)
		return (struct run_key){ 0 };
	return (struct run_key){ key, (size_t)(slash - key), (uint32_t)number };
}

/* The round's number in the run, or 0 if it is not that run's. */
static uint32_t number_in_run(struct fl_tables *tables, uint32_t place, const char *run)
{
	const struct run_key key = run_key_of(tables, place);

	return key.number && key.length == strlen(run) && fl_text_starts(key.run, run) ?
		       key.number :
		       0;
}

static int compare_rounds(const void *a, const void *b)
{
	const struct fl_listed_round *x = a, *y = b;

	if (x->number != y->number)
		return x->number < y->number ? -1 : 1;
	return (x->place > y->place) - (x->place < y->place);
}

struct fl_round_list fl_round_list_of(struct fl_tables *tables, const char *run)
{
	struct fl_round_list list = { fl_alloc(fl_round_count(tables), sizeof(*list.items)) };
	size_t draws = 0;
	double clock = 0;

	for (uint32_t place = 0; place < fl_round_count(tables); place++) {
		const uint32_t number = run ? number_in_run(tables, place, run) :
					      fl_round_at(tables, place)->number;

		if (number)
			list.items[draws++] = (struct fl_listed_round){ place, number };
	}
	qsort(list.items, draws, sizeof(*list.items), compare_rounds);
	for (size_t i = 0; i < draws; i++) {
		struct fl_listed_round round = list.items[i];
		const uint64_t entry = fl_round_at(tables, round.place)->entry;

		if (i + 1 < draws && list.items[i + 1].number == round.number)
			continue;
		round.clock = clock = fl_add_seconds(
			clock, fl_if_nan(fl_entry_real(tables, entry, "duration"), 0));
		list.items[list.count++] = round;
	}
	return list;
}

uint64_t fl_round_progress(struct fl_tables *tables, uint32_t place)
{
	const struct run_key key = run_key_of(tables, place);

	if (!key.number)
		return 0;

	char *name = fl_format("progress %.*s", (int)key.length, key.run);
	const uint64_t progress = fl_note_find(tables, name);

	free(name);
	return progress;
}

static bool is_final(struct fl_tables *tables, uint32_t place)
{
	const uint64_t progress = fl_round_progress(tables, place);

	return fl_round_at(tables, place)->is_closed &&
	       (!progress ||
		fl_entry_real(tables, progress, "done") >= run_key_of(tables, place).number);
}

void fl_round_list_keep_final(struct fl_round_list *list, struct fl_tables *tables)
{
	size_t kept = 0;

	for (size_t i = 0; i < list->count; i++)
		if (is_final(tables, list->items[i].place))
			list->items[kept++] = list->items[i];
	list->count = kept;
}
