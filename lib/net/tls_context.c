#include "net/tls_context.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "keys/certificate.h"
#include "keys/pem.h"

/* AES-128 first: it is the fastest where the CPU has AES, and as strong as the P-256 keys. */
#define CIPHERS "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256:TLS_AES_256_GCM_SHA384"

static const unsigned char http2_protocol[] = { 2, 'h', '2' };

static int choose_http2(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_size,
			const unsigned char *offer, unsigned offer_size, void *unused)
{
	if (SSL_select_next_proto((unsigned char **)chosen, chosen_size, http2_protocol,
				  sizeof(http2_protocol), offer,
				  offer_size) != OPENSSL_NPN_NEGOTIATED)
		return SSL_TLSEXT_ERR_ALERT_FATAL;
	return SSL_TLSEXT_ERR_OK;
}

/* Resumption is off, so each connection's certificate is checked against the latest revocations. */
static SSL_CTX *new_ssl_context(const struct fl_tls_context *context)
{
	SSL_CTX *ssl = SSL_CTX_new(context->server ? TLS_server_method() : TLS_client_method());

	if (!ssl || !SSL_CTX_set_min_proto_version(ssl, TLS1_3_VERSION) ||
	    !SSL_CTX_set_ciphersuites(ssl, CIPHERS) || !SSL_CTX_set_num_tickets(ssl, 0) ||
	    (context->http2 &&
	     SSL_CTX_set_alpn_protos(ssl, http2_protocol, sizeof(http2_protocol)))) {
		SSL_CTX_free(ssl);
		return NULL;
	}
	if (context->http2)
		SSL_CTX_set_alpn_select_cb(ssl, choose_http2, NULL);
	SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
	/* Both protocols mark where a message ends, so a cut shows even without close_notify. */
	SSL_CTX_set_options(ssl, SSL_OP_IGNORE_UNEXPECTED_EOF);
	SSL_CTX_set_mode(ssl, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS |
				      SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_NO_AUTO_CHAIN);
	SSL_CTX_set_read_ahead(ssl, 1);
	return ssl;
}

static enum fl_code check_server_kit(const struct fl_kit *kit, struct fl_error *err)
{
	struct fl_identity holder;

	fl_certificate_identity(kit->certificate, &holder);
	if (holder.role != FL_ROLE_SERVER)
		return fl_fail(
			err, FL_EDENIED,
			"its role is %s; a server needs a kit from fl-keys issue --role server",
			fl_role_names[holder.role]);
	return fl_kit_verify(kit, kit->certificate, err);
}

/* A caller may dial with a revoked or expired kit, so that the server can log who it refuses. */
static enum fl_code context_from_kit(const struct fl_tls_context *context, const struct fl_kit *kit,
				     SSL_CTX **ssl, struct fl_error *err)
{
	if (context->server && check_server_kit(kit, err) != FL_OK)
		return fl_fail_at(err, "%s", context->kit_file.path);
	*ssl = new_ssl_context(context);
	if (!*ssl || !SSL_CTX_use_cert_and_key(*ssl, kit->certificate, kit->key, NULL, 1) ||
	    !X509_STORE_add_cert(SSL_CTX_get_cert_store(*ssl), kit->authority))
		return fl_fail_crypto(err, context->kit_file.path);
	return FL_OK;
}

/* On failure the old kit stays in use. The old revocations stay if they are the newer ones. */
static enum fl_code read_kit(struct fl_tls_context *context, struct fl_error *err)
{
	SSL_CTX *ssl = NULL;
	struct fl_kit kit;

	if (fl_kit_load(&kit, context->kit_file.path, err) != FL_OK ||
	    context_from_kit(context, &kit, &ssl, err) != FL_OK) {
		SSL_CTX_free(ssl);
		fl_kit_free(&kit);
		return fl_failure(err);
	}
	fl_kit_adopt_revocations(&kit, context->kit.revoked);
	context->kit.revoked = NULL;
	fl_kit_free(&context->kit);
	SSL_CTX_free(context->ssl);
	context->kit = kit;
	context->ssl = ssl;
	/* Matches no stat, so the next refresh reads them. */
	context->revocations_seen.st_size = -1;
	context->next_reminder = 0;
	context->generation++;
	return FL_OK;
}

static enum fl_code read_revocations(struct fl_tls_context *context, struct fl_error *err)
{
	struct fl_buffer text = { 0 };
	enum fl_code code = fl_read_file(context->kit.revoked_path, FL_PEM_MAX, &text, err);

	if (code == FL_OK && !fl_kit_adopt_revocations(&context->kit, fl_pem_revocations(&text)))
		code = fl_fail(err, FL_EDATA, "%s: not the revocations of this kit's CA",
			       context->kit.revoked_path);
	fl_buffer_free(&text);
	context->generation++;
	return code;
}

static enum fl_code read_certificates(const char *path, STACK_OF(X509) **certificates,
				      struct fl_error *err)
{
	struct fl_buffer text = { 0 };
	enum fl_code code = fl_read_file(path, FL_PEM_MAX, &text, err);

	if (code == FL_OK && sk_X509_num(*certificates = fl_pem_certificates(&text)) <= 0)
		code = fl_fail(err, FL_EDATA, "%s: not a PEM file of certificates", path);
	fl_secret_free(&text);
	return code;
}

static enum fl_code read_key(const char *path, EVP_PKEY **key, struct fl_error *err)
{
	struct fl_buffer text = { 0 };
	enum fl_code code = fl_read_file(path, FL_PEM_MAX, &text, err);

	if (code == FL_OK && !(*key = fl_pem_key(&text)))
		code = fl_fail(err, FL_EDATA, "%s: not a PEM key without a password", path);
	fl_secret_free(&text);
	return code;
}

