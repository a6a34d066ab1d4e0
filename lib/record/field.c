#include "record/field.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "base/number.h"
#include "base/text.h"

static enum fl_code missing(const char *key, enum fl_presence presence, struct fl_error *err)
{
	return presence == FL_OPTIONAL ? FL_OK : fl_fail(err, FL_EDATA, "%s= is missing", key);
}

enum fl_code fl_field_count(const struct fl_record *line, const char *key,
			    enum fl_presence presence, uint64_t most, uint64_t *value,
			    struct fl_error *err)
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

enum fl_code fl_field_real(const struct fl_record *line, const char *key, enum fl_presence presence,
			   double *value, struct fl_error *err)
{
	const char *text = fl_record_get(line, key);

	if (!text)
		return missing(key, presence, err);
	if (!fl_parse_real(text, value) || *value < 0)
		return fl_fail(err, FL_EDATA, "%s=%.40s is not a number of 0 or more", key, text);
	return FL_OK;
}

enum fl_code fl_field_checksum(const struct fl_record *line, const char *key,
			       enum fl_presence presence, uint64_t *value, struct fl_error *err)
{
	const char *text = fl_record_get(line, key);

	if (!text)
		return missing(key, presence, err);
	if (!fl_parse_checksum(text, value))
		return fl_fail(err, FL_EDATA, "%s=%.40s is not 16 hexadecimal digits", key, text);
	return FL_OK;
}

bool fl_field_yes(const struct fl_record *line, const char *key)
{
	return fl_text_is(fl_record_get(line, key), "yes");
}
