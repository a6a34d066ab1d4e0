/* A bad link: it passes connections on to a server, until it is killed.
 *
 *   relay LISTEN SERVER [cut=BYTES] [rate=BYTES]
 *
 * It prints its address, and then for each connection that ends the bytes that went up and down.
 * `cut` breaks each connection after so many have gone up, and `rate` limits each direction to so
 * many a second. If the file ./answer exists, the next caller gets its bytes instead. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "net/socket.h"

#define PIECE 16384

static double cut, rate;
static struct fl_error error;

static void need(enum fl_code code)
{
	if (code == FL_OK)
		return;
	fprintf(stderr, "relay: %s\n", error.message);
	exit(code);
}

/* An end is read only once the other has room, since a write that blocked would stop both ways. */
static void pass_on(int caller, int server)
{
	struct pollfd ends[] = { { caller, POLLIN }, { server, POLLIN } };
	double moved[2] = { 0 };
	char bytes[PIECE];

	for (bool is_open = true; is_open && (!cut || moved[0] < cut) && poll(ends, 2, -1) > 0;)
		for (int i = 0; i < 2 && is_open; i++) {
			if (ends[i].revents & POLLOUT) {
				ends[i].events &= ~POLLOUT;
				ends[!i].events |= POLLIN;
			}
			if (!(ends[i].revents & ~POLLOUT))
				continue;

			const ssize_t got = read(ends[i].fd, bytes, PIECE);

			is_open = got > 0 && fl_write_all(ends[!i].fd, "", bytes, (size_t)got,
							  &error) == FL_OK;
			ends[i].events &= ~POLLIN;
			ends[!i].events |= POLLOUT;
			ends[!i].revents &= ~POLLOUT; /* That was from before this write. */
			moved[i] += got > 0 ? (double)got : 0;
			fl_sleep(rate ? (double)got / rate : 0);
		}
	dprintf(STDOUT_FILENO, "%.0f %.0f\n", moved[0], moved[1]);
}

static void serve(int caller, const struct fl_address *address)
{
	struct fl_buffer answer = { 0 };
	char request[PIECE];
	int server;

	fcntl(caller, F_SETFL, 0);
	if (fl_read_file("answer", 1 << 20, &answer, &error) == FL_OK && unlink("answer") == 0) {
		if (read(caller, request, sizeof(request)) > 0)
			need(fl_write_all(caller, "the caller", answer.data, answer.size, &error));
	} else if (fl_connect(&server, address, false, fl_monotonic() + 10, &error) == FL_OK) {
		fcntl(server, F_SETFL, 0);
		pass_on(caller, server);
	}
	_exit(0);
}

int main(int argc, char **argv)
{
	static struct fl_address front, back;
	static struct fl_listener listener;

	if (argc < 3)
		return FL_EUSAGE;
	for (int i = 3; i < argc; i++)
		*(fl_text_starts(argv[i], "cut=") ? &cut : &rate) =
			strtod(argv[i] + strcspn(argv[i], "=") + 1, NULL);
	need(fl_address_parse(&front, argv[1], &error));
	need(fl_address_parse(&back, argv[2], &error));
	need(fl_listen(&listener, &front, false, &error));
	signal(SIGCHLD, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	dprintf(STDOUT_FILENO, "%s\n", listener.address.text);
	while (poll(&(struct pollfd){ listener.fds[0], POLLIN }, 1, -1) > 0) {
		int caller = fl_accept(&listener, listener.fds[0]);

		if (caller >= 0 && fork() == 0) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			close(listener.fds[0]);
			serve(caller, &back);
		}
		fl_close(&caller);
	}
	return FL_EIO;
}
