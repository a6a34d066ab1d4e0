/* The options of a plan that say which sites do what, and what they can trust. */
#pragma once
#include "cli/cli.h"

/* The places in --help of fl-run's own groups. */
enum {
	FL_HELP_WORKFLOWS = 2,
	FL_HELP_HERE,
	FL_HELP_SITES,
	FL_HELP_RESULTS,
	FL_HELP_HOOKS = FL_HELP_UPDATES + 1,
};

/* Its input is a struct fl_plan. */
extern const struct argp fl_site_options_argp;
