#include "record/samples.h"

#include "base/number.h"
#include "base/text.h"
#include "record/columns.h"

size_t fl_samples_rank(const char *key)
{
	static const struct fl_key names[] = { { "size" },
					       { "num_samples",
						 "n_samples n_examples sample_count" },
					       { "num_examples" },
					       { "samples" },
					       { 0 } };
	const struct fl_key *name = fl_key_find(names, key);

	return name ? (size_t)(name - names) + 1 : 0;
}

const char *fl_samples_settle(struct fl_record *record)
{
	const char *samples = fl_record_get(record, "samples"), *ignored = NULL;
	uint64_t count, given;

	if (fl_record_get(record, "weight"))
		return NULL;
	for (const struct fl_field *field = record->fields; field < record->fields + record->count;
	     field++) {
		if (!fl_parse_count(field->value, &count))
			continue;
		if (fl_samples_rank(field->key) && !samples) {
			fl_record_set(record, "samples", samples = field->value);
			ignored = NULL;
		} else if (fl_samples_rank(field->key)) {
			if (fl_parse_count(samples, &given) && given != count)
				return field->key;
		} else if (!samples && (fl_text_ends(field->key, "samples") ||
					fl_text_ends(field->key, "examples"))) {
			ignored = field->key;
		}
	}
	return ignored;
}
