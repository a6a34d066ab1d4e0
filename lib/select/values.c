#include "select/values.h"

#include "base/text.h"

static const char *spell(const char *text, enum fl_value_kind kind, char room[FL_NUMBER_SIZE])
{
	const bool is_positive = kind == FL_VALUE_POSITIVE || kind == FL_VALUE_PERIOD;
	uint64_t count;
	double real;
	bool yes;

	if (kind == FL_VALUE_COUNT)
		return fl_parse_count(text, &count) ? fl_print_u64(room, count) : NULL;
	if (kind == FL_VALUE_YES_OR_NO)
		return !fl_parse_yes(text, &yes) ? NULL : yes ? "yes" : "no";
	if (!fl_parse_real(text, &real)) {
		if ((kind != FL_VALUE_SECONDS && kind != FL_VALUE_PERIOD) ||
		    !fl_parse_time(text, &real))
			return NULL;
		text = fl_print_real(room, real);
	}
	/* The bounds keep every product and sum of these figures finite. */
	if (real > 1e100 || real < (kind == FL_VALUE_REAL ? -1e100 : is_positive ? 1e-100 : 0))
		return NULL;
	return text;
}

enum fl_code fl_value_check(struct fl_field *field, enum fl_value_kind kind,
			    char room[FL_NUMBER_SIZE], struct fl_error *err)
{
	static const char *const wanted[] = {
		[FL_VALUE_REAL] = "a number within 1e100 of 0",
		[FL_VALUE_COUNT] = "a whole number from 0 to 2^53",
		[FL_VALUE_SECONDS] = "a number of seconds from 0 to 1e100",
		[FL_VALUE_PERIOD] = "a number of seconds from 1e-100 to 1e100",
		[FL_VALUE_NOT_NEGATIVE] = "a number from 0 to 1e100",
		[FL_VALUE_POSITIVE] = "a number from 1e-100 to 1e100",
		[FL_VALUE_YES_OR_NO] = "yes or no",
	};
	const char *spelling = spell(field->value, kind, room);

	if (!spelling)
		return fl_fail(err, FL_EDATA, "%s: \"%.40s\" is not %s", field->key, field->value,
			       wanted[kind]);
	field->value = spelling;
	return FL_OK;
}

enum fl_code fl_record_check_id(const struct fl_record *record, const char **id,
				struct fl_error *err)
{
	*id = fl_record_get(record, "id");
	if (!*id)
		return fl_fail(err, FL_EDATA, "the row has no id");
	for (size_t i = 0; i < record->count; i++)
		if (record->fields[i].key[0] == '@')
			return fl_fail(err, FL_EDATA, "%s: a key may not start with @",
				       record->fields[i].key);
	return fl_id_check(*id, err);
}
