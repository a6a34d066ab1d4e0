/* Reading the fields of a record as numbers, checksums and flags. */
#pragma once
#include "record/record.h"

enum fl_presence {
	FL_OPTIONAL, /* Without the field, *value stays as it was. */
	FL_REQUIRED,
};

/* Each of these parses the value of `key`, or fails with FL_EDATA and names the field. */
enum fl_code fl_field_count(const struct fl_record *line, const char *key,
			    enum fl_presence presence, uint64_t most, uint64_t *value,
			    struct fl_error *err) FL_MUST_USE;
/* The number must be finite and not negative. */
enum fl_code fl_field_real(const struct fl_record *line, const char *key, enum fl_presence presence,
			   double *value, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_field_checksum(const struct fl_record *line, const char *key,
			       enum fl_presence presence, uint64_t *value,
			       struct fl_error *err) FL_MUST_USE;
/* Whether the field is there and says yes. */
bool fl_field_yes(const struct fl_record *line, const char *key);
