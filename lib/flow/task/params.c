#include "flow/task/params.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

#define KEY_BYTES "abcdefghijklmnopqrstuvwxyz0123456789_"
#define NAME_BYTES KEY_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZ.-"
#define VALUE_BYTES NAME_BYTES ",:+/"

static bool is_made_of(const char *text, const char *bytes)
{
	return *text && !text[strspn(text, bytes)];
}

bool fl_run_name_valid(const char *name)
{
	return is_made_of(name, NAME_BYTES) && strlen(name) <= FL_RUN_NAME_MAX && *name != '.';
}

static enum fl_code check_param(const char *key, const char *value, struct fl_error *err)
{
	if (!is_made_of(key, KEY_BYTES))
		return fl_fail(err, FL_EDATA,
			       "the key \"%.40s\" is not one or more of a-z, 0-9 and _", key);
	if (!is_made_of(value, VALUE_BYTES))
		return fl_fail(
			err, FL_EDATA,
			"%.40s: the value \"%.40s\" is not one or more of A-Z, a-z, 0-9 and _.,:+/-",
			key, value);
	return FL_OK;
}

enum fl_code fl_params_split(struct fl_record *record, char room[FL_PARAMS_SIZE_MAX + 1],
			     const char *params, struct fl_error *err)
{
	record->count = 0;
	if (snprintf(room, FL_PARAMS_SIZE_MAX + 1, "%s", params ? params : "") > FL_PARAMS_SIZE_MAX)
		return fl_fail(err, FL_EDATA, "the parameters take over %d bytes",
			       FL_PARAMS_SIZE_MAX);
	FL_TRY(fl_record_parse(record, room, FL_PARAMS_MAX, err));
	for (size_t i = 0; i < record->count; i++)
		FL_TRY(check_param(record->fields[i].key, record->fields[i].value, err));
	return FL_OK;
}

static int by_key(const void *a, const void *b)
{
	return strcmp(((const struct fl_field *)a)->key, ((const struct fl_field *)b)->key);
}

enum fl_code fl_params_set(struct fl_buffer *params, const char *assignment, struct fl_error *err)
{
	const char *equals = strchr(assignment, '=');
	char room[FL_PARAMS_SIZE_MAX + 1];
	struct fl_record record;

	if (!equals)
		return fl_fail(err, FL_EDATA, "\"%.40s\" is not KEY=VALUE", assignment);
	FL_TRY(fl_params_split(&record, room, params->data, err));

	char *key = fl_strndup(assignment, (size_t)(equals - assignment));
	const enum fl_code code = check_param(key, equals + 1, err);

	fl_record_set(&record, key, equals + 1);
	qsort(record.fields, record.count, sizeof(*record.fields), by_key);
	fl_buffer_resize(params, 0);
	fl_put_record(params, &record);
	free(key);
	return code == FL_OK ? fl_params_split(&record, room, params->data, err) : code;
}

enum fl_code fl_params_put_recorded(struct fl_buffer *fields, const char *params,
				    struct fl_error *err)
{
	char room[FL_PARAMS_SIZE_MAX + 1];
	struct fl_record record;

	FL_TRY(fl_params_split(&record, room, params, err));
	for (size_t i = 0; i < record.count; i++)
		fl_buffer_printf(fields, "%sparam_%s=%s", i ? " " : "", record.fields[i].key,
				 record.fields[i].value);
	return FL_OK;
}
