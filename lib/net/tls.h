/* Mutual TLS 1.3 over a non-blocking socket. Nothing here waits or raises SIGPIPE.
 *
 * A session's messages have no "where: " prefix: the caller adds the peer's address. A refusal by
 * either end is FL_EDENIED and says why. A link that merely broke is FL_EUNREACHABLE. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "keys/identity.h"

#define FL_TLS_RECORD_SIZE ((size_t)16384)

struct fl_tls_options {
	const char *kit; /* The kit's path. If NULL, the next three name PEM files instead. */
	const char *key, *chain, *trust;
	bool server;
	bool http2; /* Agree on "h2" by ALPN, as gRPC asks. */
	const struct fl_observer *observer; /* Gets warnings, as of expiry. The pointer is kept. */
	unsigned records_per_key; /* Change keys after so many records. 0: as many as is safe. */
};

/* One end's keys. It and its sessions belong to one thread at a time. */
struct fl_tls;

/* A server's kit must be valid and have the server role. Messages name the file at fault. */
enum fl_code fl_tls_open(struct fl_tls **tls, const struct fl_tls_options *options,
			 struct fl_error *err) FL_MUST_USE;
void fl_tls_free(struct fl_tls *tls); /* End its sessions first. Accepts NULL. */
/* Reload renewed files and new revocations, at the cost of one stat call each. fl_tls_start does
 * this too. A server also calls it every second, and then fl_tls_recheck on each session. */
void fl_tls_refresh(struct fl_tls *tls);
/* The holder of the kit that new sessions use. It must have been opened with a kit. */
void fl_tls_self(const struct fl_tls *tls, struct fl_identity *self);

/* Whether a connection that starts with this byte speaks TLS. A server that peeks at it can
 * refuse a caller without a kit in plain text, and the other way round. */
static inline bool fl_tls_starts(unsigned char first)
{
	return first == 0x16;
}

enum fl_tls_step {
	FL_TLS_DONE,
	FL_TLS_WANT_READ, /* Call again when the socket is readable. */
	FL_TLS_WANT_WRITE,
	FL_TLS_CLOSED, /* The peer has gone. *err is filled, in case that is a failure. */
	FL_TLS_FAILED, /* *err is filled. */
};

struct fl_tls_session;

/* A caller gives the `host` that it dialled (a name, or an address without brackets), which the
 * server's certificate must hold. NULL, as on a Unix socket, asks only for the server role. */
struct fl_tls_session *fl_tls_start(struct fl_tls *tls, int fd, const char *host);
/* Sends close_notify if that takes no waiting. The socket stays open. Accepts NULL. */
void fl_tls_end(struct fl_tls_session *session);

/* A caller's handshake is done before the server has checked its kit, so a refusal may come from
 * the first read or write instead. */
enum fl_tls_step fl_tls_handshake(struct fl_tls_session *session, struct fl_error *err);
/* Both move as much as they can, and return FL_TLS_DONE if that was at least one byte. After a
 * short write, some bytes beyond *put may be encrypted already, so the next write must begin with
 * those same bytes, at any address. It may add more. `has_more` says that another write follows at
 * once, so the kernel may hold back the last packet for it. */
enum fl_tls_step fl_tls_read(struct fl_tls_session *session, void *bytes, size_t size, size_t *got,
			     struct fl_error *err);
enum fl_tls_step fl_tls_write(struct fl_tls_session *session, const void *bytes, size_t size,
			      bool has_more, size_t *put, struct fl_error *err);
/* Whether a read may yield bytes although the socket has none. Ask before waiting. */
bool fl_tls_pending(const struct fl_tls_session *session);

/* Valid after the handshake. A certificate that fl-keys did not make is a site of any rank. */
const struct fl_identity *fl_tls_peer(const struct fl_tls_session *session);
/* FL_EDENIED if the peer's kit was revoked or expired since the handshake. The check is cheap. The
 * session still works, so that the message can be sent before the connection is closed. */
enum fl_code fl_tls_recheck(struct fl_tls_session *session, struct fl_error *err) FL_MUST_USE;
