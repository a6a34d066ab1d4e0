#include "state/clients.h"

#include "base/checksum.h"
#include "base/memory.h"
#include "base/text.h"
#include "state/trace.h"

const char *fl_client_id(struct fl_tables *tables, uint32_t client)
{
	const char *id = fl_entry_get(tables, fl_client_entry(tables, client), "id");

	return id ? id : ""; /* The id is missing only after tables->failure. */
}

/* A slot of the hash table is 0 if free. Otherwise its bits under `mask` hold the client plus one,
 * and the rest hold a tag from the hash, which spares most comparisons of ids. */
static uint32_t slot_tag(uint64_t hash, uint32_t mask)
{
	return (uint32_t)(hash >> 32) & ~mask;
}

/* Find the client with this hash, and with this id too unless `id` is NULL. */
static uint32_t find_hashed(struct fl_tables *tables, const char *id, uint64_t hash)
{
	const uint32_t mask = FL_ROW_COUNT(uint32_t, tables, FL_SLOTS) - 1;

	if (fl_client_end(tables) == 0)
		return FL_NO_CLIENT;
	for (uint32_t at = (uint32_t)hash & mask;; at = (at + 1) & mask) {
		const uint32_t slot = *FL_ROW(uint32_t, tables, FL_SLOTS, at),
			       client = (slot & mask) - 1;

		if (!slot)
			return FL_NO_CLIENT;
		if ((slot & ~mask) == slot_tag(hash, mask) &&
		    (id ? strcmp(fl_client_id(tables, client), id) == 0 :
			  *FL_ROW(uint64_t, tables, FL_ID_HASHES, client) == hash))
			return client;
	}
}

uint32_t fl_client_find_any(struct fl_tables *tables, const char *id)
{
	return find_hashed(tables, id, fl_hash_text(id));
}

uint32_t fl_client_of_logged_id(struct fl_tables *tables, const char *id)
{
	return find_hashed(tables, fl_totals(tables)->shared_hashes ? id : NULL, fl_hash_text(id));
}

uint32_t fl_client_find(struct fl_tables *tables, const char *id)
{
	const uint32_t client = fl_client_find_any(tables, id);

	return client == FL_NO_CLIENT || fl_client_flags(tables, client) & FL_CLIENT_REMOVED ?
		       FL_NO_CLIENT :
		       client;
}

void fl_client_prefetch(const struct fl_tables *tables, uint64_t hash)
{
	const uint32_t count = FL_ROW_COUNT(uint32_t, tables, FL_SLOTS);

	if (count)
		__builtin_prefetch((const uint32_t *)tables->columns[FL_SLOTS].data +
				   (hash & (count - 1)));
}

static void take_slot(struct fl_tables *tables, uint32_t client, uint64_t hash)
{
	const uint32_t mask = FL_ROW_COUNT(uint32_t, tables, FL_SLOTS) - 1;
	uint32_t at = (uint32_t)hash & mask, *slot;

	while (*(slot = FL_ROW(uint32_t, tables, FL_SLOTS, at)))
		at = (at + 1) & mask;
	*slot = slot_tag(hash, mask) | (client + 1);
}

/* Keep the slots at most three quarters full. */
static void make_room_for_one(struct fl_tables *tables)
{
	const uint32_t count = fl_client_end(tables);
	struct fl_array *slots = &tables->columns[FL_SLOTS];
	const size_t size = slots->size ? 2 * slots->size : 64;

	if (count < FL_ROW_COUNT(uint32_t, tables, FL_SLOTS) / 4 * 3)
		return;
	fl_array_free(slots);
	fl_array_extend(slots, size);

	const uint64_t *hashes = FL_ROWS(uint64_t, tables, FL_ID_HASHES, 0, count);

	for (uint32_t client = 0; client < count; client++) {
		fl_client_prefetch(tables, hashes[FL_MIN(client + 16, count - 1)]);
		take_slot(tables, client, hashes[client]);
	}
}

/* Add a client to every column. It is marked as removed until fill_columns fills it in. */
static uint32_t add_row(struct fl_tables *tables, uint64_t hash)
{
	const uint32_t client = fl_client_end(tables);

	fl_totals(tables)->shared_hashes += find_hashed(tables, NULL, hash) != FL_NO_CLIENT;
	make_room_for_one(tables);
	take_slot(tables, client, hash);
	*FL_NEW_ROW(uint8_t, tables, FL_FLAGS) = FL_CLIENT_REMOVED;
	*FL_NEW_ROW(uint64_t, tables, FL_ID_HASHES) = hash;
	FL_NEW_ROW(uint64_t, tables, FL_CLIENT_ENTRIES);
	FL_NEW_ROW(double, tables, FL_SAMPLES);
	FL_NEW_ROW(double, tables, FL_TIMES);
	FL_NEW_ROW(double, tables, FL_BANDWIDTHS);
	FL_NEW_ROW(uint32_t, tables, FL_TRACE_ROWS);
	FL_NEW_ROW(uint32_t, tables, FL_HISTORY_ROWS);
	return client;
}

struct known_values {
	const char *samples, *duration, *compute, *bandwidth, *online, *available, *period;
};

static bool is_key(const struct fl_field *field, const char *key)
{
	return field->key[0] == key[0] && field->key[1] == key[1] && strcmp(field->key, key) == 0;
}

