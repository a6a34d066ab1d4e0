#include "keys/authority.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/memory.h"
#include "keys/certificate.h"
#include "keys/enrolment.h"
#include "keys/kit.h"
#include "keys/pem.h"
#include "keys/renewal.h"
#include "record/stored_format.h"

static const struct fl_stored_format ca_format = { "flpipe-ca", 1 };

/* The CA's files, written in this order: the first claims the folder, the last completes it. */
enum part {
	FORMAT,
	KEY,
	CERTIFICATE,
	REVOKED,
	ISSUED,
	PARTS
};
static const char *const part_names[PARTS] = {
	"format", "key.pem", "ca.pem", "revoked.pem", "issued.pem",
};

struct authority {
	const char *folder;
	struct fl_folder_lock lock;
	char *paths[PARTS];
	struct fl_buffer texts[PARTS];
	EVP_PKEY *key;
	X509 *certificate;
	X509_CRL *revoked;
	STACK_OF(X509) *issued; /* NULL until read_issued. */
};

static struct authority authority_in(const char *folder)
{
	struct authority ca = { folder, FL_FOLDER_UNLOCKED };

	for (int i = 0; i < PARTS; i++)
		ca.paths[i] = fl_format("%s/%s", folder, part_names[i]);
	return ca;
}

/* Returns `code`. */
static enum fl_code close_authority(struct authority *ca, enum fl_code code)
{
	for (int i = 0; i < PARTS; i++) {
		free(ca->paths[i]);
		fl_secret_free(&ca->texts[i]);
	}
	EVP_PKEY_free(ca->key);
	X509_free(ca->certificate);
	X509_CRL_free(ca->revoked);
	fl_certificates_free(ca->issued);
	fl_folder_unlock(&ca->lock);
	return code;
}

static bool has_part(const struct authority *ca, enum part part)
{
	return access(ca->paths[part], F_OK) == 0 || errno != ENOENT;
}

static enum fl_code save_part(const struct authority *ca, enum part part, struct fl_error *err)
{
	return fl_write_file(ca->paths[part], ca->texts[part].data, ca->texts[part].size,
			     part == KEY ? FL_OUTPUT_PRIVATE : 0, err);
}

static enum fl_code damaged(const struct authority *ca, enum part part, struct fl_error *err)
{
	return fl_fail(err, FL_EDATA, "%s: damaged, or another CA's", ca->paths[part]);
}

static enum fl_code check_format(struct authority *ca, struct fl_error *err)
{
	struct fl_record format;

	if (!has_part(ca, FORMAT))
		return fl_fail(err, FL_ENOINPUT, "%s: not a CA; fl-keys init makes one",
			       ca->folder);
	FL_TRY(fl_read_file(ca->paths[FORMAT], FL_LINE_MAX, &ca->texts[FORMAT], err));
	if (fl_parse_format(&format, &ca->texts[FORMAT], &ca_format, err) != FL_OK)
		return fl_fail_at(err, "%s", ca->paths[FORMAT]);
	return FL_OK;
}

static enum fl_code read_parts(struct authority *ca, struct fl_error *err)
{
	for (int i = KEY; i < PARTS; i++)
		FL_TRY(fl_read_file(ca->paths[i], FL_PEM_MAX, &ca->texts[i], err));
	if (!(ca->certificate = fl_pem_certificate(&ca->texts[CERTIFICATE])))
		return damaged(ca, CERTIFICATE, err);
	ca->key = fl_pem_key(&ca->texts[KEY]);
	if (!ca->key || EVP_PKEY_eq(ca->key, X509_get0_pubkey(ca->certificate)) != 1)
		return damaged(ca, KEY, err);
	ca->revoked = fl_pem_revocations(&ca->texts[REVOKED]);
	if (!ca->revoked || !fl_revocations_are_from(ca->revoked, ca->certificate))
		return damaged(ca, REVOKED, err);
	return FL_OK;
}

/* Not part of read_parts, since the time to parse this file grows with the number of sites. */
static enum fl_code read_issued(struct authority *ca, struct fl_error *err)
{
	ca->issued = fl_pem_certificates(&ca->texts[ISSUED]);
	return ca->issued ? FL_OK : damaged(ca, ISSUED, err);
}

