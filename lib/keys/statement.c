#include "keys/statement.h"

#include <stdlib.h>

#include "base/memory.h"
#include "keys/certificate.h"
#include "keys/pem.h"
#include "keys/seal.h"

#define PURPOSE "flpipe statement"

/* The index of `key`, or the number of fields if there is none. */
static size_t place_of(const struct fl_record *record, const char *key)
{
	size_t place = 0;

	while (place < record->count && !fl_text_is(record->fields[place].key, key))
		place++;
	return place;
}

enum fl_code fl_statement_parse(struct fl_statement *statement, const char *text,
				const struct fl_stored_format *format, struct fl_error *err)
{
	struct fl_record *record = &statement->record;
	struct fl_buffer line = { 0 };

	fl_buffer_add(&line, text, strcspn(text, "\n"));
	statement->text = line.data;
	FL_TRY(fl_parse_format(record, &line, format, err));

	EVP_MD_CTX *hash = fl_sha256_begin();
	const size_t end = place_of(record, "signature");

	fl_sha256_add(hash, PURPOSE, sizeof(PURPOSE));
	for (size_t i = place_of(record, "format"); i < end; i++) {
		fl_sha256_add(hash, record->fields[i].key, strlen(record->fields[i].key) + 1);
		fl_sha256_add(hash, record->fields[i].value, strlen(record->fields[i].value) + 1);
	}
	statement->digest = fl_sha256_end(hash);
	fl_print_digest(statement->sha256, &statement->digest);
	return FL_OK;
}

void fl_statement_free(struct fl_statement *statement)
{
	free(statement->text);
	statement->text = NULL;
	statement->record.count = 0;
}

const char *fl_statement_get(const struct fl_statement *statement, const char *key)
{
	const struct fl_record *record = &statement->record;
	const size_t place = place_of(record, key);

	return place >= place_of(record, "format") && place < place_of(record, "signature") ?
		       record->fields[place].value :
		       "";
}

bool fl_statement_has(const struct fl_statement *statement, const char *key, const char *value)
{
	return fl_text_is(fl_statement_get(statement, key), value);
}

static char *print_certificate(char text[FL_DIGEST_TEXT_SIZE], const X509 *certificate)
{
	struct fl_digest digest;

	fl_must(X509_digest(certificate, EVP_sha256(), digest.bytes, NULL));
	return fl_print_digest(text, &digest);
}

enum fl_code fl_statement_sign(struct fl_buffer *line, const struct fl_stored_format *format,
			       const struct fl_kit *kit, struct fl_error *err)
{
	char sha256[FL_DIGEST_TEXT_SIZE];
	unsigned char bytes[FL_SIGNATURE_MAX];
	struct fl_statement statement;

	fl_put(line, "certificate", print_certificate(sha256, kit->certificate));

	const enum fl_code code = fl_statement_parse(&statement, line->data, format, err);

	fl_statement_free(&statement);
	FL_TRY(code);

	const size_t size = fl_sign_digest(bytes, kit->key, &statement.digest);
	char *signature = fl_to_base64(bytes, (int)size), *card = fl_card_of(kit->certificate);

	fl_put(line, "signature", signature);
	fl_put(line, "card", card);
	free(signature);
	free(card);
	return size ? FL_OK : fl_fail_crypto(err, "signing");
}

enum fl_code fl_signers_add(struct fl_signers *signers, const char *card, struct fl_error *err)
{
	struct fl_signer signer = { .certificate = fl_card_parse(card) };

	if (!signer.certificate)
		return fl_fail(err, FL_EDATA, "a certificate is damaged");
	fl_certificate_identity(signer.certificate, &signer.holder);
	if (!fl_certificate_is_from(signer.certificate, signers->authority)) {
		X509_free(signer.certificate);
		return fl_fail(err, FL_EDATA, "the certificate of %s is from another authority",
			       signer.holder.name);
	}
	print_certificate(signer.sha256, signer.certificate);
	signers->items = fl_resize(signers->items, signers->count + 1, sizeof(signer));
	signers->items[signers->count++] = signer;
	return FL_OK;
}

void fl_signers_free(struct fl_signers *signers)
{
	while (signers->count)
		X509_free(signers->items[--signers->count].certificate);
	free(signers->items);
}

static const struct fl_signer *find_signer(const struct fl_signers *signers, const char *sha256)
{
	for (size_t i = 0; i < signers->count; i++)
		if (fl_text_is(signers->items[i].sha256, sha256))
			return &signers->items[i];
	return NULL;
}

enum fl_code fl_statement_verify(const struct fl_statement *statement, struct fl_signers *signers,
				 enum fl_role role, const struct fl_signer **signer,
				 struct fl_error *err)
{
	const char *wanted = fl_statement_get(statement, "certificate");
	const char *card = fl_record_get(&statement->record, "card");
	unsigned char bytes[2 * FL_SIGNATURE_MAX];
	const size_t size = fl_from_base64(fl_record_get(&statement->record, "signature"), bytes,
					   sizeof(bytes));

	if (!size)
		return fl_fail(err, FL_EDATA, "it is not signed");
	if (card && !find_signer(signers, wanted))
		FL_TRY(fl_signers_add(signers, card, err));
	if (!(*signer = find_signer(signers, wanted)))
		return fl_fail(err, FL_EDATA, "its signer's certificate is missing");
	if (!fl_is_signature(bytes, size, X509_get0_pubkey((*signer)->certificate),
			     &statement->digest))
		return fl_fail(err, FL_EDATA, "it was changed after it was signed");
	if ((*signer)->holder.role != role)
		return fl_fail(err, FL_EDATA, "it is signed by %s, whose role is %s and not %s",
			       (*signer)->holder.name, fl_role_names[(*signer)->holder.role],
			       fl_role_names[role]);
	return FL_OK;
}

enum fl_code fl_statement_verify_now(const struct fl_statement *statement,
				     struct fl_signers *signers, const struct fl_kit *kit,
				     enum fl_role role, const struct fl_signer **signer,
				     struct fl_error *err)
{
	signers->authority = kit->authority;
	FL_TRY(fl_statement_verify(statement, signers, role, signer, err));

	X509 *certificate = (*signer)->certificate;

	return fl_certificate_expired(certificate) ||
			       fl_certificate_revoked(certificate, kit->revoked) ?
		       fl_kit_verify(kit, certificate, err) :
		       FL_OK;
}
