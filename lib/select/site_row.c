#include "select/site_row.h"

#include "base/text.h"

enum fl_code fl_gather_site(struct fl_buffer *rows, const char *id, const char *keys,
			    bool is_online, struct fl_error *err)
{
	const size_t size = strlen(keys);
	char line[FL_SITE_KEYS_MAX + 1];
	struct fl_record record;

	if (size > FL_SITE_KEYS_MAX || !fl_utf8_valid(keys, size))
		return fl_fail(err, FL_EDATA, "a site's keys must be UTF-8 of at most %d bytes",
			       FL_SITE_KEYS_MAX);
	memcpy(line, keys, size + 1);
	FL_TRY(fl_record_parse(&record, line, FL_KEYS_MAX - 2, err));
	if (fl_record_get(&record, "id") || fl_record_get(&record, "online") ||
	    fl_record_get(&record, "@"))
		return fl_fail(err, FL_EDATA, "id=, online= and @= are not for a site to set");
	fl_record_set(&record, "id", id);
	fl_record_set(&record, "online", is_online ? "yes" : "no");
	return fl_gather_client(rows, &record, err);
}
