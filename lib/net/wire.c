#include "net/wire.h"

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
	FL_TRY(fl_field_count(line, "code", FL_REQUIRED, 255, &number, err));
	for (size_t i = 0; i < FL_COUNT(known); i++)
		if (number == known[i])
			code = known[i];
	return fl_fail(err, code, "%s", message ? message : "refused");
}
