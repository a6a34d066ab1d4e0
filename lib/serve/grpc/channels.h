/* All gRPC connections: accepting them, moving their bytes, checking their deadlines and closing.
 */
#pragma once
#include "net/address.h"
#include "serve/grpc/channel.h"

/* For an acceptor, whose context is the front. */
void fl_grpc_channel_accept(void *context, int fd, const struct fl_address *address);
/* Call once a second, to act on deadlines and revoked kits. */
void fl_grpc_channels_check(struct fl_grpc_front *front);
/* Close the channel that has been idle longest, if any. */
bool fl_grpc_channels_shed(struct fl_grpc_front *front);
/* Write what the sockets take, and close them. */
void fl_grpc_channels_close(struct fl_grpc_front *front);