/* The format is checked first, so that no lock file is left in a folder that is not a CA. */
static enum fl_code open_authority(struct authority *ca, const char *folder, struct fl_error *err)
{
	*ca = authority_in(folder);
	if (access(folder, F_OK) != 0)
		return fl_fail_input(err, "%s", folder);
	FL_TRY(check_format(ca, err));
	FL_TRY(fl_folder_lock(&ca->lock, folder, FL_LOCK_TIMEOUT, err));
	return read_parts(ca, err);
}

static bool has_visible_files(const char *folder)
{
	DIR *listing = opendir(folder);
	const struct dirent *entry = NULL;
	bool found = false;

	while (listing && !found && (entry = readdir(listing)))
		found = entry->d_name[0] != '.';
	if (listing)
		closedir(listing);
	return found;
}

/* Make the missing parts. An existing key may have signed kits, so it is never replaced. */
static enum fl_code complete_texts(struct authority *ca, struct fl_error *err)
{
	struct fl_buffer *texts = ca->texts;

	for (int i = KEY; i < ISSUED; i++)
		if (has_part(ca, i))
			FL_TRY(fl_read_file(ca->paths[i], FL_PEM_MAX, &texts[i], err));
	if (!texts[KEY].size)
		fl_pem_add_key(&texts[KEY], ca->key = fl_key_new());
	else
		ca->key = fl_pem_key(&texts[KEY]);
	if (!ca->key)
		return damaged(ca, KEY, err);
	if (!texts[CERTIFICATE].size)
		fl_pem_add_certificate(&texts[CERTIFICATE],
				       ca->certificate = fl_sign_authority(ca->key));
	else
		ca->certificate = fl_pem_certificate(&texts[CERTIFICATE]);
	if (!ca->certificate || EVP_PKEY_eq(ca->key, X509_get0_pubkey(ca->certificate)) != 1)
		return damaged(ca, CERTIFICATE, err);
	if (texts[REVOKED].size)
		return FL_OK;
	ca->revoked = fl_sign_revocations(ca->certificate, ca->key, NULL, NULL);
	fl_pem_add_revocations(&texts[REVOKED], ca->revoked);
	return ca->revoked ? FL_OK : fl_fail_crypto(err, ca->folder);
}

static enum fl_code create_parts(struct authority *ca, struct fl_error *err)
{
	fl_buffer_free(&ca->texts[FORMAT]);
	fl_put_format(&ca->texts[FORMAT], &ca_format);
	fl_put_end(&ca->texts[FORMAT]);
	FL_TRY(complete_texts(ca, err));
	for (int i = 0; i < PARTS; i++)
		FL_TRY(save_part(ca, i, err));
	return FL_OK;
}

enum fl_code fl_authority_init(const char *folder, struct fl_error *err)
{
	FL_TRY(fl_make_folders(folder, true, err));

	struct authority ca = authority_in(folder);
	enum fl_code code = FL_OK;

	if (has_visible_files(folder))
		code = has_part(&ca, FORMAT) ?
			       check_format(&ca, err) :
			       fl_fail(err, FL_EUSAGE,
				       "%s: holds other files; a CA needs its own folder", folder);
	if (code == FL_OK)
		code = fl_folder_lock(&ca.lock, folder, FL_LOCK_TIMEOUT, err);
	if (code == FL_OK && !has_part(&ca, ISSUED))
		code = create_parts(&ca, err);
	else if (code == FL_OK && (code = read_parts(&ca, err)) == FL_OK)
		/* The last init may not have synced. */
		code = fl_sync_parent(ca.paths[ISSUED], err);
	return close_authority(&ca, code);
}

/* No grant is carried over, so a forgotten --group would open every group to the holder. The last
 * kit counts even if it was revoked or has expired, since this one then takes its place. */
static enum fl_code check_group_limit(struct authority *ca, const struct fl_identity *holder,
				      struct fl_error *err)
{
	STACK_OF(X509) *named = fl_pem_certificates_with(&ca->texts[ISSUED], holder->name);
	struct fl_identity last;

