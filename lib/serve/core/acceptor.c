/* Listening sockets on the loop. */
#include <errno.h>
#include <stdlib.h>

#include "base/memory.h"
#include "serve/core/connection.h"
#include "serve/core/server.h"

#define ACCEPTS_PER_TURN 64
#define PAUSE_WITHOUT_DESCRIPTORS 0.1

struct fl_door {
	struct fl_server *server;
	struct fl_listener listener;
	struct event *events[FL_LISTENER_FDS], *reopen;
	fl_accepted *accepted;
	void *context;
	STAILQ_ENTRY(fl_door) all;
};

static void watch(int unused, short what, void *context)
{
	struct fl_door *door = context;

	for (size_t i = 0; i < door->listener.count; i++)
		event_add(door->events[i], NULL);
}

/* The caller stays in the backlog, where it would wake the loop without end. */
static void pause_door(struct fl_door *door)
{
	for (size_t i = 0; i < door->listener.count; i++)
		event_del(door->events[i]);
	fl_event_after(door->reopen, PAUSE_WITHOUT_DESCRIPTORS);
}

static void accept_some(int listening_fd, short what, void *context)
{
	struct fl_door *door = context;

	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		const int fd = fl_accept(&door->listener, listening_fd);

		if (fd >= 0) {
			door->accepted(door->context, fd, &door->listener.address);
		} else if (errno == EAGAIN) {
			return;
		} else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM ||
			   errno == ENOBUFS) {
			if (!fl_connections_shed(door->server) && !fl_services_shed(door->server)) {
				pause_door(door);
				return;
			}
		}
	}
}

enum fl_code fl_door_open(struct fl_server *server, const char *address, bool has_tls,
			  fl_accepted *accepted, void *context, struct fl_error *err)
{
	struct fl_address parsed;
	struct fl_listener listener;

	FL_TRY(fl_address_parse(&parsed, address, err));
	FL_TRY(fl_listen(&listener, &parsed, has_tls || server->options->insecure, err));

	struct fl_door *door = fl_alloc(1, sizeof(*door));

	*door = (struct fl_door){
		.server = server, .listener = listener, .accepted = accepted, .context = context
	};
	door->reopen = fl_event_new(server->loop, -1, 0, watch, door);
	for (size_t i = 0; i < listener.count; i++)
		door->events[i] = fl_event_new(server->loop, listener.fds[i], EV_READ | EV_PERSIST,
					       accept_some, door);
	watch(-1, 0, door);
	STAILQ_INSERT_TAIL(&server->doors, door, all);
	fl_put(fl_server_log_begin(server, "listening"), "address", listener.address.text);
	fl_server_log_end(server);
	return FL_OK;
}

void fl_doors_list(const struct fl_server *server, struct fl_buffer *lines)
{
	for (const struct fl_door *door = STAILQ_FIRST(&server->doors); door;
	     door = STAILQ_NEXT(door, all))
		fl_buffer_printf(lines, "%s\n", door->listener.address.text);
}

void fl_doors_close(struct fl_server *server)
{
	struct fl_door *door;

	while ((door = STAILQ_FIRST(&server->doors))) {
		STAILQ_REMOVE_HEAD(&server->doors, all);
		for (size_t i = 0; i < door->listener.count; i++)
			fl_event_free(door->events[i]);
		fl_event_free(door->reopen);
		fl_listener_close(&door->listener);
		free(door);
	}
}
