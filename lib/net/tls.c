#include "net/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "keys/certificate.h"
#include "keys/group_limit.h"
#include "keys/pem.h"
#include "net/tls_context.h"

/* Reading several records at once saves system calls. To bound memory, only so many sessions at a
 * time get a buffer that large. */
#define WIDE_READ (7 * FL_TLS_RECORD_SIZE)
#define WIDE_READERS 64
#define RECORDS_PER_KEY (1U << 23) /* RFC 8446, 5.5: AES-GCM is safe for 2^24.5. */

struct fl_tls {
	struct fl_tls_context context;
	BIO_METHOD *socket_method;
	unsigned records_per_key, session_count;
};

struct fl_tls_session {
	struct fl_tls *tls;
	SSL *ssl;
	int fd;
	int socket_error; /* The errno that broke the link, or 0. */
	bool at_end;
	bool needs_input; /* The last read wanted more from the socket. */
	bool has_more; /* Another record follows at once, and may share this one's packet. */
	/* The size of an unfinished write, which OpenSSL wants repeated exactly. */
	size_t record_size;
	unsigned records; /* How many were written under the present key. */
	bool is_changing_keys;
	struct fl_buffer key_update; /* An unsent KeyUpdate, to go before the next record. */
	char *host;

	struct fl_identity peer;
	time_t peer_end; /* 0 until the handshake is done. */
	unsigned generation; /* The context's generation when the peer was last verified. */

	enum fl_tls_step ending; /* FL_TLS_DONE while the session lives. */
	struct fl_error fault;
};

/* OpenSSL's own socket BIO calls write(), which raises SIGPIPE. A failure is passed off as a full
 * socket, because OpenSSL 4 reads nothing after a failed write, not even an alert. */
static int send_some(BIO *bio, const char *bytes, size_t size)
{
	struct fl_tls_session *session = BIO_get_data(bio);
	const ssize_t put = send(session->fd, bytes, size,
				 MSG_NOSIGNAL | MSG_DONTWAIT | (session->has_more ? MSG_MORE : 0));

	if (put < 0 && errno != EAGAIN && errno != EINTR)
		session->socket_error = errno;
	if (put < 0)
		BIO_set_retry_write(bio);
	return (int)put;
}

static int socket_write(BIO *bio, const char *bytes, int size)
{
	struct fl_tls_session *session = BIO_get_data(bio);
	struct fl_buffer *key_update = &session->key_update;

	BIO_clear_retry_flags(bio);
	if (session->is_changing_keys) {
		fl_buffer_add(key_update, bytes, (size_t)size);
		return size;
	}
	for (int put; key_update->size > 0; fl_buffer_drop(key_update, (size_t)put))
		if ((put = send_some(bio, key_update->data, key_update->size)) < 0)
			return put;
	return send_some(bio, bytes, (size_t)size);
}

static int socket_read(BIO *bio, char *bytes, int size)
{
	struct fl_tls_session *session = BIO_get_data(bio);
	const ssize_t got = recv(session->fd, bytes, (size_t)size, MSG_DONTWAIT);

	BIO_clear_retry_flags(bio);
	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		BIO_set_retry_read(bio);
	else if (got < 0)
		session->socket_error = errno;
	session->at_end = got == 0;
	return (int)got;
}

static long socket_control(BIO *bio, int command, long number, void *pointer)
{
	const struct fl_tls_session *session = BIO_get_data(bio);

	return command == BIO_CTRL_FLUSH || (command == BIO_CTRL_EOF && session->at_end);
}

enum fl_code fl_tls_open(struct fl_tls **tls, const struct fl_tls_options *options,
			 struct fl_error *err)
{
	BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "socket without SIGPIPE");

	*tls = NULL;
	if (!method)
		return fl_fail_crypto(err, "TLS");
	BIO_meth_set_write(method, socket_write);
	BIO_meth_set_read(method, socket_read);
	BIO_meth_set_ctrl(method, socket_control);

	struct fl_tls *opened = fl_alloc(1, sizeof(*opened));
	struct fl_tls_context *context = &opened->context;

	context->server = options->server;
	context->http2 = options->http2;
	context->observer = options->observer;
	opened->socket_method = method;
	opened->records_per_key =
		options->records_per_key ? options->records_per_key : RECORDS_PER_KEY;

	const enum fl_code code =
		options->kit ? fl_tls_context_load_kit(context, options->kit, err) :
			       fl_tls_context_load_pem(context, options->key, options->chain,
						       options->trust, err);

	if (code == FL_OK)
		*tls = opened;
	else
		fl_tls_free(opened);
	return code;
}

