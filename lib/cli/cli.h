/* What every command shares: its start, its messages and its exit status. */
#pragma once
#include <argp.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Call first. Parses the command line, prints one line and exits 64 on a mistake, and arranges for
 * a failed write to stdout to be reported at exit. Each argp numbers its own long options from
 * FL_FIRST_KEY: argp keeps the children's keys apart. */
#define FL_FIRST_KEY 0x100
void fl_cli_parse(const struct argp *argp, char **argv, void *input);
/* After that: the last value of an option such as "--rounds" or "-k", "" if it takes none, or NULL
 * if it was not given. */
const char *fl_cli_given(const char *flag);

/* The places in --help of the options that commands share. A command's own groups go between. */
enum {
	FL_HELP_COHORT = 10,
	FL_HELP_CLOSE = 20,
	FL_HELP_REDUCE = 30,
	FL_HELP_UPDATES = 31,
	FL_HELP_BUDGET = 40,
	FL_HELP_LIVE = 50,
	FL_HELP_CONNECTIONS = 60,
	FL_HELP_RECORDS = 70,
	FL_HELP_GENERAL = -1, /* The last. */
};

/* Print "fl-NAME: message" on stderr. */
void fl_cli_say(const char *format, ...) FL_PRINTF(1, 2);
/* Print the message and exit 64. For argp parsers too, in place of argp_error. */
_Noreturn void fl_cli_usage(const char *format, ...) FL_PRINTF(1, 2);
/* Print the error unless `code` is FL_OK, and return the exit status. */
int fl_cli_status(enum fl_code code, const struct fl_error *err);

/* Warnings on stderr, and a progress line there if it is a terminal and the work is long. */
extern const struct fl_observer fl_cli_observer;

/* An option's value, or a usage error that names `flag` (such as "--quorum"). */
uint64_t fl_cli_count(const char *flag, const char *text, uint64_t least, uint64_t most);
double fl_cli_real(const char *flag, const char *text, double least, double most);
double fl_cli_sample_rate(const char *text);
double fl_cli_time(const char *flag, const char *text);
uint64_t fl_cli_size(const char *flag, const char *text);
/* The index of `text` in `names`, which end with NULL. */
int fl_cli_choice(const char *flag, const char *text, const char *const *names);
/* A variable's value, or NULL if it is unset or empty. */
const char *fl_cli_env(const char *name);

/* --no-sync. Its input is a bool, which it sets. */
extern const struct argp fl_no_sync_argp;
/* --options FILE, which fl_cli_parse carries out. It has no input. */
extern const struct argp fl_options_file_argp;
