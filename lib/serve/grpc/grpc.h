/* The front end for XGBoost's federated protocol.
 *
 * A channel is a connection, and carries streams. A stream reads one request, hands it to the job,
 * and writes the reply. The job checks requests against each other, and joins them to a group. */
#pragma once
#include "serve/core/server.h"

extern const struct fl_service fl_grpc_service;
