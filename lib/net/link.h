/* A link is a socket, perhaps under TLS, that carries the lines of flpipe-wire(5): records, each
 * followed by as many bytes of payload as its bytes= field says.
 *
 * Nothing here waits; net/dial.h has the calls that do. A link that closed or broke is
 * FL_EUNREACHABLE, a refused kit FL_EDENIED and a malformed line FL_EDATA. Messages do not name the
 * peer. After a failure, only close the link. */
#pragma once
#include <stdint.h>
#include <sys/uio.h>

#include "net/tls.h"
#include "record/record.h"

struct fl_link {
	int fd;
	struct fl_tls_session *tls; /* NULL in plain text. */
	struct fl_buffer input; /* Read ahead of the caller. */
	/* How many bytes of `input` are consumed, and how many more are known to hold no
	 * newline. */
	size_t taken, searched;
	uint64_t payload_left; /* Unread bytes of the last line's payload. */
	short tls_waits_for; /* POLLOUT if a read must first write, POLLIN for the reverse. */
	/* If set, net/dial.h calls this before it waits for `events`, and every FL_WAIT_STEP
	 * seconds while it does. A failure ends the wait. */
	enum fl_code (*on_wait)(void *owner, int events, struct fl_error *err);
	void *owner;
	/* The descriptor to send with the next write, and the last one that came. The link owns
	 * both. Each is stored plus one, so that 0 means none. */
	int outgoing, incoming;
	bool takes_descriptors; /* Otherwise the kernel closes any that come. */
};

#define FL_WAIT_STEP 0.05

#define FL_LINK_CLOSED ((struct fl_link){ .fd = -1 })

/* Accepts a closed link. */
void fl_link_close(struct fl_link *link);
/* For a server, once a new link is readable: peek at the first byte, and start TLS unless `tls` is
 * NULL. FL_NO, with no message, if the caller speaks plain text where TLS is needed or the other
 * way round. The link then stays in plain text, so that a refusal can be sent. */
enum fl_code fl_link_accept(struct fl_link *link, struct fl_tls *tls,
			    struct fl_error *err) FL_MUST_USE;
/* Until *is_done, call it again whenever the socket is ready for link->tls_waits_for. */
enum fl_code fl_link_handshake(struct fl_link *link, bool *is_done,
			       struct fl_error *err) FL_MUST_USE;

/* Raw bytes, for other protocols. A count of 0 means "wait for the socket". After a short write,
 * the next must start with the bytes that were left. */
enum fl_code fl_link_read(struct fl_link *link, void *bytes, size_t size, size_t *got,
			  struct fl_error *err) FL_MUST_USE;
enum fl_code fl_link_write(struct fl_link *link, const struct iovec *parts, size_t count,
			   size_t *sent, struct fl_error *err) FL_MUST_USE;
/* Whether it is a Unix socket in plain text, which can carry descriptors. */
bool fl_link_is_local(const struct fl_link *link);
/* Have a local link send a descriptor, which it takes over, no later than the next line. */
void fl_link_pass_descriptor(struct fl_link *link, int fd);
/* The caller takes over the last descriptor that came. -1 if there is none. */
int fl_link_take_descriptor(struct fl_link *link);
/* Take the bytes that were sent off the front of the parts. */
void fl_parts_advance(struct iovec *parts, size_t count, size_t sent);
/* Whether reading may yield something although the socket has nothing. Ask before waiting. */
bool fl_link_has_input(const struct fl_link *link);

/* Read the next line; *got says whether it was whole. This skips the rest of the last payload, and
 * sets payload_left. The record is valid until the next fl_link_line. */
enum fl_code fl_link_line(struct fl_link *link, struct fl_record *line, bool *got,
			  struct fl_error *err) FL_MUST_USE;
/* Up to `size` bytes of the last line's payload. A count of 0 means "wait", unless none is left. */
enum fl_code fl_link_payload(struct fl_link *link, void *bytes, size_t size, size_t *got,
			     struct fl_error *err) FL_MUST_USE;
