#include "keys/kit.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "keys/certificate.h"
#include "keys/pem.h"
#include "record/stored_format.h"

static const struct fl_stored_format kit_format = { "flpipe-kit", 1 };

enum member {
	FORMAT,
	KEY,
	CERTIFICATE,
	AUTHORITY,
	REVOKED,
	NEXT_KEY,
	MEMBERS
};
static const char *const member_names[MEMBERS] = {
	"format", "key.pem", "cert.pem", "ca.pem", "revoked.pem", "next-key.pem",
};

static void free_members(struct fl_buffer members[MEMBERS])
{
	for (int i = 0; i < MEMBERS; i++)
		fl_secret_free(&members[i]);
}

static bool read_member(struct archive *tar, struct archive_entry *entry, size_t limit,
			struct fl_buffer members[MEMBERS])
{
	const size_t size = (size_t)archive_entry_size(entry);

	for (int i = 0; i < MEMBERS; i++) {
		if (!fl_text_is(archive_entry_pathname(entry), member_names[i]))
			continue;
		if (size > limit || members[i].data ||
		    archive_read_data(tar, fl_buffer_reserve(&members[i], size), size) !=
			    (la_ssize_t)size)
			return false;
		fl_buffer_resize(&members[i], size);
	}
	return true;
}

static bool unpack(const struct fl_buffer *bytes, struct fl_buffer members[MEMBERS])
{
	struct archive *tar = archive_read_new();
	struct archive_entry *entry;
	int status;

	archive_read_support_format_tar(tar);
	status = archive_read_open_memory(tar, fl_buffer_text(bytes), bytes->size);
	while (status == ARCHIVE_OK &&
	       (status = archive_read_next_header(tar, &entry)) == ARCHIVE_OK)
		if (!read_member(tar, entry, bytes->size, members))
			status = ARCHIVE_FATAL;
	archive_read_free(tar);
	return status == ARCHIVE_EOF;
}

/* The first member that is missing, unreadable or at odds with the others, else MEMBERS. */
static enum member find_damage(const struct fl_kit *kit, const struct fl_buffer members[MEMBERS])
{
	if (members[NEXT_KEY].data && !kit->next_key)
		return NEXT_KEY;
	if (kit->next_key && !members[KEY].data && !members[CERTIFICATE].data)
		return MEMBERS;
	if (!kit->authority)
		return AUTHORITY;
	if (!kit->certificate || !fl_certificate_is_from(kit->certificate, kit->authority))
		return CERTIFICATE;
	if (!kit->key || EVP_PKEY_eq(kit->key, X509_get0_pubkey(kit->certificate)) != 1)
		return KEY;
	if (!kit->revoked || !fl_revocations_are_from(kit->revoked, kit->authority))
		return REVOKED;
	return MEMBERS;
}

static enum fl_code parse_members(struct fl_kit *kit, struct fl_buffer members[MEMBERS],
				  struct fl_error *err)
{
	struct fl_record format;
	enum member damaged;

	FL_TRY(fl_parse_format(&format, &members[FORMAT], &kit_format, err));
	if (fl_record_get(&format, "revoked"))
		kit->revoked_path = fl_strdup(fl_record_get(&format, "revoked"));
	kit->key = members[KEY].data ? fl_pem_key(&members[KEY]) : NULL;
	kit->next_key = members[NEXT_KEY].data ? fl_pem_key(&members[NEXT_KEY]) : NULL;
	kit->certificate = fl_pem_certificate(&members[CERTIFICATE]);
	kit->authority = fl_pem_certificate(&members[AUTHORITY]);
	kit->revoked = fl_pem_revocations(&members[REVOKED]);
	damaged = find_damage(kit, members);
	if (damaged != MEMBERS)
		return fl_fail(err, FL_EDATA, "the kit's %s is missing or damaged",
			       member_names[damaged]);
	return FL_OK;
}

enum fl_code fl_kit_parse(struct fl_kit *kit, const struct fl_buffer *bytes, const char *name,
			  struct fl_error *err)
{
	struct fl_buffer members[MEMBERS] = { 0 };
	const bool whole = unpack(bytes, members);
	enum fl_code code;

	*kit = (struct fl_kit){ 0 };
	if (!members[FORMAT].size)
		code = fl_fail(err, FL_EDATA, "not a kit; fl-keys issue makes one");
	else if (!whole)
		code = fl_fail(err, FL_EDATA, "the kit is cut short or damaged");
	else
		code = parse_members(kit, members, err);
	free_members(members);
	return code == FL_OK ? FL_OK : fl_fail_at(err, "%s", name);
}

enum fl_code fl_kit_load(struct fl_kit *kit, const char *path, struct fl_error *err)
{
	struct fl_buffer bytes = { 0 };
	enum fl_code code = fl_read_file(path, FL_PEM_MAX, &bytes, err);

	*kit = (struct fl_kit){ 0 };
	if (code == FL_OK)
		code = fl_kit_parse(kit, &bytes, fl_input_name(path), err);
	fl_secret_free(&bytes);
	if (code == FL_OK && !kit->certificate)
		return fl_fail(err, FL_EDATA,
			       "%s: the kit awaits the reply to its request; see fl-keys accept",
			       fl_input_name(path));
	return code;
}

