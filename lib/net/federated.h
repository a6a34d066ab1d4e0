/* XGBoost's Federated service: its methods, fields and enumerations, in both dialects. */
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
	FL_REQUEST_TYPE = 4, /* Of an Allreduce, as is the operation. */
	FL_REQUEST_OPERATION = 5,
	FL_REQUEST_ROOT = 4, /* Of a Broadcast. */
};

struct fl_federated_type {
	const char *name;
	enum fl_dtype dtype;
	bool is_long_double; /* Each is then a pair of `dtype`. */
};

/* In the current dialect. */
const char *fl_federated_path(enum fl_federated_method method);
/* False if the path is no method of either dialect. */
bool fl_federated_find(const char *path, enum fl_federated_method *method, bool *is_legacy);

/* Both give NULL for a number that the dialect lacks. An operation is the name of its rule. */
const struct fl_federated_type *fl_federated_type(int32_t number, bool is_legacy);
const char *fl_federated_operation(int32_t number);
/* The way back, in the current dialect: -1 for what it cannot carry. */
int32_t fl_federated_type_number(enum fl_dtype dtype);
int32_t fl_federated_operation_number(const char *rule);
