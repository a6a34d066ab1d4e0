#include "flow/runner/fetch.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/file.h"
#include "base/memory.h"

struct fl_fetch {
	struct fl_mail_client client;
	struct fl_endpoint endpoint;
	struct fl_mail_item address;
	struct fl_model_request request;
	int done, stop;
	atomic_bool has_ended;
	pthread_t thread;
};

static enum fl_code take(struct fl_fetch *fetch, const char *fields, struct fl_error *err)
{
	if (fetch->request.opener.sealer)
		FL_TRY(fl_mail_client_load_kit(&fetch->client, fetch->endpoint.kit, err));
	FL_TRY(fl_mail_open(&fetch->client.mail, &fetch->endpoint, fields, err));
	fetch->client.mail.wants_links = true;
	fetch->client.mail.grace = 0; /* fl_fetch_end waits for us, and wants no result. */
	FL_TRY(fl_mail_connect(&fetch->client.mail, 0, fetch->stop, err));
	return fl_take_model(&fetch->client, fetch->address, &fetch->request, err);
}

static void *work(void *context)
{
	struct fl_fetch *fetch = context;
	struct fl_buffer fields = { 0 };
	struct fl_error unused;

	fl_put(&fields, "run", fetch->address.run);
	fl_put_checksum(&fields, "token", fetch->address.token);
	fl_put(&fields, "reader", "yes");
	take(fetch, fields.data, &unused);
	fl_buffer_free(&fields);
	fl_mail_client_close(&fetch->client);
	fetch->has_ended = true;
	eventfd_write(fetch->done, 1);
	return NULL;
}

struct fl_fetch *fl_fetch_start(const struct fl_store *store, const struct fl_endpoint *endpoint,
				struct fl_mail_item address, const struct fl_model_request *request,
				int done)
{
	struct fl_fetch *fetch = fl_alloc(1, sizeof(*fetch));

	*fetch = (struct fl_fetch){ { store }, *endpoint, address,
				    *request,  done,	  eventfd(0, EFD_CLOEXEC) };
	fetch->endpoint.observer = NULL; /* The first connection has given the kit's warnings. */
	if (fetch->stop >= 0 && pthread_create(&fetch->thread, NULL, work, fetch) == 0)
		return fetch;
	fl_close(&fetch->stop);
	free(fetch);
	return NULL;
}

bool fl_fetch_has_ended(const struct fl_fetch *fetch)
{
	return fetch->has_ended;
}

uint64_t fl_fetch_end(struct fl_fetch *fetch)
{
	if (!fetch)
		return 0;
	eventfd_write(fetch->stop, 1);
	pthread_join(fetch->thread, NULL);

	const uint64_t received = fetch->client.mail.received;

	fl_close(&fetch->stop);
	free(fetch);
	return received;
}
