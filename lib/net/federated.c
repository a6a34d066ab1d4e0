#include "net/federated.h"

#include "base/text.h"

#define SERVICE "/xgboost.collective.federated.Federated/"
#define LEGACY_SERVICE "/xgboost.federated.Federated/"

static const struct {
	const char *current, *legacy;
} paths[] = {
	[FL_FEDERATED_ALLGATHER] = { SERVICE "Allgather", LEGACY_SERVICE "Allgather" },
	[FL_FEDERATED_ALLGATHERV] = { SERVICE "AllgatherV", NULL },
	[FL_FEDERATED_ALLREDUCE] = { SERVICE "Allreduce", LEGACY_SERVICE "Allreduce" },
	[FL_FEDERATED_BROADCAST] = { SERVICE "Broadcast", LEGACY_SERVICE "Broadcast" },
};

/* The index in each of these tables is the number on the wire. */
static const struct fl_federated_type types[] = {
	{ "HALF", FL_F16 },   { "FLOAT", FL_F32 },
	{ "DOUBLE", FL_F64 }, { "LONG_DOUBLE", FL_F64, true },
	{ "INT8", FL_I8 },    { "INT16", FL_I16 },
	{ "INT32", FL_I32 },  { "INT64", FL_I64 },
	{ "UINT8", FL_U8 },   { "UINT16", FL_U16 },
	{ "UINT32", FL_U32 }, { "UINT64", FL_U64 },
};
static const struct fl_federated_type legacy_types[] = {
	{ "INT8", FL_I8 },   { "UINT8", FL_U8 },   { "INT32", FL_I32 }, { "UINT32", FL_U32 },
	{ "INT64", FL_I64 }, { "UINT64", FL_U64 }, { "FLOAT", FL_F32 }, { "DOUBLE", FL_F64 },
};
static const char *const operations[] = { "max", "min", "sum", "and", "or", "xor" };

const char *fl_federated_path(enum fl_federated_method method)
{
	return paths[method].current;
}

bool fl_federated_find(const char *path, enum fl_federated_method *method, bool *is_legacy)
{
	for (*method = 0; *method < FL_COUNT(paths); ++*method) {
		*is_legacy = fl_text_is(path, paths[*method].legacy);
		if (*is_legacy || fl_text_is(path, paths[*method].current))
			return true;
	}
	return false;
}

const struct fl_federated_type *fl_federated_type(int32_t number, bool is_legacy)
{
	if (is_legacy)
		return (uint32_t)number < FL_COUNT(legacy_types) ? &legacy_types[number] : NULL;
	return (uint32_t)number < FL_COUNT(types) ? &types[number] : NULL;
}

const char *fl_federated_operation(int32_t number)
{
	return (uint32_t)number < FL_COUNT(operations) ? operations[number] : NULL;
}

int32_t fl_federated_type_number(enum fl_dtype dtype)
{
	for (size_t i = 0; i < FL_COUNT(types); i++)
		if (types[i].dtype == dtype && !types[i].is_long_double)
			return (int32_t)i;
	return -1;
}

int32_t fl_federated_operation_number(const char *rule)
{
	for (size_t i = 0; i < FL_COUNT(operations); i++)
		if (fl_text_is(rule, operations[i]))
			return (int32_t)i;
	return -1;
}
