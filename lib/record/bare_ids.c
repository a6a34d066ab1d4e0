#include "record/bare_ids.h"

#include "base/text.h"

struct round_trip {
	const char *next; /* The first line that has not been read back unchanged. */
	bool has_differed;
};

static enum fl_code compare(void *context, struct fl_record *record, struct fl_error *err)
{
	struct round_trip *round_trip = context;
	const char *id = fl_record_get(record, "id");

	if (!id)
		return fl_fail(err, FL_EDATA, "no id");
	round_trip->has_differed |=
		!fl_text_starts(round_trip->next, id) || round_trip->next[strlen(id)] != '\n';
	if (!round_trip->has_differed)
		round_trip->next += strlen(id) + 1;
	return FL_OK;
}

const char *fl_bare_ids_misread(const struct fl_buffer *lines, const struct fl_key *keys)
{
	const struct fl_input input = { .text = lines, .keys = keys };
	struct round_trip round_trip = { fl_buffer_text(lines) };
	struct fl_error refusal;

	if (fl_read_records(&input, compare, &round_trip, &refusal) != FL_OK)
		return NULL;
	return *round_trip.next ? round_trip.next : NULL;
}
