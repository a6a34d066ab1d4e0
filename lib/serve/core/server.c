#include "serve/core/server.h"

#include "base/clock.h"
#include "net/address.h"

#define SHORTEST_PAUSE 2.0

double fl_server_clock(struct fl_server *server)
{
	const double now = fl_monotonic();

	if (now - server->seen_at > SHORTEST_PAUSE)
		server->paused += now - server->seen_at;
	server->seen_at = now;
	return now - server->paused;
}

struct fl_buffer *fl_server_log_begin(struct fl_server *server, const char *event)
{
	fl_buffer_resize(&server->log_line, 0);
	fl_put_real(&server->log_line, "time", fl_wall_clock());
	fl_put(&server->log_line, "event", event);
	return &server->log_line;
}

void fl_server_log_end(struct fl_server *server)
{
	fl_put_end(&server->log_line);
	if (server->options->log)
		server->options->log(server->log_line.data);
}

void fl_server_log(struct fl_server *server, const char *event, const char *key, const char *value)
{
	fl_put(fl_server_log_begin(server, event), key, value);
	fl_server_log_end(server);
}

void fl_server_log_refusal(struct fl_server *server, int fd, const struct fl_identity *identity,
			   const struct fl_error *why)
{
	struct fl_buffer *line = fl_server_log_begin(server, "refused");
	char peer[FL_PEER_SIZE];

	fl_put(line, "peer", fl_print_peer(peer, fd));
	if (identity)
		fl_put(line, "name", identity->name);
	fl_put_u64(line, "code", why->code);
	fl_put(line, "message", why->message);
	fl_server_log_end(server);
}