	if (!named)
		return damaged(ca, ISSUED, err);
	fl_find_predecessor(named, holder, &last);
	fl_certificates_free(named);
	if (last.groups[0])
		return fl_fail(
			err, FL_EDENIED,
			"%s: give --group again, or --group '*' for all; its last kit is limited to %s",
			holder->name, last.groups);
	return FL_OK;
}

/* Sign a certificate, and record it before anybody holds it, so that it can always be revoked. */
static enum fl_code certify(struct authority *ca, EVP_PKEY *key, const struct fl_grant *grant,
			    X509 **certificate, struct fl_error *err)
{
	struct fl_grant completed = *grant;
	const char *name = grant->holder.name;

	if (fl_certificate_expired(ca->certificate))
		return fl_fail(err, FL_EDENIED, "%s: the CA has expired; start a new one",
			       ca->folder);
	if (grant->holder.role != FL_ROLE_SERVER && !grant->holder.groups[0] &&
	    !grant->lifts_group_limit)
		FL_TRY(check_group_limit(ca, &grant->holder, err));
	if (grant->holder.role == FL_ROLE_SERVER && !grant->host_count) {
		if (!fl_host_valid(name))
			return fl_fail(err, FL_EUSAGE, "%s: not a host name, so give --host", name);
		completed.hosts = &name;
		completed.host_count = 1;
	}
	if (!key ||
	    !(*certificate = fl_sign_certificate(ca->certificate, ca->key, key, &completed)))
		return fl_fail_crypto(err, name);
	fl_pem_add_certificate(&ca->texts[ISSUED], *certificate);
	/* A larger file could not be read, even to revoke. */
	if (ca->texts[ISSUED].size > FL_PEM_MAX)
		return fl_fail(err, FL_EDATA, "%s: would pass 64 MiB; start a new CA",
			       ca->paths[ISSUED]);
	return save_part(ca, ISSUED, err);
}

static enum fl_code issue_kit(struct authority *ca, const struct fl_grant *grant,
			      struct fl_output *output, struct fl_error *err)
{
	struct fl_kit kit = { .key = fl_key_new(),
			      .authority = X509_dup(ca->certificate),
			      .revoked = X509_CRL_dup(ca->revoked) };
	enum fl_code code = certify(ca, kit.key, grant, &kit.certificate, err);

	if (grant->holder.role == FL_ROLE_SERVER)
		kit.revoked_path = realpath(ca->paths[REVOKED], NULL);
	if (code == FL_OK)
		code = fl_kit_commit(&kit, output, err);
	fl_kit_free(&kit);
	return code;
}

enum fl_code fl_authority_issue(const char *folder, const struct fl_grant *grant, const char *path,
				struct fl_error *err)
{
	struct fl_output output = { 0 };
	struct authority ca;
	enum fl_code code = open_authority(&ca, folder, err);

	if (code == FL_OK)
		code = fl_output_open(&output, path, FL_OUTPUT_PRIVATE, err);
	if (code == FL_OK)
		code = issue_kit(&ca, grant, &output, err);
	fl_output_close(&output);
	return close_authority(&ca, code);
}

static bool is_held_by(const X509 *certificate, const char *name)
{
	struct fl_identity holder;

	fl_certificate_identity(certificate, &holder);
	return fl_text_is(holder.name, name);
}

/* A request may claim any name, so one that is in use with another key needs --renew. */
static enum fl_code check_name_is_free(struct authority *ca, const char *name, const EVP_PKEY *key,
				       struct fl_error *err)
{
	bool taken = false;

	FL_TRY(read_issued(ca, err));
	for (int i = 0; i < sk_X509_num(ca->issued); i++) {
		const X509 *other = sk_X509_value(ca->issued, i);

		if (!is_held_by(other, name) || fl_certificate_revoked(other, ca->revoked))
			continue;
		if (EVP_PKEY_eq(X509_get0_pubkey(other), key) == 1)
			return FL_OK;
		taken |= !fl_certificate_expired(other);
	}
	if (taken)
		return fl_fail(
			err, FL_EDENIED,
			"%s: has a kit already; if the request is really theirs, give --renew",
			name);
	return FL_OK;
}

