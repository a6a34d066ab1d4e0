#include "serve/core/services.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "keys/certificate.h"
#include "net/wire.h"
#include "serve/core/connection.h"
#include "serve/core/forget.h"

enum fl_code fl_services_open(struct fl_server *server, const struct fl_service *const *table,
			      size_t count, struct fl_error *err)
{
	server->services = fl_alloc(count, sizeof(*server->services));
	for (size_t i = 0; i < count; i++) {
		struct fl_open_service service = { .calls = table[i] };

		FL_TRY(table[i]->open(server, &service.self, err));
		if (service.self)
			server->services[server->service_count++] = service;
	}
	return FL_OK;
}

void fl_services_expire(struct fl_server *server, double before)
{
	for (size_t i = 0; i < server->service_count; i++)
		if (server->services[i].calls->expire)
			server->services[i].calls->expire(server->services[i].self, before);
}

bool fl_services_shed(struct fl_server *server)
{
	for (size_t i = 0; i < server->service_count; i++)
		if (server->services[i].calls->shed &&
		    server->services[i].calls->shed(server->services[i].self))
			return true;
	return false;
}

void fl_services_close(struct fl_server *server)
{
	for (size_t i = server->service_count; i-- > 0;)
		if (server->services[i].calls->stop)
			server->services[i].calls->stop(server->services[i].self);
	if (server->workers)
		fl_workers_drain(server->workers);
	for (size_t i = server->service_count; i-- > 0;)
		if (server->services[i].calls->close)
			server->services[i].calls->close(server->services[i].self);
	free(server->services);
}

static void put_own_kit(const struct fl_server *server, struct fl_buffer *lines)
{
	struct fl_identity self;

	fl_tls_self(server->tls, &self);
	fl_put(lines, "kind", "server");
	fl_put_expiry(lines, self.expires);
	fl_put_end(lines);
}

/* The status names groups and sites, so a site's kit may not read it. */
static enum fl_code send_status(struct fl_server *server, struct fl_connection *connection,
				struct fl_error *err)
{
	struct fl_buffer records = { 0 };

	FL_TRY(fl_connection_check_admin(connection, "status", err));
	for (size_t i = 0; i < server->service_count; i++)
		if (server->services[i].calls->status)
			server->services[i].calls->status(server->services[i].self, &records);
	if (server->tls)
		put_own_kit(server, &records);

	struct fl_buffer *lines = fl_connection_lines(connection);

	fl_put(lines, "kind", "status");
	fl_wire_end(lines, records.size);
	fl_buffer_add(lines, records.data, records.size);
	fl_buffer_free(&records);
	return FL_OK;
}

static bool lists(const struct fl_service *service, const char *kind)
{
	for (const char *const *listed = service->kinds; listed && *listed; listed++)
		if (fl_text_is(*listed, kind))
			return true;
	return false;
}

enum fl_code fl_services_request(struct fl_server *server, struct fl_connection *connection,
				 const struct fl_record *line, struct fl_error *err)
{
	const char *kind = fl_record_get(line, "kind");
	uint64_t version = 0;

	if (fl_text_is(kind, "data")) /* It was in flight when the last call ended. */
		return FL_OK;
	if (!kind)
		return fl_fail(err, FL_EDATA, "kind= is missing");
	FL_TRY(fl_field_count(line, "wire", FL_REQUIRED, UINT32_MAX, &version, err));
	if (version != FL_WIRE_VERSION)
		return fl_fail(err, FL_EDATA, "the caller speaks wire=%u, but the server wire=%d",
			       (unsigned)version, FL_WIRE_VERSION);
	if (fl_text_is(kind, "status"))
		return send_status(server, connection, err);
	if (fl_text_is(kind, "forget"))
		return fl_forget_begin(server, connection, line, err);
	for (size_t i = 0; i < server->service_count; i++)
		if (lists(server->services[i].calls, kind))
			return server->services[i].calls->request(server->services[i].self,
								  connection, line, err);
	return fl_fail(err, FL_EDATA, "kind=%.40s is not a request that this server knows", kind);
}