void fl_tls_free(struct fl_tls *tls)
{
	if (!tls)
		return;
	fl_tls_context_free(&tls->context);
	BIO_meth_free(tls->socket_method);
	free(tls);
}

void fl_tls_refresh(struct fl_tls *tls)
{
	fl_tls_context_refresh(&tls->context);
}

void fl_tls_self(const struct fl_tls *tls, struct fl_identity *self)
{
	fl_certificate_identity(tls->context.kit.certificate, self);
}

static void explain_wrong_host(struct fl_error *err, const X509 *certificate, const char *dialled)
{
	struct fl_buffer hosts = { 0 };

	fl_certificate_hosts(certificate, &hosts);
	fl_error_set(err, FL_EDENIED,
		     "the server's kit is for %s, not for %s; dial one of its hosts, or issue it "
		     "again with --host",
		     hosts.size ? hosts.data : "no host", dialled);
	fl_buffer_free(&hosts);
}

/* OpenSSL calls this for each certificate of the peer's chain, and for each fault in one. */
static int verify_peer(int is_valid, X509_STORE_CTX *store)
{
	const SSL *ssl = X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx());
	struct fl_tls_session *session = SSL_get_app_data(ssl);
	const X509 *certificate = X509_STORE_CTX_get0_cert(store);
	int cause = X509_STORE_CTX_get_error(store);

	/* The server enforces this extension itself. OpenSSL goes on with its other checks. */
	if (!is_valid && cause == X509_V_ERR_UNHANDLED_CRITICAL_EXTENSION &&
	    X509_STORE_CTX_get_error_depth(store) == 0 &&
	    fl_group_limit_is_only_unknown(certificate)) {
		X509_STORE_CTX_set_error(store, X509_V_OK);
		return 1;
	}
	if (is_valid && !fl_certificate_revoked(certificate, session->tls->context.kit.revoked))
		return 1;
	if (is_valid)
		X509_STORE_CTX_set_error(store, cause = X509_V_ERR_CERT_REVOKED);
	if (cause == X509_V_ERR_HOSTNAME_MISMATCH || cause == X509_V_ERR_IP_ADDRESS_MISMATCH)
		explain_wrong_host(&session->fault, certificate, session->host);
	else
		fl_kit_explain(&session->fault, certificate, cause);
	return 0;
}

/* After the handshake, any other alert tells of a broken link, as when a byte was altered. */
static bool is_about_kit(int alert)
{
	return (alert >= SSL_AD_BAD_CERTIFICATE && alert <= SSL_AD_CERTIFICATE_UNKNOWN) ||
	       alert == SSL_AD_ACCESS_DENIED || alert == SSL_AD_DECRYPT_ERROR ||
	       alert == SSL_AD_CERTIFICATE_REQUIRED;
}

/* The peer refused our certificate. Its alert is only a number, so the details come from ours. */
static void explain_alert(struct fl_tls_session *session, int alert)
{
	const X509 *own = SSL_get_certificate(session->ssl);
	const char *dialled = SSL_get_servername(session->ssl, TLSEXT_NAMETYPE_host_name);
	struct fl_error *fault = &session->fault;

	if (alert == SSL_AD_CERTIFICATE_REVOKED)
		fl_kit_explain(fault, own, X509_V_ERR_CERT_REVOKED);
	else if (alert == SSL_AD_CERTIFICATE_EXPIRED)
		fl_kit_explain(fault, own, X509_V_ERR_CERT_HAS_EXPIRED);
	else if (alert == SSL_AD_UNKNOWN_CA)
		fl_kit_explain(fault, own, X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN);
	else if (alert == SSL_AD_BAD_CERTIFICATE && session->tls->context.server &&
		 !(dialled && X509_check_host((X509 *)own, dialled, 0, 0, NULL) == 1))
		explain_wrong_host(fault, own, dialled ? dialled : "the address that was dialled");
	else
		fl_error_set(fault,
			     session->peer_end && !is_about_kit(alert) ? FL_EUNREACHABLE :
									 FL_EDENIED,
			     "TLS alert: %s", SSL_alert_desc_string_long(alert));
	fl_error_prefix(fault, "refused by the %s",
			session->tls->context.server ? "caller" : "server");
}

