/* Usage: tls-floor SERVER_KIT KIT FILE COUNT...
 * The least that a round must do: for each COUNT in turn, so many copies of FILE at once go through
 * mutual TLS on loopback into new files, which are synced. It checks nothing, and prints the
 * seconds. */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/threads.h"
#include "net/dial.h"
#include "net/socket.h"

#define PATIENCE 60

static char **arguments;
static struct fl_listener listener;
static _Thread_local struct fl_error error;
static size_t size;
static _Atomic unsigned copies;

static void need(enum fl_code code)
{
	if (code != FL_OK)
		errx(1, "%s", error.message);
}

static void send_file(char *block)
{
	struct fl_dialer dialer;
	struct fl_link link;
	int fd;

	need(fl_dialer_open(&dialer, &(struct fl_endpoint){ listener.address.text, arguments[2] },
			    false, &error));
	need(fl_dial(&dialer, &link, &error));
	need(fl_open_input(arguments[3], &fd, &error));
	for (size_t at = 0, part; (part = FL_MIN(size - at, FL_BLOCK_SIZE)) > 0; at += part) {
		need(fl_pread_all(fd, arguments[3], block, part, at, &error));
		need(fl_link_send(&link, NULL, block, part, PATIENCE, &error));
	}
	fl_link_close(&link);
	fl_dialer_close(&dialer);
	close(fd);
}

static void receive_file(char *block)
{
	char *path = fl_format("copy-%u", copies++);
	const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
	struct fl_link link = { .fd = -1, .payload_left = size };
	struct fl_tls *tls;

	need(fl_tls_open(&tls, &(struct fl_tls_options){ arguments[1], .server = true }, &error));
	while ((link.fd = fl_accept(&listener, listener.fds[0])) < 0)
		poll(&(struct pollfd){ listener.fds[0], POLLIN }, 1, -1);
	link.tls = fl_tls_start(tls, link.fd, NULL);
	for (bool is_done = false;
	     !is_done && fl_link_wait(&link, POLLIN, fl_monotonic() + PATIENCE);)
		need(fl_link_handshake(&link, &is_done, &error));
	for (size_t at = 0, part; (part = FL_MIN(size - at, FL_BLOCK_SIZE)) > 0; at += part) {
		need(fl_link_receive_payload(&link, block, part, PATIENCE, &error));
		need(fl_write_all(fd, path, block, part, &error));
		fl_start_writeback(fd, at, part);
	}
	need(fl_flush(fd, path, true, &error));
	fl_link_close(&link);
	fl_tls_free(tls);
	close(fd);
	free(path);
}

static void play(void *unused, unsigned index)
{
	char *block = fl_alloc(1, FL_BLOCK_SIZE);

	(index % 2 ? send_file : receive_file)(block);
	free(block);
}

int main(int argc, char **argv)
{
	struct fl_address address;
	struct stat file;

	if (argc < 5 || stat(argv[3], &file) != 0)
		errx(2, "usage: tls-floor SERVER_KIT KIT FILE COUNT...");
	arguments = argv;
	size = (size_t)file.st_size;
	need(fl_address_parse(&address, "127.0.0.1:0", &error));
	need(fl_listen(&listener, &address, false, &error));

	const double start = fl_monotonic();

	for (int i = 4; i < argc; i++)
		fl_parallel(2 * (unsigned)strtoul(argv[i], NULL, 10), play, NULL);
	printf("%.4f\n", fl_monotonic() - start);
	return 0;
}
