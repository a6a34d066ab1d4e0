/* An admin's requests to a running server. Each has a connection of its own. */
#pragma once
#include "net/dial.h"

/* Append what the server is doing, as whole record lines: the fields are in fl-serve(1). */
enum fl_code fl_server_status(const struct fl_endpoint *endpoint, struct fl_buffer *records,
			      struct fl_error *err) FL_MUST_USE;
/* Ask it to forget a group, run or site. FL_NO if it knows none of that name, and FL_ELATER if that
 * one is in use. */
enum fl_code fl_server_forget(const struct fl_endpoint *endpoint, const char *kind,
			      const char *name, struct fl_error *err) FL_MUST_USE;
