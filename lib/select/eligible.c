#include "select/eligible.h"

#include <stdlib.h>

#include "base/maths.h"
#include "base/memory.h"
#include "base/text.h"
#include "record/columns.h"
#include "select/register.h"
#include "select/timing.h"
#include "select/values.h"

static const struct fl_derived_key *find_derived(const char *key)
{
	for (size_t i = 0; i < FL_DERIVED_KEY_COUNT; i++)
		if (fl_text_is(key, fl_derived_keys[i].name))
			return &fl_derived_keys[i];
	return NULL;
}

/* Parse the condition's value as its key's type. Compared as text, 30 would be over 1m. */
static enum fl_code read_value(struct fl_condition *condition, struct fl_error *err)
{
	const struct fl_key *known = fl_key_find(fl_client_keys, condition->key);
	const struct fl_derived_key *derived = find_derived(condition->key);
	struct fl_field field = { condition->key, condition->value };
	const bool is_time = fl_text_is(field.key, "duration") || fl_text_is(field.key, "period");
	char room[FL_NUMBER_SIZE];

	if (condition->pattern || !*field.value)
		return FL_OK;
	if (fl_text_is(field.key, "online"))
		FL_TRY(fl_value_check(&field, FL_VALUE_YES_OR_NO, room, err));
	else if (!condition->is_number &&
		 (derived ? derived->is_number : known && known->is_number))
		FL_TRY(fl_value_check(&field, is_time ? FL_VALUE_SECONDS : FL_VALUE_REAL, room,
				      err));
	else
		return FL_OK;

	char *value = fl_strdup(field.value);

	free(condition->value);
	condition->value = value;
	condition->is_number = fl_parse_real(value, &condition->number);
	return FL_OK;
}

enum fl_code fl_filter_add(struct fl_filter *filter, const char *text, struct fl_error *err)
{
	struct fl_condition condition;

	FL_TRY(fl_condition_parse(&condition, text, fl_client_keys, err));
	if (read_value(&condition, err) != FL_OK) {
		fl_condition_free(&condition);
		return fl_fail(err, FL_EUSAGE, "--where '%.200s': %s", text, err->message);
	}
	filter->conditions =
		fl_resize(filter->conditions, filter->condition_count + 1, sizeof(condition));
	filter->conditions[filter->condition_count++] = condition;
	return FL_OK;
}

void fl_filter_free(struct fl_filter *filter)
{
	for (size_t i = 0; i < filter->condition_count; i++)
		fl_condition_free(&filter->conditions[i]);
	free(filter->conditions);
	*filter = (struct fl_filter){ 0 };
}

static void filter_by_flags(struct fl_census *census, const struct fl_view *view)
{
	const uint8_t *flags = FL_ROWS(uint8_t, view->tables, FL_FLAGS, 0, census->end);
	uint8_t *statuses = census->statuses;
	uint8_t seen = 0;

	for (uint32_t i = 0, end = census->end; i < end; i++) {
		statuses[i] = flags[i] & FL_CLIENT_REMOVED ? 0 :
			      flags[i] & FL_CLIENT_OFFLINE ? FL_ADMITTED | FL_WANTED :
							     FL_ELIGIBLE;
		seen |= flags[i];
	}
	for (uint32_t i = 0; seen & FL_CLIENT_TRACED && i < census->end; i++)
		if (flags[i] & FL_CLIENT_TRACED &&
		    !fl_client_is_online(view->tables, i, view->time))
			statuses[i] &= ~FL_IDLE;
}

static void filter_by_samples(struct fl_census *census, const struct fl_view *view)
{
	const double least = view->settings->min_samples, most = view->settings->max_samples;

	if (least == 0 && most == 0x1p53)
		return;

	const double *samples = FL_ROWS(double, view->tables, FL_SAMPLES, 0, census->end);

	for (uint32_t i = 0; i < census->end; i++) {
		const double count = fl_if_nan(samples[i], 0);

		census->statuses[i] &= ~(((count < least) | (count > most)) * FL_ADMITTED);
	}
}

