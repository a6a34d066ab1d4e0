/* The transport to fl-serve, in the protocol of flpipe-wire(5), and the request for its status. */
#pragma once
#include "collective/transport.h"

/* Append what the server is doing, as whole record lines: flpipe-monitoring(7) has them. */
enum fl_code fl_server_status(const struct fl_endpoint *endpoint, struct fl_buffer *records,
			      struct fl_error *err) FL_MUST_USE;
