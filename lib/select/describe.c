#include "select/describe.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "select/timing.h"
#include "state/rounds.h"

static const char *real_or_none(char room[FL_NUMBER_SIZE], double value)
{
	return isnan(value) ? NULL : fl_print_real(room, value);
}

static const char *duration(const struct fl_view *view, uint32_t client, char room[FL_NUMBER_SIZE])
{
	return real_or_none(room, fl_client_duration(view->tables, view->settings, client));
}

static const char *reward(const struct fl_view *view, uint32_t client, char room[FL_NUMBER_SIZE])
{
	return fl_print_real(room, fl_client_reward(view->tables, view->settings, client));
}

static const char *tried(const struct fl_view *view, uint32_t client, char room[FL_NUMBER_SIZE])
{
	return fl_print_u64(room, fl_history_of(view->tables, client)->tried);
}

static const char *failed(const struct fl_view *view, uint32_t client, char room[FL_NUMBER_SIZE])
{
	return fl_print_u64(room, fl_history_of(view->tables, client)->failed);
}

static const char *chosen(const struct fl_view *view, uint32_t client, char room[FL_NUMBER_SIZE])
{
	return fl_print_u64(room, fl_history_of(view->tables, client)->chosen);
}

static const char *last_round(const struct fl_view *view, uint32_t client,
			      char room[FL_NUMBER_SIZE])
{
	const struct fl_history *history = fl_history_of(view->tables, client);
	const uint32_t round = FL_MAX(history->last_chosen, history->last_reported);

	return round ? fl_print_u64(room, round) : NULL;
}

static const char *lease(const struct fl_view *view, uint32_t client, char room[FL_NUMBER_SIZE])
{
	const struct fl_history *history = fl_history_of(view->tables, client);

	return fl_is_leased(history, view->time) ? fl_print_real(room, history->lease_end) : NULL;
}

static const char *lease_key(const struct fl_view *view, uint32_t client, char room[FL_NUMBER_SIZE])
{
	const struct fl_history *history = fl_history_of(view->tables, client);
	const struct fl_round_row *round =
		fl_is_leased(history, view->time) ?
			fl_round_find(view->tables, history->lease_round) :
			NULL;

	return round ? fl_entry_get(view->tables, round->entry, "key") : NULL;
}

const struct fl_derived_key fl_derived_keys[FL_DERIVED_KEY_COUNT] = {
	{ "duration", duration, true }, { "reward", reward, true },
	{ "tried", tried, true },	{ "failed", failed, true },
	{ "chosen", chosen, true },	{ "last_round", last_round, true },
	{ "lease", lease, true },	{ "lease_key", lease_key },
};

void fl_describe(const struct fl_view *view, uint32_t client, struct fl_description *description)
{
	struct fl_record *record = &description->record;

	fl_entry_load(view->tables, fl_client_entry(view->tables, client), record);
	for (size_t i = 0; i < FL_DERIVED_KEY_COUNT; i++) {
		const char *value = fl_derived_keys[i].value(view, client, description->room[i]);

		if (value)
			fl_record_set(record, fl_derived_keys[i].name, value);
		else
			fl_record_remove(record, fl_derived_keys[i].name);
	}
}

struct named {
	const char *id;
	uint32_t client;
};

static int compare_named(const void *a, const void *b)
{
	return fl_natural_compare(((const struct named *)a)->id, ((const struct named *)b)->id);
}

void fl_sort_clients(struct fl_tables *tables, uint32_t *clients, size_t count)
{
	struct named *names = fl_alloc(count, sizeof(*names));

	for (size_t i = 0; i < count; i++)
		names[i] = (struct named){ fl_client_id(tables, clients[i]), clients[i] };
	qsort(names, count, sizeof(*names), compare_named);
	for (size_t i = 0; i < count; i++)
		clients[i] = names[i].client;
	free(names);
}