static enum fl_code use_chain(SSL_CTX *ssl, const char *name, STACK_OF(X509) *chain, EVP_PKEY *key,
			      struct fl_error *err)
{
	X509 *own = sk_X509_shift(chain);
	char date[FL_DATE_SIZE];
	enum fl_code code = FL_OK;

	if (fl_certificate_expired(own))
		code = fl_fail(err, FL_EDENIED, "%s: expired on %s; get a new certificate", name,
			       fl_print_date(date, fl_certificate_end(own)));
	else if (!SSL_CTX_use_cert_and_key(ssl, own, key, chain, 1))
		code = fl_fail(err, FL_EDATA, "%s: %s", name, fl_crypto_reason());
	X509_free(own);
	return code;
}

/* Every certificate in the file is trusted, even one that is not a root, as gRPC does it. */
static enum fl_code trust_all(SSL_CTX *ssl, STACK_OF(X509) *anchors, struct fl_error *err)
{
	X509_STORE *store = SSL_CTX_get_cert_store(ssl);

	X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
	for (int i = 0; i < sk_X509_num(anchors); i++)
		if (!X509_STORE_add_cert(store, sk_X509_value(anchors, i)))
			return fl_fail_crypto(err, "TLS");
	return FL_OK;
}

/* On failure the keys in use stay. */
static enum fl_code read_pem_files(struct fl_tls_context *context, struct fl_error *err)
{
	SSL_CTX *ssl = new_ssl_context(context);
	STACK_OF(X509) *chain = NULL, *anchors = NULL;
	EVP_PKEY *key = NULL;

	if (!ssl)
		return fl_fail_crypto(err, "TLS");

	const bool failed = read_key(context->key.path, &key, err) ||
			    read_certificates(context->chain.path, &chain, err) ||
			    read_certificates(context->trust.path, &anchors, err) ||
			    use_chain(ssl, context->chain.path, chain, key, err) ||
			    trust_all(ssl, anchors, err);

	SSL_CTX_free(failed ? ssl : context->ssl);
	if (!failed)
		context->ssl = ssl;
	EVP_PKEY_free(key);
	fl_certificates_free(chain);
	fl_certificates_free(anchors);
	return failed ? fl_failure(err) : FL_OK;
}

/* Updates *seen. A pipe can be read only once, so it never counts as changed. */
static bool has_changed(const char *path, struct stat *seen)
{
	const struct stat before = *seen;

	if (stat(path, seen) != 0 || !S_ISREG(seen->st_mode))
		*seen = (struct stat){ 0 };
	return seen->st_ino != before.st_ino || seen->st_size != before.st_size ||
	       seen->st_ctim.tv_sec != before.st_ctim.tv_sec ||
	       seen->st_ctim.tv_nsec != before.st_ctim.tv_nsec;
}

/* Nothing is reloaded while any of the three files is missing or is a pipe. */
static void refresh_pem_files(struct fl_tls_context *context)
{
	struct fl_watched_file *const files[] = { &context->key, &context->chain, &context->trust };
	bool any_changed = false, all_there = true;
	struct fl_error err;

	for (size_t i = 0; i < FL_COUNT(files); i++) {
		any_changed |= has_changed(files[i]->path, &files[i]->seen);
		all_there &= S_ISREG(files[i]->seen.st_mode);
	}
	if (any_changed && all_there && read_pem_files(context, &err) != FL_OK)
		fl_warn(context->observer, "%s; going on with the keys as they were", err.message);
}

static void refresh_kit(struct fl_tls_context *context)
{
	struct fl_error err;

	if (has_changed(context->kit_file.path, &context->kit_file.seen) &&
	    read_kit(context, &err) != FL_OK)
		fl_warn(context->observer, "%s; going on with the kit as it was", err.message);
	if (context->kit.revoked_path &&
	    has_changed(context->kit.revoked_path, &context->revocations_seen) &&
	    read_revocations(context, &err) != FL_OK && context->server)
		fl_warn(context->observer,
			"%s; revocations reach this server only by fl-keys accept %s", err.message,
			context->kit_file.path);
	if (time(NULL) >= context->next_reminder) {
		fl_kit_warn_of_expiry(context->kit.certificate, context->kit_file.path,
				      context->observer);
		context->next_reminder = time(NULL) + FL_DAY;
	}
}

void fl_tls_context_refresh(struct fl_tls_context *context)
{
	(context->kit_file.path ? refresh_kit : refresh_pem_files)(context);
}

static void watch(struct fl_watched_file *file, const char *path)
{
	file->path = fl_strdup(path);
	has_changed(path, &file->seen);
}

enum fl_code fl_tls_context_load_pem(struct fl_tls_context *context, const char *key,
				     const char *chain, const char *trust, struct fl_error *err)
{
	watch(&context->key, key);
	watch(&context->chain, chain);
	watch(&context->trust, trust);
	return read_pem_files(context, err);
}

enum fl_code fl_tls_context_load_kit(struct fl_tls_context *context, const char *path,
				     struct fl_error *err)
{
	watch(&context->kit_file, path);
	FL_TRY(read_kit(context, err));
	if (context->kit_file.seen.st_mode & S_IROTH)
		fl_warn(context->observer, "%s: every user can read its key; run chmod 600 on it",
			context->kit_file.path);
	fl_tls_context_refresh(context);
	return FL_OK;
}

void fl_tls_context_free(struct fl_tls_context *context)
{
	SSL_CTX_free(context->ssl);
	fl_kit_free(&context->kit);
	free(context->kit_file.path);
	free(context->key.path);
	free(context->chain.path);
	free(context->trust.path);
}
