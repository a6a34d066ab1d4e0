/* Records from JSON: flat objects, one after another or in an array. Numbers keep their spelling,
 * and an array of any length takes the memory of one object. */
#pragma once
#include "record/record.h"
#include "record/source.h"

struct fl_json {
	struct fl_source *source;
	enum {
		FL_JSON_OUTSIDE,
		FL_JSON_BEFORE_ITEM,
		FL_JSON_AFTER_ITEM
	} position; /* Relative to the enclosing array. */
	struct fl_buffer item; /* The caller frees it. */
};

/* Whether a file with this first line is JSON, and not a list of ids such as [::1]:80. */
bool fl_json_starts(struct fl_line line);
/* *found is false at the end. A null is an empty value, and a lone value in the array an id. */
enum fl_code fl_json_next(struct fl_json *json, struct fl_record *record, bool *found,
			  struct fl_error *err) FL_MUST_USE;
/* Whether JSON allows `text` as a number. */
bool fl_json_is_number(const char *text);
