#include "keys/enrolment.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "keys/certificate.h"
#include "keys/kit.h"
#include "keys/pem.h"
#include "keys/signing.h"
#include "record/record.h"

#define NOT_A_REPLY "not a whole reply from fl-keys sign"

/* A kit that is being changed. The open output keeps other writers away meanwhile. */
struct edit {
	struct fl_output output;
	struct fl_kit kit;
};

static enum fl_code begin_edit(struct edit *edit, const char *path, bool may_be_new,
			       struct fl_error *err)
{
	struct fl_buffer bytes = { 0 };
	enum fl_code code;

	*edit = (struct edit){ 0 };
	FL_TRY(fl_output_open(&edit->output, path, FL_OUTPUT_PRIVATE, err));
	if (!edit->output.part_path)
		return fl_fail(err, FL_EUSAGE, "%s: the kit must be a file", path);
	code = fl_read_file(path, FL_PEM_MAX, &bytes, err);
	if (may_be_new && (code == FL_ENOINPUT || (code == FL_OK && !bytes.size)))
		code = FL_OK;
	else if (code == FL_OK)
		code = fl_kit_parse(&edit->kit, &bytes, path, err);
	fl_secret_free(&bytes);
	return code;
}

/* Commits if `code` is FL_OK. */
static enum fl_code end_edit(struct edit *edit, enum fl_code code, struct fl_error *err)
{
	if (code == FL_OK)
		code = fl_kit_commit(&edit->kit, &edit->output, err);
	fl_output_close(&edit->output);
	fl_kit_free(&edit->kit);
	return code;
}

enum fl_code fl_kit_request(const char *path, const char *name, struct fl_buffer *request,
			    struct fl_error *err)
{
	struct edit edit;
	enum fl_code code = begin_edit(&edit, path, true, err);
	X509_REQ *made = NULL;

	if (code == FL_OK && !edit.kit.next_key)
		edit.kit.next_key = fl_key_new();
	if (code == FL_OK &&
	    (!edit.kit.next_key || !(made = fl_sign_request(edit.kit.next_key, name))))
		code = fl_fail_crypto(err, path);
	fl_pem_add_request(request, made);
	X509_REQ_free(made);
	return end_edit(&edit, code, err);
}

static enum fl_code check_request(X509_REQ *request, char name[FL_ID_MAX + 1], struct fl_error *err)
{
	struct fl_identity claimed;

	if (!request)
		return fl_fail(err, FL_EDATA, "not a request; fl-keys request makes one");
	if (!fl_key_is_usable(X509_REQ_get0_pubkey(request)))
		return fl_fail(err, FL_EDATA, "the request's key is not on the curve P-256");
	if (X509_REQ_verify(request, X509_REQ_get0_pubkey(request)) != 1)
		return fl_fail(err, FL_EDATA, "the request was altered: its signature is wrong");
	fl_subject_identity(X509_REQ_get_subject_name(request), &claimed);
	memcpy(name, claimed.name, sizeof(claimed.name));
	return fl_id_check(name, err);
}

static enum fl_code parse_request(const struct fl_buffer *text, const char *path,
				  char name[FL_ID_MAX + 1], EVP_PKEY **key, struct fl_error *err)
{
	X509_REQ *request = fl_pem_request(text);
	const enum fl_code code = check_request(request, name, err);

	*key = code == FL_OK ? X509_REQ_get_pubkey(request) : NULL;
	X509_REQ_free(request);
	return code == FL_OK ? FL_OK : fl_fail_at(err, "%s", fl_input_name(path));
}

enum fl_code fl_request_read(const char *path, char name[FL_ID_MAX + 1], EVP_PKEY **key,
			     struct fl_error *err)
{
	struct fl_buffer text = { 0 };
	enum fl_code code = fl_read_file(path, FL_PEM_MAX, &text, err);

	if (code == FL_OK)
		code = parse_request(&text, path, name, key, err);
	fl_buffer_free(&text);
	return code;
}

static bool certifies(const X509 *certificate, const EVP_PKEY *key)
{
	return key && EVP_PKEY_eq(X509_get0_pubkey(certificate), key) == 1;
}

static enum fl_code take_certificate(struct fl_kit *kit, X509 *certificate, X509 *authority,
				     struct fl_error *err)
{
	if (!fl_certificate_is_from(certificate, kit->authority ? kit->authority : authority))
		return fl_fail(err, FL_EDENIED, "from another CA than the kit; request a new kit");
	if (certifies(certificate, kit->next_key)) {
		EVP_PKEY_free(kit->key);
		kit->key = kit->next_key;
		kit->next_key = NULL;
	} else if (!certifies(certificate, kit->key)) {
		return fl_fail(err, FL_EDATA, "answers the request of another kit");
	}
	X509_free(kit->certificate);
	kit->certificate = X509_dup(certificate);
	if (!kit->authority)
		kit->authority = X509_dup(authority);
	return FL_OK;
}

/* A reply is the holder's certificate, the CA's and the revocations, or the revocations alone. */
static enum fl_code take_reply(struct fl_kit *kit, const struct fl_buffer *text,
			       struct fl_error *err)
{
	STACK_OF(X509) *chain = fl_pem_certificates(text);
	X509_CRL *list = fl_pem_revocations(text);
	enum fl_code code = FL_OK;

	if (list && sk_X509_num(chain) == 2)
		code = take_certificate(kit, sk_X509_value(chain, 0), sk_X509_value(chain, 1), err);
	else if (!list || sk_X509_num(chain) != 0 || !kit->authority)
		code = fl_fail(err, FL_EDATA, NOT_A_REPLY);
	fl_certificates_free(chain);
	if (code != FL_OK)
		X509_CRL_free(list);
	else if (!fl_kit_adopt_revocations(kit, list))
		code = fl_fail(err, FL_EDENIED, "the revocations are from another CA than the kit");
	return code;
}

