/* The options that choose a cohort for testing. */
#pragma once
#include <argp.h>

/* --deviation, --confidence and --cover. Its input is a struct fl_select_options, whose demands
 * the caller frees. */
extern const struct argp fl_testing_argp;
