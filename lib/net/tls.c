#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "keys/certificate.h"
#include "keys/pem.h"
#include "net/tls_context.h"

/* AES-128 first: it is the fastest where the CPU has AES, and as strong as the P-256 keys. */
#define CIPHERS "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256:TLS_AES_256_GCM_SHA384"
#define RECORDS_PER_KEY (1U << 23) /* RFC 8446, 5.5: AES-GCM is safe for 2^24.5. */

static const unsigned char http2_protocol[] = { 2, 'h', '2' };

static int choose_http2(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_size,
			const unsigned char *offer, unsigned offer_size, void *context)
{
	if (SSL_select_next_proto((unsigned char **)chosen, chosen_size, http2_protocol,
				  sizeof(http2_protocol), offer,
				  offer_size) != OPENSSL_NPN_NEGOTIATED)
		return SSL_TLSEXT_ERR_ALERT_FATAL;
	return SSL_TLSEXT_ERR_OK;
}

/* Without resumption, every connection shows its certificate and meets the latest revocations. */
SSL_CTX *fl_tls_new_context(const struct fl_tls *tls)
{
	SSL_CTX *context = SSL_CTX_new(tls->server ? TLS_server_method() : TLS_client_method());

	if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
	    !SSL_CTX_set_ciphersuites(context, CIPHERS) || !SSL_CTX_set_num_tickets(context, 0) ||
	    (tls->http2 &&
	     SSL_CTX_set_alpn_protos(context, http2_protocol, sizeof(http2_protocol)))) {
		SSL_CTX_free(context);
		return NULL;
	}
	if (tls->http2)
		SSL_CTX_set_alpn_select_cb(context, choose_http2, NULL);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	/* Both wires mark their own ends, so a missing goodbye cannot hide a cut. */
	SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
	SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS |
					  SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
					  SSL_MODE_NO_AUTO_CHAIN);
	SSL_CTX_set_read_ahead(context, 1);
	return context;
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
	return fl_kit_judge(kit, kit->certificate, err);
}

/* A caller dials even with a dead kit, so that the server can log who is shut out and why. */
static enum fl_code context_from_kit(const struct fl_tls *tls, const struct fl_kit *kit,
				     SSL_CTX **context, struct fl_error *err)
{
	if (tls->server && check_server_kit(kit, err) != FL_OK)
		return fl_fail_at(err, "%s", tls->kit_file.path);
	*context = fl_tls_new_context(tls);
	if (!*context || !SSL_CTX_use_cert_and_key(*context, kit->certificate, kit->key, NULL, 1) ||
	    !X509_STORE_add_cert(SSL_CTX_get_cert_store(*context), kit->authority))
		return fl_fail_crypto(err, tls->kit_file.path);
	return FL_OK;
}

/* On failure the kit in use stays. So do its revocations, if the new kit knows fewer. */
static enum fl_code take_kit(struct fl_tls *tls, struct fl_error *err)
{
	SSL_CTX *context = NULL;
	struct fl_kit kit;

	if (fl_kit_load(&kit, tls->kit_file.path, err) != FL_OK ||
	    context_from_kit(tls, &kit, &context, err) != FL_OK) {
		SSL_CTX_free(context);
		fl_kit_free(&kit);
		return fl_failure(err);
	}
	fl_kit_adopt_revocations(&kit, tls->kit.revoked);
	tls->kit.revoked = NULL;
	fl_kit_free(&tls->kit);
	SSL_CTX_free(tls->context);
	tls->kit = kit;
	tls->context = context;
	tls->list_seen.st_size = -1; /* Like no file, present or absent: look again. */
	tls->next_reminder = 0;
	tls->edition++;
	return FL_OK;
}

static enum fl_code take_revocations(struct fl_tls *tls, struct fl_error *err)
{
	struct fl_buffer text = { 0 };
	enum fl_code code = fl_read_file(tls->kit.revoked_path, FL_PEM_MAX, &text, err);

	if (code == FL_OK && !fl_kit_adopt_revocations(&tls->kit, fl_pem_revocations(&text)))
		code = fl_fail(err, FL_EDATA, "%s: not the revocations of this kit's CA",
			       tls->kit.revoked_path);
	fl_buffer_free(&text);
	tls->edition++;
	return code;
}