static struct known_values known_values_of(const struct fl_field *fields, size_t count)
{
	struct known_values keys = { 0 };

	for (const struct fl_field *field = fields; field < fields + count; field++) {
		if (is_key(field, "samples"))
			keys.samples = field->value;
		else if (is_key(field, "duration"))
			keys.duration = field->value;
		else if (is_key(field, "compute"))
			keys.compute = field->value;
		else if (is_key(field, "bandwidth"))
			keys.bandwidth = field->value;
		else if (is_key(field, "online"))
			keys.online = field->value;
		else if (is_key(field, "available"))
			keys.available = field->value;
		else if (is_key(field, "period"))
			keys.period = field->value;
	}
	return keys;
}

/* Copy the keys that selection reads into their columns. */
static enum fl_code fill_columns(struct fl_tables *tables, uint32_t client,
				 const struct known_values *keys, bool has_new_trace,
				 struct fl_error *err)
{
	const bool is_modelled = !keys->duration && (keys->compute || keys->bandwidth);

	*FL_ROW(uint8_t, tables, FL_FLAGS, client) =
		(fl_text_is(keys->online, "no") ? FL_CLIENT_OFFLINE : 0) |
		(keys->available ? FL_CLIENT_TRACED : 0) | (is_modelled ? FL_CLIENT_MODELLED : 0);
	*FL_ROW(double, tables, FL_SAMPLES, client) = fl_stored_real(keys->samples);
	*FL_ROW(double, tables, FL_TIMES, client) =
		fl_stored_real(is_modelled ? keys->compute : keys->duration);
	*FL_ROW(double, tables, FL_BANDWIDTHS, client) = fl_stored_real(keys->bandwidth);
	if (!keys->available || !has_new_trace)
		return FL_OK;
	return fl_trace_store(tables, keys->available, fl_stored_real(keys->period),
			      FL_ROW(uint32_t, tables, FL_TRACE_ROWS, client), err);
}

/* Update the columns after the keys in `changed` have changed in the client's entry. */
static enum fl_code refill_columns(struct fl_tables *tables, const struct known_values changed,
				   struct fl_client_change *change, struct fl_error *err)
{
	struct fl_record record;

	change->has_changed = true;
	change->has_new_timing = changed.duration || changed.compute || changed.bandwidth;
	fl_entry_load(tables, fl_client_entry(tables, change->client), &record);

	const struct known_values keys = known_values_of(record.fields, record.count);

	return fill_columns(tables, change->client, &keys, changed.available || changed.period,
			    err);
}

static enum fl_code update(struct fl_tables *tables, const struct fl_field *fields, size_t count,
			   struct fl_client_change *change, struct fl_error *err)
{
	uint64_t *entry = FL_ROW(uint64_t, tables, FL_CLIENT_ENTRIES, change->client);
	struct fl_record record;

	record.count = 0;
	for (size_t i = 1; i < count; i++)
		if (!fl_text_is(fl_entry_get(tables, *entry, fields[i].key), fields[i].value))
			record.fields[record.count++] = fields[i];
	if (!record.count)
		return FL_OK;
	if (fl_entry_merge(tables, entry, record.fields, record.count, err) != FL_OK)
		return fl_fail_at(err, "client %s", fields[0].value);
	return refill_columns(tables, known_values_of(record.fields, record.count), change, err);
}

enum fl_code fl_client_unset(struct fl_tables *tables, const char *key,
			     struct fl_client_change *change, struct fl_error *err)
{
	uint64_t *entry = FL_ROW(uint64_t, tables, FL_CLIENT_ENTRIES, change->client);
	struct fl_record record;

	fl_entry_load(tables, *entry, &record);
	if (!fl_record_get(&record, key))
		return FL_OK;
	fl_record_remove(&record, key);
	*entry = fl_entry_store(tables, *entry, record.fields, record.count);
	return refill_columns(tables, known_values_of(&(struct fl_field){ key, "" }, 1), change,
			      err);
}

enum fl_code fl_client_put(struct fl_tables *tables, const struct fl_field *fields, size_t count,
			   struct fl_client_change *change, struct fl_error *err)
{
	const uint64_t hash = fl_hash_text(fields[0].value);

	*change = (struct fl_client_change){ find_hashed(tables, fields[0].value, hash) };
	if (change->client == FL_NO_CLIENT) {
		if (fl_client_end(tables) == FL_CLIENTS_MAX)
			return fl_fail(err, FL_EDATA, "more than %d clients", FL_CLIENTS_MAX);
		change->client = add_row(tables, hash);
	}
	if (!(fl_client_flags(tables, change->client) & FL_CLIENT_REMOVED))
		return update(tables, fields, count, change, err);

	uint64_t *entry = FL_ROW(uint64_t, tables, FL_CLIENT_ENTRIES, change->client);
	const struct known_values keys = known_values_of(fields, count);

	change->has_changed = true;
	fl_totals(tables)->clients++;
	*entry = fl_entry_store(tables, *entry, fields, count);
	return fill_columns(tables, change->client, &keys, true, err);
}

void fl_client_remove(struct fl_tables *tables, uint32_t client)
{
	*FL_ROW(uint8_t, tables, FL_FLAGS, client) = FL_CLIENT_REMOVED;
	fl_totals(tables)->clients--;
}