static enum fl_code answer_request(struct authority *ca, const struct fl_grant *grant,
				   EVP_PKEY *key, bool renew, struct fl_buffer *reply,
				   struct fl_error *err)
{
	X509 *certificate = NULL;
	enum fl_code code;

	if (!renew)
		FL_TRY(check_name_is_free(ca, grant->holder.name, key, err));
	code = certify(ca, key, grant, &certificate, err);
	fl_pem_add_certificate(reply, certificate);
	fl_pem_add_certificate(reply, ca->certificate);
	fl_pem_add_revocations(reply, ca->revoked);
	X509_free(certificate);
	return code;
}

enum fl_code fl_authority_sign(const char *folder, const struct fl_grant *grant, const char *path,
			       bool renew, struct fl_buffer *reply, struct fl_error *err)
{
	struct fl_grant named = *grant;
	struct authority ca;
	enum fl_code code;
	EVP_PKEY *key;

	FL_TRY(fl_request_read(path, named.holder.name, &key, err));
	code = open_authority(&ca, folder, err);
	if (code == FL_OK)
		code = answer_request(&ca, &named, key, renew, reply, err);
	EVP_PKEY_free(key);
	return close_authority(&ca, code);
}

static enum fl_code save_revocations(struct authority *ca, STACK_OF(X509) *certificates,
				     struct fl_error *err)
{
	X509_CRL *list = fl_sign_revocations(ca->certificate, ca->key, ca->revoked, certificates);

	if (!list)
		return fl_fail_crypto(err, ca->paths[REVOKED]);
	fl_buffer_free(&ca->texts[REVOKED]);
	fl_pem_add_revocations(&ca->texts[REVOKED], list);
	X509_CRL_free(list);
	return save_part(ca, REVOKED, err);
}

/* Revoke the name's certificates: with `retired`, only those that a later one has replaced. */
static enum fl_code revoke_name(struct authority *ca, const char *name, struct fl_retired *retired,
				struct fl_error *err)
{
	STACK_OF(X509) *live = sk_X509_new_null();
	enum fl_code code = FL_OK;
	bool known = false;

	for (int i = 0; i < sk_X509_num(ca->issued); i++) {
		X509 *certificate = sk_X509_value(ca->issued, i);

		if (!is_held_by(certificate, name))
			continue;
		known = true;
		if (!fl_certificate_revoked(certificate, ca->revoked) &&
		    sk_X509_push(live, certificate) <= 0)
			fl_out_of_memory();
	}
	if (retired) {
		retired->valid = fl_narrow_to_replaced(live);
		retired->revoked = sk_X509_num(live);
	}
	if (!known)
		code = fl_fail(err, FL_EDATA, "%s: issued no kit to %s", ca->folder, name);
	else if (sk_X509_num(live) > 0)
		code = save_revocations(ca, live, err);
	else /* The run that revoked them may have ended before its last sync. */
		code = fl_sync_parent(ca->paths[REVOKED], err);
	sk_X509_free(live);
	return code;
}

enum fl_code fl_authority_retire(const char *folder, const char *name, struct fl_retired *retired,
				 struct fl_error *err)
{
	struct authority ca;
	const bool failed = open_authority(&ca, folder, err) || read_issued(&ca, err) ||
			    revoke_name(&ca, name, retired, err);

	return close_authority(&ca, failed ? fl_failure(err) : FL_OK);
}

enum fl_code fl_authority_revoke(const char *folder, const char *name, struct fl_error *err)
{
	return fl_authority_retire(folder, name, NULL, err);
}

enum fl_code fl_authority_list(const char *folder, struct fl_buffer *lines, struct fl_error *err)
{
	struct authority ca;
	const bool failed = open_authority(&ca, folder, err) || read_issued(&ca, err);

	for (int i = 0; !failed && i < sk_X509_num(ca.issued); i++)
		fl_put_certificate(lines, sk_X509_value(ca.issued, i), ca.certificate, ca.revoked);
	return close_authority(&ca, failed ? fl_failure(err) : FL_OK);
}
