/* The groups' front end for flpipe's own protocol, flpipe-wire(5). */
#pragma once
#include "serve/core/server.h"

extern const struct fl_service fl_native_service;