static void filter_by_leases(struct fl_census *census, const struct fl_view *view)
{
	if (view->time >= fl_totals(view->tables)->last_lease_end)
		return;

	const uint32_t *places;

	fl_history_catch_up(view->tables);
	places = FL_ROWS(uint32_t, view->tables, FL_HISTORY_ROWS, 0, census->end);
	for (uint32_t i = 0; i < census->end; i++)
		if (places[i] && fl_is_leased(fl_history_of(view->tables, i), view->time))
			census->statuses[i] &= ~FL_IDLE;
}

static void filter_by_ids(struct fl_census *census, struct fl_tables *tables,
			  const struct fl_filter *filter)
{
	if (!filter->id_count)
		return;
	for (uint32_t i = 0; i < census->end; i++)
		census->statuses[i] &= ~FL_WANTED;
	for (size_t i = 0; i < filter->id_count; i++) {
		const uint32_t client = fl_client_find(tables, filter->ids[i]);

		if (client != FL_NO_CLIENT)
			census->statuses[client] |= FL_WANTED;
	}
}

static void filter_by_condition(struct fl_census *census, const struct fl_view *view,
				const struct fl_condition *condition)
{
	const struct fl_derived_key *derived = find_derived(condition->key);
	const char *absent = fl_text_is(condition->key, "online") ? "yes" : NULL;
	char room[FL_NUMBER_SIZE];

	for (uint32_t i = 0; i < census->end; i++) {
		if (!(census->statuses[i] & FL_WANTED))
			continue;

		const char *value =
			derived ? derived->value(view, i, room) :
				  fl_entry_get(view->tables, fl_client_entry(view->tables, i),
					       condition->key);

		if (!fl_condition_test(condition, value ? value : absent))
			census->statuses[i] &= ~FL_WANTED;
	}
}

enum fl_code fl_check_key(struct fl_tables *tables, const char *flag, const char *key,
			  struct fl_error *err)
{
	if (!fl_totals(tables)->clients)
		return FL_OK;
	for (uint32_t i = 0; i < fl_client_end(tables); i++)
		if (!(fl_client_flags(tables, i) & FL_CLIENT_REMOVED) &&
		    fl_entry_get(tables, fl_client_entry(tables, i), key))
			return FL_OK;
	return fl_fail(err, FL_EUSAGE, "%s: no client has the key %s", flag, key);
}

enum fl_code fl_census_take(struct fl_census *census, const struct fl_view *view,
			    const struct fl_filter *filter, struct fl_error *err)
{
	*census = (struct fl_census){ .end = fl_client_end(view->tables) };
	for (size_t i = 0; i < filter->condition_count && !filter->allows_unknown_keys; i++) {
		const char *key = filter->conditions[i].key;

		if (!find_derived(key) && !fl_text_is(key, "online"))
			FL_TRY(fl_check_key(view->tables, "--where", key, err));
	}
	census->statuses = fl_alloc(census->end, 1);
	fl_prefault(census->statuses, census->end);
	filter_by_flags(census, view);
	filter_by_samples(census, view);
	filter_by_leases(census, view);
	filter_by_ids(census, view->tables, filter);
	for (size_t i = 0; i < filter->condition_count; i++)
		filter_by_condition(census, view, &filter->conditions[i]);
	census->eligible = fl_census_count(census, FL_ELIGIBLE);
	return FL_OK;
}

uint32_t fl_census_count(const struct fl_census *census, unsigned status)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < census->end; i++)
		count += (census->statuses[i] & (uint8_t)status) == (uint8_t)status;
	return count;
}

uint32_t *fl_census_list(const struct fl_census *census, struct fl_tables *tables, unsigned status,
			 uint32_t *count)
{
	uint32_t *clients = fl_alloc(fl_census_count(census, status), sizeof(*clients));

	*count = 0;
	for (uint32_t i = 0; i < census->end; i++)
		if ((census->statuses[i] & status) == status)
			clients[(*count)++] = i;
	fl_sort_clients(tables, clients, *count);
	return clients;
}