static void explain_protocol(struct fl_tls_session *session)
{
	const int reason = ERR_GET_REASON(ERR_peek_error());
	struct fl_error *fault = &session->fault;

	if (reason > SSL_AD_REASON_OFFSET && reason <= SSL_AD_REASON_OFFSET + UINT8_MAX)
		explain_alert(session, reason - SSL_AD_REASON_OFFSET);
	else if (reason == SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE)
		fl_error_set(fault, FL_EDENIED, "the caller has no kit: it showed no certificate");
	else if (reason == SSL_R_WRONG_VERSION_NUMBER || reason == SSL_R_HTTP_REQUEST)
		fl_error_set(fault, FL_EDENIED, "the %s has no kit: it does not speak TLS",
			     session->tls->context.server ? "caller" : "server");
	else
		fl_error_set(fault, session->peer_end ? FL_EUNREACHABLE : FL_EDENIED, "TLS: %s",
			     fl_crypto_reason());
}

/* Find out why an OpenSSL call moved nothing. If the session has ended, later calls say so too. */
static enum fl_tls_step diagnose(struct fl_tls_session *session, int outcome)
{
	const int kind = SSL_get_error(session->ssl, outcome);

	if (kind == SSL_ERROR_WANT_READ)
		return FL_TLS_WANT_READ;
	if (kind == SSL_ERROR_WANT_WRITE && !session->socket_error)
		return FL_TLS_WANT_WRITE;
	session->ending = FL_TLS_FAILED;
	if (session->fault.code == FL_OK && kind == SSL_ERROR_SSL) {
		explain_protocol(session);
	} else if (session->fault.code == FL_OK) {
		const int number = session->socket_error;

		if (!number || number == EPIPE || number == ECONNRESET)
			session->ending = FL_TLS_CLOSED;
		fl_error_set(&session->fault, FL_EUNREACHABLE, "%s",
			     number ? strerror(number) : "the connection was closed");
	}
	ERR_clear_error();
	return session->ending;
}

static enum fl_tls_step report(const struct fl_tls_session *session, enum fl_tls_step step,
			       struct fl_error *err)
{
	if (step == FL_TLS_CLOSED || step == FL_TLS_FAILED)
		*err = session->fault;
	return step;
}

static bool expect_host(SSL *ssl, const char *host)
{
	X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);

	return X509_VERIFY_PARAM_set1_ip_asc(checks, host) ||
	       (X509_VERIFY_PARAM_set1_host(checks, host, 0) &&
		SSL_set_tlsext_host_name(ssl, host));
}

