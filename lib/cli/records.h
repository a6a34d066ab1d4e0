/* The options of commands that read or print records. */
#pragma once
#include <argp.h>

#include "record/reader.h"
#include "record/writer.h"

/* --encoding. Its input is a const char *, which it sets. */
extern const struct argp fl_encoding_argp;
/* --input-format and --encoding. Its input is a struct fl_input, whose observer it sets too. */
extern const struct argp fl_input_argp;
/* --format and --fields. Its input is a struct fl_listing. */
extern const struct argp fl_listing_argp;

/* Check an option's comma-separated keys, and append each to `keys` with its NUL. An alias of a key
 * in `known` is replaced by that key's name. Both `known` and `keys` may be NULL. */
void fl_cli_keys(const char *flag, const char *text, const struct fl_key *known,
		 struct fl_buffer *keys);
/* Print whole record lines on stdout, as the listing asks. */
void fl_cli_print_lines(const struct fl_buffer *lines, const struct fl_listing *listing);
