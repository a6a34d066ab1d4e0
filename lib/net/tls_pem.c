/* One end's keys from PEM files that fl-keys need not have made. */
#include "base/file.h"
#include "keys/certificate.h"
#include "keys/pem.h"
#include "net/tls_context.h"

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

static enum fl_code use_chain(SSL_CTX *context, const char *name, STACK_OF(X509) *chain,
			      EVP_PKEY *key, struct fl_error *err)
{
	X509 *own = sk_X509_shift(chain);
	char date[FL_DATE_SIZE];
	enum fl_code code = FL_OK;

	if (fl_certificate_expired(own))
		code = fl_fail(err, FL_EDENIED, "%s: expired on %s; get a new certificate", name,
			       fl_print_date(date, fl_certificate_end(own)));
	else if (!SSL_CTX_use_cert_and_key(context, own, key, chain, 1))
		code = fl_fail(err, FL_EDATA, "%s: %s", name, fl_crypto_reason());
	X509_free(own);
	return code;
}

/* As in gRPC, any certificate in the file is an anchor, be it a root or not. */
static enum fl_code trust_all(SSL_CTX *context, STACK_OF(X509) *anchors, struct fl_error *err)
{
	X509_STORE *store = SSL_CTX_get_cert_store(context);

	X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
	for (int i = 0; i < sk_X509_num(anchors); i++)
		if (!X509_STORE_add_cert(store, sk_X509_value(anchors, i)))
			return fl_fail_crypto(err, "TLS");
	return FL_OK;
}

enum fl_code fl_tls_take_pem_files(struct fl_tls *tls, struct fl_error *err)
{
	SSL_CTX *context = fl_tls_new_context(tls);
	STACK_OF(X509) *chain = NULL, *anchors = NULL;
	EVP_PKEY *key = NULL;

	if (!context)
		return fl_fail_crypto(err, "TLS");

	const bool failed = read_key(tls->key.path, &key, err) ||
			    read_certificates(tls->chain.path, &chain, err) ||
			    read_certificates(tls->trust.path, &anchors, err) ||
			    use_chain(context, tls->chain.path, chain, key, err) ||
			    trust_all(context, anchors, err);

	SSL_CTX_free(failed ? context : tls->context);
	if (!failed)
		tls->context = context;
	EVP_PKEY_free(key);
	fl_certificates_free(chain);
	fl_certificates_free(anchors);
	return failed ? fl_failure(err) : FL_OK;
}