static bool prepare(struct fl_tls_session *session)
{
	const struct fl_tls *tls = session->tls;
	BIO *socket;

	if (!(session->ssl = SSL_new(tls->context.ssl)) || !(socket = BIO_new(tls->socket_method)))
		return false;
	BIO_set_data(socket, session);
	BIO_set_init(socket, 1);
	SSL_set_bio(session->ssl, socket, socket);
	SSL_set_verify(session->ssl, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
		       verify_peer);
	if (tls->session_count <= WIDE_READERS)
		SSL_set_default_read_buffer_len(session->ssl, WIDE_READ);
	if (tls->context.kit.certificate)
		SSL_set_hostflags(session->ssl, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
	(tls->context.server ? SSL_set_accept_state : SSL_set_connect_state)(session->ssl);
	return SSL_set_app_data(session->ssl, session);
}

struct fl_tls_session *fl_tls_start(struct fl_tls *tls, int fd, const char *host)
{
	struct fl_tls_session *session = fl_alloc(1, sizeof(*session));

	fl_tls_refresh(tls);
	tls->session_count++;
	session->tls = tls;
	session->fd = fd;
	session->generation = tls->context.generation;
	session->host = host ? fl_strndup(host, strcspn(host, "%")) : NULL; /* No IPv6 zone. */
	if (!prepare(session))
		(void)fl_fail_crypto(&session->fault, "TLS");
	else if (host && !expect_host(session->ssl, session->host))
		fl_error_set(&session->fault, FL_EDENIED,
			     "OpenSSL does not take '%s' as a host name", session->host);
	if (session->fault.code != FL_OK)
		session->ending = FL_TLS_FAILED;
	return session;
}

void fl_tls_end(struct fl_tls_session *session)
{
	if (!session)
		return;
	if (!session->ending && SSL_is_init_finished(session->ssl))
		SSL_shutdown(session->ssl);
	ERR_clear_error();
	SSL_free(session->ssl);
	session->tls->session_count--;
	fl_buffer_free(&session->key_update);
	free(session->host);
	free(session);
}

enum fl_tls_step fl_tls_handshake(struct fl_tls_session *session, struct fl_error *err)
{
	const X509 *certificate;
	int outcome;

	if (session->ending)
		return report(session, session->ending, err);
	ERR_clear_error();
	if ((outcome = SSL_do_handshake(session->ssl)) != 1) {
		session->needs_input = true;
		return report(session, diagnose(session, outcome), err);
	}
	certificate = SSL_get0_peer_certificate(session->ssl);
	fl_certificate_identity(certificate, &session->peer);
	session->peer_end = fl_certificate_end(certificate);
	session->needs_input = false;
	return FL_TLS_DONE;
}

enum fl_tls_step fl_tls_read(struct fl_tls_session *session, void *bytes, size_t size, size_t *got,
			     struct fl_error *err)
{
	enum fl_tls_step step = session->ending;
	size_t part;

	ERR_clear_error();
	for (*got = 0; step == FL_TLS_DONE && *got < size;)
		if (SSL_read_ex(session->ssl, (char *)bytes + *got, size - *got, &part))
			*got += part;
		else
			step = diagnose(session, 0);
	session->needs_input = step == FL_TLS_WANT_READ;
	return *got ? FL_TLS_DONE : report(session, step, err);
}

/* A peer that refuses us sends an alert and hangs up, and a write may notice the hang-up first. So
 * a broken write does not end the session: what the peer sent before it left can still be read. */
static enum fl_tls_step diagnose_write(struct fl_tls_session *session, struct fl_error *err)
{
	const int number = session->socket_error;
	size_t got;
	char byte;

	if (number != EPIPE && number != ECONNRESET)
		return report(session, diagnose(session, 0), err);
	ERR_clear_error();
	if (!SSL_peek_ex(session->ssl, &byte, 1, &got) && diagnose(session, 0) == FL_TLS_FAILED)
		return report(session, FL_TLS_FAILED, err);
	fl_error_set(err, FL_EUNREACHABLE, "%s", strerror(number));
	return FL_TLS_CLOSED;
}

/* Change keys when due, which OpenSSL never does by itself and allows only between records. It then
 * reads nothing until its KeyUpdate is written, so socket_write buffers that message. Otherwise two
 * ends with full sockets could wait for each other. */
static void count_record(struct fl_tls_session *session)
{
	if (++session->records < session->tls->records_per_key)
		return;
	session->records = 0;
	session->is_changing_keys = true;
	if (SSL_key_update(session->ssl, SSL_KEY_UPDATE_NOT_REQUESTED))
		SSL_do_handshake(session->ssl);
	session->is_changing_keys = false;
}

enum fl_tls_step fl_tls_write(struct fl_tls_session *session, const void *bytes, size_t size,
			      bool has_more, size_t *put, struct fl_error *err)
{
	enum fl_tls_step step = report(session, session->ending, err);
	size_t part;

	ERR_clear_error();
	for (*put = 0; step == FL_TLS_DONE && *put < size;) {
		if (!session->record_size)
			session->record_size = FL_MIN(size - *put, FL_TLS_RECORD_SIZE);

		const size_t offer = FL_MIN(size - *put, session->record_size);

		session->has_more = has_more || offer < size - *put;
		if (SSL_write_ex(session->ssl, (const char *)bytes + *put, offer, &part)) {
			*put += part;
			session->record_size = 0;
			count_record(session);
		} else {
			step = diagnose_write(session, err);
		}
	}
	session->has_more = false;
	return *put ? FL_TLS_DONE : step;
}

bool fl_tls_pending(const struct fl_tls_session *session)
{
	return session->ending || (!session->needs_input && SSL_has_pending(session->ssl));
}

const struct fl_identity *fl_tls_peer(const struct fl_tls_session *session)
{
	return &session->peer;
}

enum fl_code fl_tls_recheck(struct fl_tls_session *session, struct fl_error *err)
{
	const struct fl_tls *tls = session->tls;
	X509 *certificate;

	if (!session->peer_end ||
	    (session->generation == tls->context.generation && time(NULL) < session->peer_end))
		return FL_OK;
	certificate = SSL_get0_peer_certificate(session->ssl);
	if (!tls->context.kit.certificate) {
		fl_kit_explain(err, certificate, X509_V_ERR_CERT_HAS_EXPIRED);
		return fl_failure(err);
	}
	FL_TRY(fl_kit_verify(&tls->context.kit, certificate, err));
	session->generation = tls->context.generation;
	return FL_OK;
}
