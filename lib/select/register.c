#include "select/register.h"

#include "base/checksum.h"
#include "base/text.h"
#include "select/values.h"
#include "state/clients.h"
#include "state/trace.h"

enum {
	ID,
	SAMPLES,
	DURATION,
	COMPUTE,
	BANDWIDTH,
	ONLINE,
	PERIOD,
	AVAILABLE,
	KEY_COUNT
};

const struct fl_key fl_client_keys[KEY_COUNT + 1] = {
	[ID] = { "id", FL_ID_ALIASES, .is_required = true },
	[SAMPLES] = { "samples", FL_SAMPLES_ALIASES, true },
	[DURATION] = { "duration", NULL, true },
	[COMPUTE] = { "compute", "computation", true },
	[BANDWIDTH] = { "bandwidth", "communication", true },
	[ONLINE] = { "online", .has_fixed_form = true },
	[PERIOD] = { "period", NULL, true },
	[AVAILABLE] = { "available", .has_fixed_form = true },
};

static const enum fl_value_kind kinds[AVAILABLE] = {
	[SAMPLES] = FL_VALUE_COUNT,	   [DURATION] = FL_VALUE_SECONDS,
	[COMPUTE] = FL_VALUE_NOT_NEGATIVE, [BANDWIDTH] = FL_VALUE_POSITIVE,
	[ONLINE] = FL_VALUE_YES_OR_NO,	   [PERIOD] = FL_VALUE_PERIOD,
};

static size_t known_key_index(const char *key)
{
	size_t i;

	for (i = 0; i < KEY_COUNT; i++) /* Fast path: the reader returns these very pointers. */
		if (key == fl_client_keys[i].name)
			return i;
	for (i = 0; i < KEY_COUNT; i++)
		if (*key == *fl_client_keys[i].name && fl_text_is(key, fl_client_keys[i].name))
			break;
	return i;
}

static enum fl_code put_field(struct fl_buffer *rows, struct fl_field field, struct fl_error *err)
{
	const size_t known = known_key_index(field.key);
	char room[FL_NUMBER_SIZE];

	if (known == ID)
		return FL_OK;
	if (known < AVAILABLE)
		FL_TRY(fl_value_check(&field, kinds[known], room, err));
	if (known == AVAILABLE)
		FL_TRY(fl_trace_parse(field.value, NULL, err));
	fl_put(rows, field.key, field.value);
	return FL_OK;
}

enum fl_code fl_gather_client(struct fl_buffer *rows, const struct fl_record *record,
			      struct fl_error *err)
{
	const size_t start = rows->size;
	const char *id;

	FL_TRY(fl_record_check_id(record, &id, err));
	fl_buffer_add_text(rows, "@=client");
	fl_put(rows, "id", id);
	for (size_t i = 0; i < record->count; i++)
		if (put_field(rows, record->fields[i], err) != FL_OK) {
			fl_buffer_resize(rows, start);
			return fl_failure(err);
		}
	fl_put_end(rows);
	return FL_OK;
}

static enum fl_code fail_known(struct fl_state *state, const struct fl_log_line *line,
			       struct fl_error *err)
{
	struct fl_record record;

	FL_TRY(fl_line_parse(line, &state->replay.copy, &record, err));
	return fl_fail(err, FL_NO, "%s: already registered", fl_record_get(&record, "id"));
}

/* Prefetch the next line's slot of the hash table, since each look-up would miss the CPU cache. */
static void look_ahead(struct fl_tables *tables, const char *line)
{
	const char *id = line + strlen("@=client id="), *end = id;

	while (*end != ' ' && *end != '\n')
		end++;
	fl_client_prefetch(tables, fl_checksum(id, (size_t)(end - id), 0));
}

/* Registering a row has found its client's number, so a repeat shows without a second look-up. */
static void warn_if_repeated(struct fl_state *state, struct fl_row_checks *checks)
{
	const uint32_t client = state->replay.client;
	const int bit = 1 << client % 8;
	struct fl_buffer *seen = &checks->seen;

	if (client / 8 >= seen->size) {
		const size_t more = client / 8 + 4096 - seen->size;

		memset(fl_buffer_reserve(seen, more), 0, more);
		fl_buffer_resize(seen, seen->size + more);
	}

	unsigned char *byte = (unsigned char *)seen->data + client / 8;

	if (*byte & bit) {
		fl_warn(checks->observer,
			"%s: the id %s is repeated, and later rows overwrite earlier ones; "
			"give each client one row",
			checks->file, fl_client_id(&state->tables, client));
		checks->observer = NULL;
	}
	*byte |= bit;
}

enum fl_code fl_register(struct fl_state *state, const struct fl_buffer *rows,
			 struct fl_row_checks *checks, struct fl_error *err)
{
	for (struct fl_log_line line = { fl_buffer_text(rows) }; *line.text;
	     line.text += line.size) {
		const uint64_t before = fl_totals(&state->tables)->clients;

		line.size = (size_t)(strchr(line.text, '\n') + 1 - line.text);
		if (line.text[line.size])
			look_ahead(&state->tables, line.text + line.size);
		FL_TRY(fl_state_add(state, line.text, line.size, err));
		if (checks && checks->only_new && fl_totals(&state->tables)->clients == before)
			return fail_known(state, &line, err);
		if (checks && checks->observer)
			warn_if_repeated(state, checks);
	}
	return FL_OK;
}

static enum fl_code add_line_for(struct fl_state *state, const char *kind, const char *id,
				 const char *key, struct fl_error *err)
{
	struct fl_buffer line = { 0 };

	fl_put(&line, "@", kind);
	fl_put(&line, "id", id);
	if (key)
		fl_put(&line, "key", key);
	fl_put_end(&line);

	const enum fl_code code = fl_state_add(state, line.data, line.size, err);

	fl_buffer_free(&line);
	return code;
}

enum fl_code fl_remove(struct fl_state *state, const char *id, struct fl_error *err)
{
	return add_line_for(state, "remove", id, NULL, err);
}

enum fl_code fl_release(struct fl_state *state, const char *id, struct fl_error *err)
{
	return add_line_for(state, "release", id, NULL, err);
}

enum fl_code fl_unset(struct fl_state *state, const char *id, const char *key, struct fl_error *err)
{
	return add_line_for(state, "unset", id, key, err);
}

enum fl_code fl_gather_id(void *ids, struct fl_record *record, struct fl_error *err)
{
	const char *id;

	FL_TRY(fl_record_check_id(record, &id, err));
	fl_buffer_add(ids, id, strlen(id) + 1);
	return FL_OK;
}

enum fl_code fl_gather_ids(struct fl_buffer *ids, const struct fl_input *input,
			   struct fl_error *err)
{
	if (!input->operand_count ||
	    (input->operand_count == 1 && fl_text_is(input->operands[0], "-")))
		return fl_read_records(input, fl_gather_id, ids, err);
	for (size_t i = 0; i < input->operand_count; i++) {
		if (fl_id_check(input->operands[i], err) != FL_OK)
			return fl_fail_at(err, "operand %zu", i + 1);
		fl_buffer_add(ids, input->operands[i], strlen(input->operands[i]) + 1);
	}
	return FL_OK;
}
