/* The options of everything that listens or dials. */
#pragma once
#include <argp.h>

#include "net/dial.h"

/* --kit (default: FL_KIT, unless --insecure) and --insecure. Its input is a zeroed fl_endpoint. */
extern const struct argp fl_security_argp;
/* All of fl_security_argp, plus --server, --server-name, --proxy and --connect-timeout, on the same
 * input. Without --server, `server` stays NULL: the environment alone never makes a command
 * dial. */
extern const struct argp fl_endpoint_argp;

/* For a command that is to dial: without --server, take FL_SERVER, else the default. */
void fl_endpoint_choose_server(struct fl_endpoint *endpoint);
