/* Finding a table's header and separator, below whatever title it has. */
#pragma once
#include "record/input.h"
#include "record/source.h"

/* The separator that Excel's line "sep=;" names, or 0 for any other line. */
char fl_header_named_separator(struct fl_line line);

/* Move the source to the header: the early row that names the most `keys`, under one of the
 * `separators`. Where no row names any, *separator is 0, and the source stays before them. */
enum fl_code fl_header_find(struct fl_source *source, const struct fl_key *keys,
			    const char *separators, char *separator,
			    struct fl_error *err) FL_MUST_USE;
