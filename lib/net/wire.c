#include "net/wire.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "base/number.h"
#include "base/text.h"

void fl_wire_request(struct fl_buffer *line, const char *kind)
{
	fl_put(line, "kind", kind);
	fl_put_u64(line, "wire", FL_WIRE_VERSION);
}

void fl_wire_end(struct fl_buffer *line, uint64_t payload_size)
{
	if (payload_size > 0)
		fl_put_u64(line, "bytes", payload_size);
	fl_put_end(line);
}

bool fl_wire_is(const struct fl_record *line, const char *kind)
{
	return fl_text_is(fl_record_get(line, "kind"), kind);
}

void fl_wire_put_error(struct fl_buffer *line, const struct fl_error *error)
{
	fl_put(line, "kind", "error");
	fl_put_u64(line, "code", error->code);
	fl_put(line, "message", error->message);
	fl_put_end(line);
}

enum fl_code fl_wire_error(const struct fl_record *line, struct fl_error *err)
{
	static const enum fl_code known[] = { FL_NO,  FL_EUSAGE, FL_ENOINPUT, FL_EUNREACHABLE,
					      FL_EIO, FL_ELATER, FL_EDENIED };
	const char *message = fl_record_get(line, "message");
	enum fl_code code = FL_EDATA;
	uint64_t number = 0;

	if (!fl_wire_is(line, "error"))
		return FL_OK;
	FL_TRY(fl_wire_count(line, "code", FL_REQUIRED, 255, &number, err));
	for (size_t i = 0; i < FL_COUNT(known); i++)
		if (number == known[i])
			code = known[i];
	return fl_fail(err, code, "%s", message ? message : "refused");
}

static enum fl_code missing(const char *key, enum fl_presence presence, struct fl_error *err)
{
	return presence == FL_OPTIONAL ? FL_OK : fl_fail(err, FL_EDATA, "%s= is missing", key);
}

enum fl_code fl_wire_count(const struct fl_record *line, const char *key, enum fl_presence presence,
			   uint64_t most, uint64_t *value, struct fl_error *err)
{
	const char *text = fl_record_get(line, key);
	uint64_t number;

	if (!text)
		return missing(key, presence, err);
	if (!fl_parse_u64(text, &number) || number > most)
		return fl_fail(err, FL_EDATA, "%s=%.40s is not a whole number from 0 to %" PRIu64,
			       key, text, most);
	*value = number;
	return FL_OK;
}

enum fl_code fl_wire_real(const struct fl_record *line, const char *key, enum fl_presence presence,
			  double *value, struct fl_error *err)
{
	const char *text = fl_record_get(line, key);

	if (!text)
		return missing(key, presence, err);
	if (!fl_parse_real(text, value) || *value < 0)
		return fl_fail(err, FL_EDATA, "%s=%.40s is not a number of 0 or more", key, text);
	return FL_OK;
}

enum fl_code fl_wire_checksum(const struct fl_record *line, const char *key,
			      enum fl_presence presence, uint64_t *value, struct fl_error *err)
{
	const char *text = fl_record_get(line, key);

	if (!text)
		return missing(key, presence, err);
	if (!fl_parse_checksum(text, value))
		return fl_fail(err, FL_EDATA, "%s=%.40s is not 16 hexadecimal digits", key, text);
	return FL_OK;
}

bool fl_wire_yes(const struct fl_record *line, const char *key)
{
	return fl_text_is(fl_record_get(line, key), "yes");
}
