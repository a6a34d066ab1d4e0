/* Long options are spelled out. Were "--frac" taken for --fraction, as getopt would take it, the
 * next release's --fracture would break the script that said so. */
#pragma once
#include <argp.h>

/* Exit 64 if a word of the command line is only the start of a long option's name. */
void fl_cli_check_spelling(const struct argp *argp, int argc, char **argv);
