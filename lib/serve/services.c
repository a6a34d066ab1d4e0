/* The table of services, and the one request that spans them all. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "net/wire.h"
#include "serve/collective/native.h"
#include "serve/core/connection.h"
#include "serve/forget.h"
#include "serve/mailbox/mail.h"

static const struct fl_service *const table[] = {
	&fl_collectives_service,
	&fl_grpc_service,
	&fl_mail_service,
	&fl_forget_service,
};

enum fl_code fl_services_open(struct fl_server *server, struct fl_error *err)
{
	server->services = fl_alloc(FL_COUNT(table), sizeof(*server->services));
	for (; server->service_count < FL_COUNT(table); server->service_count++)
		if (table[server->service_count]->open)
			FL_TRY(table[server->service_count]->open(
				server, &server->services[server->service_count], err));
	return FL_OK;
}

bool fl_services_shed(struct fl_server *server)
{
	for (size_t i = 0; i < FL_COUNT(table); i++)
		if (table[i]->shed && table[i]->shed(server->services[i]))
			return true;
	return false;
}

void fl_services_close(struct fl_server *server)
{
	const size_t opened = FL_MIN(server->service_count, FL_COUNT(table));

	for (size_t i = opened; i-- > 0;)
		if (table[i]->stop)
			table[i]->stop(server->services[i]);
	if (server->workers)
		fl_workers_drain(server->workers);
	for (size_t i = opened; i-- > 0;)
		if (table[i]->close)
			table[i]->close(server->services[i]);
	free(server->services);
}

/* It names the groups and the sites, which is not for a site to see. */
static enum fl_code send_status(struct fl_server *server, struct fl_connection *connection,
				struct fl_error *err)
{
	struct fl_buffer records = { 0 };

	FL_TRY(fl_connection_check_admin(connection, "status", err));
	for (size_t i = 0; i < FL_COUNT(table); i++)
		if (table[i]->status)
			table[i]->status(server->services[i], &records);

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

	if (fl_text_is(kind, "data")) /* Still on its way when the last call ended. */
		return FL_OK;
	if (!kind)
		return fl_fail(err, FL_EDATA, "kind= is missing");
	FL_TRY(fl_field_count(line, "wire", FL_REQUIRED, UINT32_MAX, &version, err));
	if (version != FL_WIRE_VERSION)
		return fl_fail(err, FL_EDATA, "the caller speaks wire=%u, but the server wire=%d",
			       (unsigned)version, FL_WIRE_VERSION);
	if (fl_text_is(kind, "status"))
		return send_status(server, connection, err);
	for (size_t i = 0; i < FL_COUNT(table); i++)
		if (lists(table[i], kind))
			return table[i]->request(server->services[i], connection, line, err);
	return fl_fail(err, FL_EDATA, "kind=%.40s is not a request that this server knows", kind);
}
