/* Detecting an input's format from its content, and finding a table's header and separator. */
#pragma once
#include "record/input.h"
#include "record/source.h"

#define FL_TITLE_LINES_MAX 32

struct fl_form {
	enum fl_input_format format; /* Never FL_INPUT_AUTO. Every table is FL_INPUT_CSV. */
	char separator;
};

/* For a table, this also moves the source to its header. */
enum fl_code fl_form_detect(struct fl_source *source, const struct fl_input *input,
			    struct fl_form *form, struct fl_error *err) FL_MUST_USE;
/* Input that fits no other format is read as bare ids. Refuse a line that looks like more. */
enum fl_code fl_form_check_id(const char *line, const struct fl_key *keys,
			      struct fl_error *err) FL_MUST_USE;
/* Whether a word of `text` after its first is KEY=VALUE, for one of the `keys`. */
bool fl_form_hides_field(const char *text, const struct fl_key *keys);
