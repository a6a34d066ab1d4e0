/* Rank 1 of 2 in a mean of w:F32:600000, which misbehaves once it has its shared memory.
 *
 *   ring-rank freeze       do nothing more
 *   ring-rank rewrite      try to resize the segment, and change it all the time until the commit
 *   ring-rank flood        announce bytes of an earlier attempt 100,000 times before reading
 *   ring-rank KEY=VALUE    send a data line with this field
 *
 * The server is FL_SERVER's. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/cli.h"
#include "net/dial.h"
#include "net/rings.h"
#include "net/wire.h"

#define LAYOUT "name=w dtype=F32 shape=[600000]\n"
#define LENGTH 2400000
#define TIMEOUT 60.0

static void say(const char *text)
{
	puts(text);
	fflush(stdout);
}

static enum fl_code send_text(struct fl_link *link, char *text, struct fl_error *err)
{
	const struct fl_buffer line = { text, strlen(text) };
	const enum fl_code code = fl_link_send(link, &line, NULL, 0, TIMEOUT, err);

	free(text);
	return code;
}

/* The bytes stay below 64, so that they are finite floats however they mix. */
static void *rewrite(void *segment)
{
	for (unsigned turn = 0;; turn++)
		memset(segment, (int)(turn % 64), 2 * FL_RING_SIZE);
	return NULL;
}

static enum fl_code take_part(struct fl_link *link, struct fl_rings *rings, struct fl_error *err)
{
	struct fl_record line;

	do {
		const size_t size = FL_MIN(fl_rings_room(rings), LENGTH - rings->put);
		const uint64_t freed = rings->announced - rings->told;
		uint64_t shared;

		rings->put += size;
		rings->told += freed;
		if (size || freed)
			FL_TRY(send_text(link,
					 fl_format("kind=data attempt=1 shared=%zu freed=%ju\n",
						   size, (uintmax_t)freed),
					 err));
		FL_TRY(fl_link_receive(link, &line, TIMEOUT, err));
		FL_TRY(fl_rings_hear(rings, &line, &shared, err));
	} while (!fl_wire_is(&line, "commit"));
	say("committed");
	return FL_OK;
}

static enum fl_code misbehave(struct fl_link *link, const char *act, struct fl_error *err)
{
	struct fl_rings rings = { 0 };
	struct fl_record line;
	pthread_t thread;

	FL_TRY(send_text(
		link,
		fl_format(
			"kind=allreduce wire=1 rank=1 size=2 length=%d memory=yes layout=%zu bytes=%zu\n" LAYOUT,
			LENGTH, strlen(LAYOUT), strlen(LAYOUT)),
		err));
	do
		FL_TRY(fl_link_receive(link, &line, TIMEOUT, err));
	while (!fl_wire_is(&line, "begin"));

	const int fd = fl_link_take_descriptor(link);

	fl_rings_map(&rings, dup(fd));
	if (!rings.segment)
		return fl_fail(err, FL_EDATA, "no segment came");
	say("mapped");
	while (fl_text_is(act, "freeze"))
		pause();
	for (int i = 0; i < 100000 && fl_text_is(act, "flood"); i++)
		FL_TRY(send_text(link, fl_format("kind=data attempt=0 shared=%zu\n", FL_RING_SIZE),
				 err));
	if (strchr(act, '='))
		FL_TRY(send_text(link, fl_format("kind=data attempt=1 %s\n", act), err));
	while (!fl_text_is(act, "rewrite"))
		FL_TRY(fl_link_receive(link, &line, TIMEOUT, err));
	if (ftruncate(fd, 0) != 0 && ftruncate(fd, 4 * FL_RING_SIZE) != 0)
		say("sealed");
	pthread_create(&thread, NULL, rewrite, rings.segment);
	pthread_detach(thread);
	return take_part(link, &rings, err);
}

int main(int argc, char **argv)
{
	const struct fl_endpoint endpoint = { .server = getenv("FL_SERVER"),
					      .connect_timeout = FL_CONNECT_TIMEOUT };
	struct fl_link link = FL_LINK_CLOSED;
	struct fl_dialer dialer;
	struct fl_error err;

	if (argc != 2)
		fl_cli_usage("freeze, rewrite, flood or KEY=VALUE");

	enum fl_code code = fl_dialer_open(&dialer, &endpoint, false, &err);

	if (code == FL_OK && (code = fl_dial(&dialer, &link, &err)) == FL_OK)
		code = misbehave(&link, argv[1], &err);
	fl_link_close(&link);
	fl_dialer_close(&dialer);
	return fl_cli_status(code, &err);
}
