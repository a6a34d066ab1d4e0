#include "record/bare_ids.h"

#include "base/text.h"

struct trial {
	const char *next; /* The first line that has not come back as it is. */
	bool has_strayed;
};

static enum fl_code compare(void *context, struct fl_record *record, struct fl_error *err)
{
	struct trial *trial = context;
	const char *id = fl_record_get(record, "id");

	if (!id)
		return fl_fail(err, FL_EDATA, "no id");
	trial->has_strayed |= !fl_text_starts(trial->next, id) || trial->next[strlen(id)] != '\n';
	if (!trial->has_strayed)
		trial->next += strlen(id) + 1;
	return FL_OK;
}

const char *fl_bare_ids_misread(const struct fl_buffer *lines, const struct fl_key *keys)
{
	const struct fl_input input = { .text = lines, .keys = keys };
	struct trial trial = { fl_buffer_text(lines) };
	struct fl_error refusal;

	if (fl_read_records(&input, compare, &trial, &refusal) != FL_OK)
		return NULL;
	return *trial.next ? trial.next : NULL;
}
