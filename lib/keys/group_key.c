#include "keys/group_key.h"

#include "keys/pem.h"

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
