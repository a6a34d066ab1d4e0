/* A command line as argp is to see it, with each --options FILE replaced by the options in FILE. */
#pragma once
#include <argp.h>

#include "base/error.h"

struct fl_given_option {
	const struct argp_option *option;
	const char *value; /* "" for an option that takes none. */
	/* For one from a file: the word that stands for it, and "FILE:LINE". Else both are NULL. */
	char *word, *place;
};

struct fl_command_line {
	char **words; /* They end with NULL. */
	struct fl_given_option *given; /* In order. */
	size_t word_count, given_count, word_room, given_room;
};

/* Fill a zeroed `line`, which borrows the words of `argv`. An abbreviated long option is FL_EUSAGE:
 * if "--frac" were taken for --fraction, as getopt would take it, a later release's --fracture
 * would break the script that used it. */
enum fl_code fl_command_line_read(struct fl_command_line *line, const struct argp *argp,
				  char **argv, struct fl_error *err) FL_MUST_USE;
/* The last value of an option such as "--rounds" or "-k", or NULL if it was not given. */
const char *fl_command_line_value(const struct fl_command_line *line, const char *flag);
/* "FILE:LINE" if this very word came from a file, else NULL. */
const char *fl_command_line_place(const struct fl_command_line *line, const char *word);
void fl_command_line_free(struct fl_command_line *line);
