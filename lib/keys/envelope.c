/* An envelope is made of lines, each followed by as many bytes as it counts:
 *
 *     format=flpipe-envelope version=1
 *     reader=NAME bytes=N        the sealed key; one for each reader
 *     contents=yes               the chunks, to the end of the file
 */
#include "keys/envelope.h"

#include <openssl/rand.h>
#include <unistd.h>

#include "base/file.h"
#include "keys/certificate.h"
#include "keys/pem.h"
#include "record/field.h"
#include "record/stored_format.h"

#define LONGEST_LINE 1024

static const struct fl_stored_format envelope_format = { "flpipe-envelope", 1 };

static enum fl_code add_reader(struct fl_buffer *head, struct fl_seal seal,
			       const struct fl_addressee *reader, const unsigned char *key,
			       struct fl_error *err)
{
	char bytes[FL_SEALED_KEY_MAX];
	size_t size = FL_SEAL_KEY_SIZE;

	seal.peer = reader->name;
	if (reader->is_group && !(seal.group_key = fl_public_key_parse(reader->card)))
		return fl_fail(err, FL_EDATA, "%s: not a key", reader->name);
	memcpy(bytes, key, size);

	const enum fl_code code = fl_seal_key(seal, reader->card, bytes, &size, err);

	EVP_PKEY_free(seal.group_key);
	if (code == FL_OK) {
		fl_put(head, "reader", reader->name);
		fl_put_u64(head, "bytes", size);
		fl_put_end(head);
		fl_buffer_add(head, bytes, size);
	}
	OPENSSL_cleanse(bytes, FL_SEAL_KEY_SIZE);
	return code;
}

static enum fl_code put_head(struct fl_buffer *head, const struct fl_seal *seal,
			     const struct fl_addressee *readers, size_t count,
			     const unsigned char *key, struct fl_error *err)
{
	size_t added = 0;

	fl_error_set(err, FL_EDATA, "cannot seal %s: it has no reader", seal->from_name);
	fl_put_format(head, &envelope_format);
	fl_put_end(head);
	for (size_t i = 0; i < count; i++) {
		const enum fl_code code = add_reader(head, *seal, &readers[i], key, err);

		if (code == FL_EIO)
			return code;
		added += code == FL_OK;
	}
	fl_buffer_add_text(head, "contents=yes\n");
	return added ? FL_OK : fl_failure(err);
}

enum fl_code fl_envelope_seal(const struct fl_seal *seal, const struct fl_addressee *readers,
			      size_t count, struct fl_error *err)
{
	unsigned char key[FL_SEAL_KEY_SIZE];
	struct fl_buffer head = { 0 };
	enum fl_code code = RAND_priv_bytes(key, sizeof(key)) == 1 ?
				    put_head(&head, seal, readers, count, key, err) :
				    fl_fail_crypto(err, seal->from_name);

	if (code == FL_OK)
		code = fl_write_all(seal->to, seal->to_name, head.data, head.size, err);
	if (code == FL_OK)
		code = fl_seal_chunks(seal, key, true, err);
	OPENSSL_cleanse(key, sizeof(key));
	fl_buffer_free(&head);
	return code;
}

/* The state of reading the lines that come before an envelope's contents. */
struct opening {
	struct fl_seal *seal;
	const struct fl_opener *opener;
	const struct fl_group_key *group; /* The one that the key is sealed to, or NULL. */
	struct fl_buffer line;
	uint64_t offset;
	char key[FL_SEALED_KEY_MAX];
	size_t key_size;
};

static enum fl_code fail_altered(const struct opening *opening, struct fl_error *err)
{
	return fl_fail(err, FL_EDATA, "%s: altered or cut short", opening->seal->from_name);
}

static enum fl_code read_line(struct opening *opening, struct fl_error *err)
{
	const struct fl_seal *seal = opening->seal;
	size_t got;

	fl_buffer_resize(&opening->line, 0);

	char *text = fl_buffer_reserve(&opening->line, LONGEST_LINE), *end;

	FL_TRY(fl_pread_some(seal->from, seal->from_name, text, LONGEST_LINE, opening->offset, &got,
			     err));
	if (!(end = memchr(text, '\n', got)))
		return fail_altered(opening, err);
	fl_buffer_resize(&opening->line, (size_t)(end - text));
	opening->offset += opening->line.size + 1;
	return FL_OK;
}

static bool is_for_us(struct opening *opening, const char *reader, const char *name)
{
	for (size_t i = 0; i < opening->opener->key_count && !opening->key_size; i++)
		if (fl_text_is(reader, opening->opener->keys[i].name))
			opening->group = &opening->opener->keys[i];
	return !opening->key_size && (opening->group || fl_text_is(reader, name));
}

/* Read the sealed key of the reader `name` or of one of its groups, and leave opening->offset at
 * the contents. */
static enum fl_code find_key(struct opening *opening, const char *name, struct fl_error *err)
{
	const struct fl_seal *seal = opening->seal;
	struct fl_record line;

	FL_TRY(read_line(opening, err));
	if (fl_parse_format(&line, &opening->line, &envelope_format, err) != FL_OK)
		return fl_fail_at(err, "%s", seal->from_name);
	for (uint64_t size = 0;; opening->offset += size) {
		FL_TRY(read_line(opening, err));
		if (fl_record_parse(&line, opening->line.data, FL_KEYS_MAX, err) != FL_OK)
			return fail_altered(opening, err);
		if (fl_field_yes(&line, "contents"))
			break;
		if (fl_field_count(&line, "bytes", FL_REQUIRED, FL_SEALED_KEY_MAX, &size, err) !=
		    FL_OK)
			return fail_altered(opening, err);
		if (is_for_us(opening, fl_record_get(&line, "reader"), name))
			FL_TRY(fl_pread_some(seal->from, seal->from_name, opening->key, size,
					     opening->offset, &opening->key_size, err));
	}
	return opening->key_size ?
		       FL_OK :
		       fl_fail(err, FL_EDENIED, "%s: not sealed to %s", seal->from_name, name);
}

static enum fl_code open_contents(struct opening *opening, struct fl_error *err)
{
	struct fl_seal *seal = opening->seal;
	struct fl_identity self;

	fl_certificate_identity(seal->kit->certificate, &self);
	FL_TRY(find_key(opening, self.name, err));
	if (opening->group)
		FL_TRY(fl_group_key_open(&seal->group_key, opening->group, seal->kit,
					 opening->opener->issuer, err));
	seal->peer = opening->opener->sealer;
	FL_TRY(fl_seal_key(*seal, NULL, opening->key, &opening->key_size, err));
	if (opening->key_size != FL_SEAL_KEY_SIZE ||
	    lseek(seal->from, (off_t)opening->offset, SEEK_SET) < 0)
		return fail_altered(opening, err);
	return fl_seal_chunks(seal, (unsigned char *)opening->key, false, err);
}

enum fl_code fl_envelope_open(const struct fl_seal *seal, const struct fl_opener *opener,
			      struct fl_error *err)
{
	struct fl_seal own = *seal;
	struct opening opening = { &own, opener };
	const enum fl_code code = open_contents(&opening, err);

	EVP_PKEY_free(own.group_key);
	OPENSSL_cleanse(opening.key, sizeof(opening.key));
	fl_buffer_free(&opening.line);
	return code;
}
