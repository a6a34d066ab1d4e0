#include "select/listing.h"

#include <stdlib.h>

#include "select/register.h"
#include "select/settings.h"
#include "state/clients.h"

enum fl_code fl_count_clients(struct fl_state *state, const struct fl_query *query, uint32_t *count,
			      struct fl_error *err)
{
	struct fl_settings settings;
	const struct fl_view view = { &state->tables, &settings, query->time };
	struct fl_census census = { 0 };

	FL_TRY(fl_state_begin(state, FL_STATE_READ, err));

	enum fl_code code = fl_settings_load(&settings, view.tables, NULL, err);

	if (code == FL_OK)
		code = fl_census_take(&census, &view, &query->filter, err);
	*count = code == FL_OK ? fl_census_count(&census, query->status) : 0;
	free(census.statuses);
	return fl_state_end(state, code, err);
}

/* Declare the columns, so that the writer can stream a table. They are the keys of all clients, so
 * that they do not depend on the filter. */
static void declare_columns(struct fl_writer *writer, struct fl_tables *tables, bool has_fields)
{
	struct fl_record record;

	fl_writer_declare(writer, "id");
	for (const struct fl_key *key = fl_client_keys; has_fields && key->name; key++)
		fl_writer_declare(writer, key->name);
	for (uint32_t client = 0; client < fl_client_end(tables); client++) {
		if (fl_client_flags(tables, client) & FL_CLIENT_REMOVED)
			continue;
		fl_entry_load(tables, fl_client_entry(tables, client), &record);
		for (size_t i = 1; i < record.count; i++)
			fl_writer_declare(writer, record.fields[i].key);
	}
	for (size_t i = 0; i < FL_DERIVED_KEY_COUNT; i++)
		fl_writer_declare(writer, fl_derived_keys[i].name);
}

enum fl_code fl_list_clients(struct fl_state *state, const struct fl_query *query, FILE *stream,
			     const struct fl_listing *listing, struct fl_error *err)
{
	struct fl_settings settings;
	const struct fl_view view = { &state->tables, &settings, query->time };
	struct fl_description description;
	struct fl_census census;
	uint32_t count;

	FL_TRY(fl_state_read_whole(state, err));
	FL_TRY(fl_settings_load(&settings, view.tables, NULL, err));
	FL_TRY(fl_census_take(&census, &view, &query->filter, err));

	uint32_t *clients = fl_census_list(&census, view.tables, query->status, &count);
	struct fl_writer *writer = fl_writer_new(stream, listing);

	if (listing->is_chosen)
		declare_columns(writer, view.tables, listing->fields);

	const enum fl_code code = count ? fl_writer_check_fields(writer, err) : FL_OK;

	for (uint32_t i = 0; i < count && code == FL_OK && !ferror(stream); i++) {
		fl_describe(&view, clients[i], &description);
		fl_writer_put(writer, &description.record);
	}
	fl_writer_end(writer, code);
	free(clients);
	free(census.statuses);
	return code;
}