static bool write_member(struct archive *tar, const char *name, const struct fl_buffer *text)
{
	struct archive_entry *entry = archive_entry_new();
	bool written;

	archive_entry_set_pathname(entry, name);
	archive_entry_set_mode(entry, AE_IFREG | 0600);
	archive_entry_set_size(entry, (la_int64_t)text->size);
	written = archive_write_header(tar, entry) == ARCHIVE_OK &&
		  archive_write_data(tar, text->data, text->size) == (la_ssize_t)text->size;
	archive_entry_free(entry);
	return written;
}

static enum fl_code pack(const struct fl_buffer members[MEMBERS], const struct fl_output *output,
			 struct fl_error *err)
{
	struct archive *tar = archive_write_new();
	bool written = archive_write_set_format_ustar(tar) == ARCHIVE_OK &&
		       archive_write_open_fd(tar, output->fd) == ARCHIVE_OK;
	enum fl_code code = FL_OK;

	for (int i = 0; written && i < MEMBERS; i++)
		written = !members[i].size || write_member(tar, member_names[i], &members[i]);
	if (!written || archive_write_close(tar) != ARCHIVE_OK)
		code = fl_fail(err, FL_EIO, "%s: %s", output->name, strerror(archive_errno(tar)));
	archive_write_free(tar);
	return code;
}

enum fl_code fl_kit_commit(const struct fl_kit *kit, struct fl_output *output, struct fl_error *err)
{
	struct fl_buffer members[MEMBERS] = { 0 };
	enum fl_code code;

	fl_put_format(&members[FORMAT], &kit_format);
	if (kit->revoked_path)
		fl_put(&members[FORMAT], "revoked", kit->revoked_path);
	fl_put_end(&members[FORMAT]);
	fl_pem_add_key(&members[KEY], kit->key);
	fl_pem_add_certificate(&members[CERTIFICATE], kit->certificate);
	fl_pem_add_certificate(&members[AUTHORITY], kit->authority);
	fl_pem_add_revocations(&members[REVOKED], kit->revoked);
	fl_pem_add_key(&members[NEXT_KEY], kit->next_key);
	code = pack(members, output, err);
	free_members(members);
	return code == FL_OK ? fl_output_commit(output, err) : code;
}

void fl_kit_free(struct fl_kit *kit)
{
	EVP_PKEY_free(kit->key);
	X509_free(kit->certificate);
	X509_free(kit->authority);
	X509_CRL_free(kit->revoked);
	free(kit->revoked_path);
	EVP_PKEY_free(kit->next_key);
	*kit = (struct fl_kit){ 0 };
}

bool fl_kit_adopt_revocations(struct fl_kit *kit, X509_CRL *list)
{
	const bool genuine = list && fl_revocations_are_from(list, kit->authority);

	if (genuine &&
	    (!kit->revoked || fl_revocations_number(list) > fl_revocations_number(kit->revoked))) {
		X509_CRL_free(kit->revoked);
		kit->revoked = list;
	} else {
		X509_CRL_free(list);
	}
	return genuine;
}

#define RENEWAL "renew it with fl-keys issue, or with request, sign and accept"

void fl_kit_explain(struct fl_error *err, const X509 *certificate, int cause)
{
	struct fl_identity holder;
	char date[FL_DATE_SIZE];

	fl_certificate_identity(certificate, &holder);
	switch (cause) {
	case X509_V_ERR_CERT_REVOKED:
		fl_error_set(err, FL_EDENIED, "was revoked; only a new one from fl-keys will do");
		break;
	case X509_V_ERR_CERT_HAS_EXPIRED:
		fl_error_set(err, FL_EDENIED, "expired on %s; " RENEWAL,
			     fl_print_date(date, fl_certificate_end(certificate)));
		break;
	case X509_V_ERR_CERT_NOT_YET_VALID:
		fl_error_set(err, FL_EDENIED, "is not valid until %s; check the clocks",
			     fl_print_date(date, fl_certificate_start(certificate)));
		break;
	case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
	case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
	case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
	case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
	case X509_V_ERR_CERT_SIGNATURE_FAILURE:
		fl_error_set(err, FL_EDENIED,
			     "comes from another CA; both ends need kits of one CA");
		break;
	case X509_V_ERR_INVALID_PURPOSE:
		fl_error_set(err, FL_EDENIED, "is not for this use; a server needs --role server");
		break;
	default:
		fl_error_set(err, FL_EDENIED, "is refused: %s",
			     X509_verify_cert_error_string(cause));
	}
	fl_error_set(err, FL_EDENIED, "the kit of %s %s", holder.name, err->message);
}

enum fl_code fl_kit_verify(const struct fl_kit *kit, X509 *certificate, struct fl_error *err)
{
	if (!fl_certificate_is_from(certificate, kit->authority))
		fl_kit_explain(err, certificate, X509_V_ERR_CERT_SIGNATURE_FAILURE);
	else if (fl_certificate_revoked(certificate, kit->revoked))
		fl_kit_explain(err, certificate, X509_V_ERR_CERT_REVOKED);
	else if (fl_certificate_expired(certificate))
		fl_kit_explain(err, certificate, X509_V_ERR_CERT_HAS_EXPIRED);
	else
		return FL_OK;
	return fl_failure(err);
}

void fl_kit_warn_of_expiry(const X509 *certificate, const char *name,
			   const struct fl_observer *observer)
{
	char date[FL_DATE_SIZE];

	if (fl_certificate_ends_soon(certificate))
		fl_warn(observer, "%s: expires soon, on %s; " RENEWAL, name,
			fl_print_date(date, fl_certificate_end(certificate)));
}
