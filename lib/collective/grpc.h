/* Calls to grpc://HOST:PORT, in XGBoost's federated protocol. */
#pragma once
#include "collective/client.h"

extern const struct fl_transport fl_grpc_transport;
