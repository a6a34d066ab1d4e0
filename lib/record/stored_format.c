#include "record/stored_format.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "record/field.h"

void fl_put_format(struct fl_buffer *line, const struct fl_stored_format *format)
{
	fl_put(line, "format", format->name);
	fl_put_u64(line, "version", format->version);
}

enum fl_code fl_stated_version(const struct fl_record *line, const struct fl_stored_format *format,
			       uint64_t *version, struct fl_error *err)
{
	if (!fl_text_is(fl_record_get(line, "format"), format->name))
		return fl_fail(err, FL_EDATA, "not in the format %s", format->name);
	return fl_field_count(line, "version", FL_REQUIRED, UINT32_MAX, version, err);
}

enum fl_code fl_parse_format(struct fl_record *record, struct fl_buffer *text,
			     const struct fl_stored_format *format, struct fl_error *err)
{
	uint64_t version = 0;

	fl_buffer_resize(text, strcspn(fl_buffer_text(text), "\n"));
	if (fl_record_parse(record, text->data, FL_KEYS_MAX, err) != FL_OK ||
	    fl_stated_version(record, format, &version, err) != FL_OK)
		return fl_fail(err, FL_EDATA, "not in the format %s", format->name);
	if (version > format->version)
		return fl_fail(err, FL_EDATA,
			       "version %" PRIu64 " of %s needs a newer flpipe; this reads %u",
			       version, format->name, format->version);
	return FL_OK;
}
