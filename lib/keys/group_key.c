#include "keys/group_key.h"

#include <stdlib.h>

#include "keys/pem.h"

char *fl_group_key_card(const EVP_PKEY *key)
{
	unsigned char *der = NULL;
	const int size = i2d_PUBKEY(key, &der);
	char *card = fl_to_base64(der, size);

	OPENSSL_free(der);
	return card;
}

EVP_PKEY *fl_group_key_parse(const char *card)
{
	unsigned char der[FL_SEALED_KEY_MAX];
	const unsigned char *next = der;
	const size_t size = fl_from_base64(card, der, sizeof(der));

	return d2i_PUBKEY(NULL, &next, (long)size);
}

static struct fl_seal seal_of(const struct fl_group_key *copy, const struct fl_kit *kit,
			      const char *peer)
{
	return (struct fl_seal){ kit, peer, copy->name, .from_name = copy->name,
				 .to_name = copy->name };
}

enum fl_code fl_group_key_seal(struct fl_group_key *copy, const EVP_PKEY *key,
			       const struct fl_kit *kit, const char *card, struct fl_error *err)
{
	unsigned char bytes[FL_SEALED_KEY_MAX], *next = bytes;
	const int length = i2d_PrivateKey(key, &next);
	size_t size = (size_t)length;
	const enum fl_code code = length <= 0 ? fl_fail_crypto(err, copy->name) :
						fl_seal_key(seal_of(copy, kit, copy->member), card,
							    (char *)bytes, &size, err);

	copy->sealed = code == FL_OK ? fl_to_base64(bytes, (int)size) : NULL;
	OPENSSL_cleanse(bytes, sizeof(bytes));
	return code;
}

enum fl_code fl_group_key_open(EVP_PKEY **key, const struct fl_group_key *copy,
			       const struct fl_kit *kit, const char *issuer, struct fl_error *err)
{
	unsigned char bytes[FL_SEALED_KEY_MAX];
	const unsigned char *next = bytes;
	size_t size = fl_from_base64(copy->sealed, bytes, sizeof(bytes));
	enum fl_code code =
		fl_seal_key(seal_of(copy, kit, issuer), NULL, (char *)bytes, &size, err);

	*key = code == FL_OK ? d2i_PrivateKey(EVP_PKEY_EC, NULL, &next, (long)size) : NULL;
	if (code == FL_OK && !*key)
		code = fl_fail(err, FL_EDATA, "%s: not a key", copy->name);
	OPENSSL_cleanse(bytes, sizeof(bytes));
	return code;
}
