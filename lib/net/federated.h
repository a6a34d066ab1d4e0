/* The methods, fields and enumerations of XGBoost's gRPC service, in both its dialects: the current
 * one, and the legacy one of older releases. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#include "model/dtype.h"

/* Headers of our own, which other servers ignore. See flpipe-xgboost(7). */
#define FL_FEDERATED_SIZE "flpipe-size"
#define FL_FEDERATED_TIMEOUT "flpipe-timeout"
#define FL_FEDERATED_ONE_CALL "flpipe-one-call"

enum fl_federated_method {
	FL_FEDERATED_ALLGATHER,
	FL_FEDERATED_ALLGATHERV,
	FL_FEDERATED_ALLREDUCE,
	FL_FEDERATED_BROADCAST,
};

enum fl_federated_field {
	FL_REPLY_PAYLOAD = 1,
	FL_REQUEST_SEQ = 1,
	FL_REQUEST_RANK = 2,
	FL_REQUEST_PAYLOAD = 3,
	FL_REQUEST_TYPE = 4, /* Only an Allreduce has a type and an operation. */
	FL_REQUEST_OPERATION = 5,
	FL_REQUEST_ROOT = 4, /* Only a Broadcast has a root. */
};

struct fl_federated_type {
	const char *name;
	enum fl_dtype dtype;
	bool is_long_double; /* `dtype` is then a stand-in: an element is two of it in size. */
};

/* The method's HTTP/2 path in the current dialect. */
const char *fl_federated_path(enum fl_federated_method method);
/* False if the path is no method of either dialect. */
bool fl_federated_find(const char *path, enum fl_federated_method *method, bool *is_legacy);

/* Both give NULL for a number that the dialect lacks. An operation is given as a rule's name. */
const struct fl_federated_type *fl_federated_type(int32_t number, bool is_legacy);
const char *fl_federated_operation(int32_t number);
/* The numbers for a type and a rule in the current dialect, or -1 if it has none. */
int32_t fl_federated_type_number(enum fl_dtype dtype);
int32_t fl_federated_operation_number(const char *rule);
