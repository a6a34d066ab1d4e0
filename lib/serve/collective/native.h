/* The groups, and their front end for the lines of flpipe-wire(5). */
#pragma once
#include "serve/core/server.h"

/* It opens server->groups, so it stands first in the table. */
extern const struct fl_service fl_collectives_service;
