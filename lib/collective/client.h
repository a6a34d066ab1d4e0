/* The caller's side of live collectives, over whichever transport the server's address names. */
#pragma once
#include "collective/launcher.h"
#include "collective/transport.h"

struct fl_client {
	const struct fl_transport *transport;
	void *self;
};

/* See fl_transport for `is_persistent`. Close the client even after a failure. */
enum fl_code fl_client_open(struct fl_client *client, const struct fl_endpoint *endpoint,
			    bool is_persistent, struct fl_error *err) FL_MUST_USE;
void fl_client_close(struct fl_client *client);
/* Fill in whichever of *rank and *size is FL_UNSET: from the transport if it knows them, else from
 * FL_RANK and FL_SIZE or a launcher's variables. */
enum fl_code fl_client_find_rank(const struct fl_client *client, uint32_t *rank, uint32_t *size,
				 struct fl_error *err) FL_MUST_USE;
enum fl_code fl_client_call(struct fl_client *client, const struct fl_call *call,
			    struct fl_payload *payload, struct fl_sink *sink,
			    struct fl_receipt *receipt, struct fl_error *err) FL_MUST_USE;
