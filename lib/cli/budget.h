/* The options of a privacy budget. The input of each parser is a struct fl_budget. */
#pragma once
#include <argp.h>

#include "privacy/release.h"

/* --ledger, --epsilon and --delta. */
extern const struct argp fl_budget_argp;
/* Those, with --population and --clip-quantile, for whoever combines many clients. */
extern const struct argp fl_central_budget_argp;
