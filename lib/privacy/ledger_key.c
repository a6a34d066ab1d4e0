#include "privacy/ledger_key.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "keys/pem.h"
#include "record/stored_format.h"

#define KEY_PATH "%s.key"
#define WAITING_PATH "%s.key.new"
#define KEY_FILE_MAX 4096

static const struct fl_stored_format key_format = { "flpipe-ledger-key", 1 };

/* A file that cannot be looked at may be there, and opening it then reports the cause. */
static bool exists(const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

bool fl_ledger_key_exists(const char *ledger)
{
	char *path = fl_format(KEY_PATH, ledger);
	const bool is_there = exists(path);

	free(path);
	return is_there;
}

static struct fl_digest check_of(const struct fl_digest *secret)
{
	return fl_derive_key(secret, &(struct fl_digest){ 0 }, "flpipe ledger key check");
}

enum fl_code fl_ledger_key_create(const char *ledger, struct fl_digest *check, struct fl_error *err)
{
	struct fl_buffer line = { 0 };
	struct fl_digest secret;
	char digits[FL_DIGEST_TEXT_SIZE];

	if (getrandom(&secret, sizeof(secret), 0) != sizeof(secret))
		return fl_fail_errno(err, "getrandom");
	*check = check_of(&secret);
	fl_put_format(&line, &key_format);
	fl_put(&line, "secret", fl_print_digest(digits, &secret));
	fl_put_end(&line);

	char *path = fl_format(WAITING_PATH, ledger);
	const enum fl_code code = fl_write_file(path, line.data, line.size, FL_OUTPUT_PRIVATE, err);

	OPENSSL_cleanse(&secret, sizeof(secret));
	OPENSSL_cleanse(digits, sizeof(digits));
	fl_secret_free(&line);
	free(path);
	return code;
}

static enum fl_code parse_key(struct fl_buffer *text, const char *ledger,
			      const struct fl_digest *check, struct fl_digest *secret,
			      struct fl_error *err)
{
	struct fl_record line;

	FL_TRY(fl_parse_format(&line, text, &key_format, err));
	if (!fl_parse_digest(fl_record_get(&line, "secret"), secret))
		return fl_fail(err, FL_EDATA, "damaged: secret is not 64 hexadecimal digits");

	const struct fl_digest found = check_of(secret);

	if (memcmp(&found, check, sizeof(found)) != 0)
		return fl_fail(err, FL_EDATA, "not the key of %s", ledger);
	return FL_OK;
}

static enum fl_code read_key(const char *path, const char *ledger, const struct fl_digest *check,
			     struct fl_digest *secret, struct fl_error *err)
{
	struct fl_buffer text = { 0 };
	struct stat status;

	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
		return fl_fail(err, FL_EDATA, "%s: a key must be a regular file", path);

	enum fl_code code = fl_read_file(path, KEY_FILE_MAX, &text, err);

	if (code == FL_OK && parse_key(&text, ledger, check, secret, err) != FL_OK)
		code = fl_fail_at(err, "%s", path);
	fl_secret_free(&text);
	return code;
}

enum fl_code fl_ledger_key_read(const char *ledger, const struct fl_digest *check,
				struct fl_digest *secret, struct fl_error *err)
{
	char *path = fl_format(KEY_PATH, ledger), *waiting = fl_format(WAITING_PATH, ledger);
	const bool is_waiting = !exists(path);
	enum fl_code code =
		is_waiting && !exists(waiting) ?
			fl_fail(err, FL_ENOINPUT, "%s: the ledger's key has gone; restore it",
				path) :
			read_key(is_waiting ? waiting : path, ledger, check, secret, err);

	if (code == FL_OK && is_waiting)
		code = rename(waiting, path) == 0 ? fl_sync_parent(path, err) :
						    fl_fail_errno(err, "%s", path);
	free(path);
	free(waiting);
	return code;
}