enum fl_code fl_kit_accept(const char *path, const char *reply_path, struct fl_error *err)
{
	struct fl_buffer reply = { 0 };
	struct edit edit = { 0 };
	enum fl_code code = fl_read_file(reply_path, FL_PEM_MAX, &reply, err);

	if (code == FL_OK)
		code = begin_edit(&edit, path, false, err);
	if (code == FL_OK && take_reply(&edit.kit, &reply, err) != FL_OK)
		code = fl_fail_at(err, "%s", fl_input_name(reply_path));
	fl_buffer_free(&reply);
	return end_edit(&edit, code, err);
}

static enum fl_code export_files(const struct fl_kit *kit, const char *folder, bool is_public,
				 struct fl_error *err)
{
	const char *const names[] = { is_public ? "crl.pem" : "key.pem", "cert.pem", "ca.pem" };
	struct fl_buffer texts[FL_COUNT(names)] = { 0 };
	enum fl_code code = fl_make_folders(folder, true, err);

	if (is_public)
		fl_pem_add_revocations(&texts[0], kit->revoked);
	else
		fl_pem_add_key(&texts[0], kit->key);
	fl_pem_add_certificate(&texts[1], kit->certificate);
	fl_pem_add_certificate(&texts[2], kit->authority);
	for (size_t i = 0; i < FL_COUNT(names); i++) {
		char *path = fl_format("%s/%s", folder, names[i]);

		if (code == FL_OK)
			code = fl_write_file(path, texts[i].data, texts[i].size,
					     i == 0 && !is_public ? FL_OUTPUT_PRIVATE : 0, err);
		fl_secret_free(&texts[i]);
		free(path);
	}
	return code;
}

static bool holds(const char *folder, const char *name)
{
	char *path = fl_format("%s/%s", folder, name);
	struct stat status;
	const bool is_there = stat(path, &status) == 0;

	free(path);
	return is_there;
}

enum fl_code fl_kit_export(const char *path, const char *folder, bool is_public,
			   struct fl_error *err)
{
	struct fl_kit kit;
	enum fl_code code = fl_kit_load(&kit, path, err);

	if (code == FL_OK && holds(folder, "issued.pem"))
		code = fl_fail(err, FL_EUSAGE, "%s: is a CA, whose own key.pem would be lost",
			       folder);
	/* The folder is meant to be handed out, and an earlier export's key would go with it. */
	if (code == FL_OK && is_public && holds(folder, "key.pem"))
		code = fl_fail(err, FL_EUSAGE,
			       "%s: holds a key.pem, so it is no place for --public", folder);
	if (code == FL_OK)
		code = export_files(&kit, folder, is_public, err);
	fl_kit_free(&kit);
	return code;
}

static void put_request(struct fl_buffer *lines, const char *name, const EVP_PKEY *key)
{
	char fingerprint[FL_FINGERPRINT_SIZE];

	if (name)
		fl_put(lines, "name", name);
	fl_put(lines, "status", "requested");
	fl_put(lines, "key", fl_print_fingerprint(fingerprint, key));
	fl_put_end(lines);
}

static enum fl_code list_request(const struct fl_buffer *text, const char *path,
				 struct fl_buffer *lines, struct fl_error *err)
{
	char name[FL_ID_MAX + 1];
	EVP_PKEY *key;

	FL_TRY(parse_request(text, path, name, &key, err));
	put_request(lines, name, key);
	EVP_PKEY_free(key);
	return FL_OK;
}

static enum fl_code list_reply(const struct fl_buffer *text, const char *path,
			       struct fl_buffer *lines, struct fl_error *err)
{
	STACK_OF(X509) *chain = fl_pem_certificates(text);
	X509 *own = sk_X509_value(chain, 0), *authority = sk_X509_value(chain, 1);
	const bool is_whole = sk_X509_num(chain) == 2 && fl_certificate_is_from(own, authority);

	if (is_whole)
		fl_put_certificate(lines, own, authority, NULL);
	fl_certificates_free(chain);
	return is_whole ? FL_OK : fl_fail(err, FL_EDATA, "%s: " NOT_A_REPLY, fl_input_name(path));
}

static enum fl_code list_kit(const struct fl_buffer *bytes, const char *path,
			     struct fl_buffer *lines, struct fl_error *err)
{
	struct fl_kit kit;
	const enum fl_code code = fl_kit_parse(&kit, bytes, fl_input_name(path), err);

	if (code == FL_OK && kit.certificate)
		fl_put_certificate(lines, kit.certificate, kit.authority, kit.revoked);
	if (code == FL_OK && kit.next_key)
		put_request(lines, NULL, kit.next_key);
	fl_kit_free(&kit);
	return code;
}

enum fl_code fl_kit_list(const char *path, struct fl_buffer *lines, struct fl_error *err)
{
	struct fl_buffer bytes = { 0 };
	enum fl_code code = fl_read_file(path, FL_PEM_MAX, &bytes, err);
	/* strstr stops at a NUL, so in a kit it sees only the first member's name. */
	const char *text = fl_buffer_text(&bytes);

	if (code == FL_OK && strstr(text, "CERTIFICATE REQUEST-----"))
		code = list_request(&bytes, path, lines, err);
	else if (code == FL_OK && strstr(text, "CERTIFICATE-----"))
		code = list_reply(&bytes, path, lines, err);
	else if (code == FL_OK)
		code = list_kit(&bytes, path, lines, err);
	fl_secret_free(&bytes);
	return code;
}
