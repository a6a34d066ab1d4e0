/* Checks of the values in a client's row or a report. The messages name the key, not the place. */
#pragma once
#include "base/error.h"
#include "base/number.h"
#include "record/record.h"

enum fl_value_kind {
	FL_VALUE_REAL,
	FL_VALUE_COUNT,
	FL_VALUE_SECONDS,
	FL_VALUE_PERIOD, /* Seconds, over 0. */
	FL_VALUE_NOT_NEGATIVE,
	FL_VALUE_POSITIVE,
	FL_VALUE_YES_OR_NO,
};

/* Check the value, and replace it by its stored spelling, which may live in `room`. */
enum fl_code fl_value_check(struct fl_field *field, enum fl_value_kind kind,
			    char room[FL_NUMBER_SIZE], struct fl_error *err) FL_MUST_USE;
/* Check that the record has a valid id, and no key that starts with @, which the log reserves. */
enum fl_code fl_record_check_id(const struct fl_record *record, const char **id,
				struct fl_error *err) FL_MUST_USE;
