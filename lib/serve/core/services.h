/* Calls that go to every service, and the routing of a request to one. */
#pragma once
#include "serve/core/server.h"

/* Open them in order. Call fl_services_close even after a failure. */
enum fl_code fl_services_open(struct fl_server *server, const struct fl_service *const *table,
			      size_t count, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_services_request(struct fl_server *server, struct fl_connection *connection,
				 const struct fl_record *line, struct fl_error *err) FL_MUST_USE;
void fl_services_expire(struct fl_server *server, double before);
bool fl_services_shed(struct fl_server *server);
void fl_services_close(struct fl_server *server);
