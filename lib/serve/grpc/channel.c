#include "serve/grpc/channel.h"

void fl_grpc_channel_wake(struct fl_grpc_channel *channel)
{
	if (!fl_http2_is_blocked(&channel->http2))
		fl_event_soon(channel->writable);
}

void fl_grpc_channel_resume(void *context)
{
	struct fl_grpc_channel *channel = context;

	if (!channel->is_paused)
		return;
	channel->is_paused = false;
	fl_event_resume(channel->readable);
}

const struct fl_identity *fl_grpc_channel_identity(const struct fl_grpc_channel *channel)
{
	const struct fl_http2 *http2 = &channel->http2;

	return http2->link.tls && http2->session ? fl_tls_peer(http2->link.tls) : NULL;
}

void fl_grpc_channel_log(const struct fl_grpc_channel *channel, const struct fl_grpc_fault *refusal)
{
	fl_server_log_refusal(channel->front->server, channel->http2.link.fd,
			      fl_grpc_channel_identity(channel), &refusal->error);
}
