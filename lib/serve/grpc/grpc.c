#include "serve/grpc/grpc.h"

#include <stdlib.h>

#include "base/memory.h"
#include "serve/core/acceptor.h"
#include "serve/grpc/channels.h"
#include "serve/grpc/job.h"

#define SPARE_LIFE 10.0

static void on_second(int fd, short what, void *context)
{
	struct fl_grpc_front *front = context;

	if (front->tls)
		fl_tls_refresh(front->tls);
	fl_grpc_channels_check(front);
	fl_grpc_memory_trim(&front->memory, SPARE_LIFE);
}

static void stop_front(void *self)
{
	struct fl_grpc_front *front = self;
	struct fl_grpc_fault why;

	(void)fl_grpc_fail(&why, FL_GRPC_UNAVAILABLE, "the server has stopped");
	fl_grpc_job_end(front->job, &why);
	fl_grpc_channels_close(front);
}

static void close_front(void *self)
{
	struct fl_grpc_front *front = self;

	fl_grpc_job_free(front->job);
	fl_grpc_memory_trim(&front->memory, 0);
	fl_event_free(front->every_second);
	fl_tls_free(front->tls);
	free(front);
}

/* With the server's kit, the native side gives the warnings about it. */
static enum fl_code start_listening(struct fl_grpc_front *front, struct fl_error *err)
{
	const struct fl_grpc_options *options = front->options;
	const struct fl_tls_options tls = {
		.kit = options->key ? NULL : front->server->options->kit,
		.key = options->key,
		.chain = options->chain,
		.trust = options->trust,
		.server = true,
		.http2 = true,
		.observer = options->key ? front->server->options->observer : NULL
	};

	if (tls.kit || tls.key)
		FL_TRY(fl_tls_open(&front->tls, &tls, err));
	return fl_acceptor_open(front->server, options->address, front->tls != NULL,
				fl_grpc_channel_accept, front, err);
}

static enum fl_code open_front(struct fl_server *server, void **self, struct fl_error *err)
{
	const struct fl_grpc_options *options = &server->options->grpc;

	if (!options->address)
		return FL_OK;

	struct fl_grpc_front *front = fl_alloc(1, sizeof(*front));

	front->server = server;
	front->options = options;
	front->memory.left = options->memory;
	front->job = fl_grpc_job_new(server, options);
	front->every_second = fl_event_new(server->loop, -1, EV_PERSIST, on_second, front);
	fl_event_after(front->every_second, 1);
	LIST_INIT(&front->channels);
	if (start_listening(front, err) != FL_OK) {
		close_front(front);
		return fl_failure(err);
	}
	*self = front;
	return FL_OK;
}

static void put_status(void *self, struct fl_buffer *lines)
{
	const struct fl_grpc_front *front = self;

	fl_grpc_job_put_status(front->job, lines);
}

static bool shed(void *self)
{
	return fl_grpc_channels_shed(self);
}

const struct fl_service fl_grpc_service = {
	.open = open_front,
	.status = put_status,
	.shed = shed,
	.stop = stop_front,
	.close = close_front,
};