/* A pipe can be read only once, so it never changes. */
static bool has_changed(const char *path, struct stat *seen)
{
	const struct stat before = *seen;

	if (stat(path, seen) != 0 || !S_ISREG(seen->st_mode))
		*seen = (struct stat){ 0 };
	return seen->st_ino != before.st_ino || seen->st_size != before.st_size ||
	       seen->st_ctim.tv_sec != before.st_ctim.tv_sec ||
	       seen->st_ctim.tv_nsec != before.st_ctim.tv_nsec;
}

/* While one of them is missing, or is a pipe, all stay as they were. */
static void refresh_pem_files(struct fl_tls *tls)
{
	struct fl_watched *const files[] = { &tls->key, &tls->chain, &tls->trust };
	bool any_changed = false, all_there = true;
	struct fl_error err;

	for (size_t i = 0; i < FL_COUNT(files); i++) {
		any_changed |= has_changed(files[i]->path, &files[i]->seen);
		all_there &= S_ISREG(files[i]->seen.st_mode);
	}
	if (any_changed && all_there && fl_tls_take_pem_files(tls, &err) != FL_OK)
		fl_warn(tls->observer, "%s; going on with the keys as they were", err.message);
}

static void refresh_kit(struct fl_tls *tls)
{
	struct fl_error err;

	if (has_changed(tls->kit_file.path, &tls->kit_file.seen) && take_kit(tls, &err) != FL_OK)
		fl_warn(tls->observer, "%s; going on with the kit as it was", err.message);
	if (tls->kit.revoked_path && has_changed(tls->kit.revoked_path, &tls->list_seen) &&
	    take_revocations(tls, &err) != FL_OK && tls->server)
		fl_warn(tls->observer,
			"%s; revocations reach this server only by fl-keys accept %s", err.message,
			tls->kit_file.path);
	if (time(NULL) >= tls->next_reminder) {
		fl_kit_warn_of_end(tls->kit.certificate, tls->kit_file.path, tls->observer);
		tls->next_reminder = time(NULL) + FL_DAY;
	}
}

void fl_tls_refresh(struct fl_tls *tls)
{
	(tls->kit_file.path ? refresh_kit : refresh_pem_files)(tls);
}

static void watch(struct fl_watched *file, const char *path)
{
	file->path = fl_strdup(path);
	has_changed(path, &file->seen);
}

static enum fl_code open_pem_files(struct fl_tls *tls, const struct fl_tls_options *options,
				   struct fl_error *err)
{
	watch(&tls->key, options->key);
	watch(&tls->chain, options->chain);
	watch(&tls->trust, options->trust);
	return fl_tls_take_pem_files(tls, err);
}

static enum fl_code open_kit(struct fl_tls *tls, const char *path, struct fl_error *err)
{
	watch(&tls->kit_file, path);
	FL_TRY(take_kit(tls, err));
	if (tls->kit_file.seen.st_mode & S_IROTH)
		fl_warn(tls->observer, "%s: every user can read its key; run chmod 600 on it",
			tls->kit_file.path);
	fl_tls_refresh(tls);
	return FL_OK;
}

enum fl_code fl_tls_open(struct fl_tls **tls, const struct fl_tls_options *options,
			 struct fl_error *err)
{
	struct fl_tls *opened = fl_alloc(1, sizeof(*opened));
	enum fl_code code;

	opened->server = options->server;
	opened->http2 = options->http2;
	opened->observer = options->observer;
	opened->records_per_key =
		options->records_per_key ? options->records_per_key : RECORDS_PER_KEY;
	if (!(opened->socket_method = fl_tls_socket_method()))
		code = fl_fail_crypto(err, "TLS");
	else
		code = options->kit ? open_kit(opened, options->kit, err) :
				      open_pem_files(opened, options, err);
	if (code != FL_OK) {
		fl_tls_free(opened);
		opened = NULL;
	}
	*tls = opened;
	return code;
}

void fl_tls_free(struct fl_tls *tls)
{
	if (!tls)
		return;
	SSL_CTX_free(tls->context);
	BIO_meth_free(tls->socket_method);
	fl_kit_free(&tls->kit);
	free(tls->kit_file.path);
	free(tls->key.path);
	free(tls->chain.path);
	free(tls->trust.path);
	free(tls);
}
