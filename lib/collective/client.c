#include "collective/client.h"

/* The last transport takes any address that the others do not. */
static const struct fl_transport *const transports[] = {
	&fl_grpc_transport,
	&fl_mpi_transport,
	&fl_native_transport,
};

static bool matches(const struct fl_transport *transport, const char *server)
{
	return !transport->scheme || fl_text_is(server, transport->scheme) ||
	       (server && fl_text_ends(transport->scheme, "://") &&
		fl_text_starts(server, transport->scheme));
}

enum fl_code fl_client_open(struct fl_client *client, const struct fl_endpoint *endpoint,
			    bool is_persistent, struct fl_error *err)
{
	size_t row = 0;

	while (row + 1 < FL_COUNT(transports) && !matches(transports[row], endpoint->server))
		row++;
	*client = (struct fl_client){ .transport = transports[row] };
	return client->transport->open(&client->self, endpoint, is_persistent, err);
}

void fl_client_close(struct fl_client *client)
{
	if (client->self)
		client->transport->close(client->self);
	*client = (struct fl_client){ 0 };
}

enum fl_code fl_client_find_rank(const struct fl_client *client, uint32_t *rank, uint32_t *size,
				 struct fl_error *err)
{
	struct fl_rank_source known = { .name = client->transport->scheme };

	if (!client->transport->get_rank)
		return fl_launcher_find_rank(rank, size, err);
	client->transport->get_rank(client->self, &known.rank, &known.size);
	return fl_rank_complete(&known, rank, size, err);
}

enum fl_code fl_client_call(struct fl_client *client, const struct fl_call *call,
			    struct fl_payload *payload, struct fl_sink *sink,
			    struct fl_receipt *receipt, struct fl_error *err)
{
	*receipt = (struct fl_receipt){ 0 };
	return client->transport->call(client->self, call, payload, sink, receipt, err);
}
