/* The command line of fl-status. */
#pragma once
#include "cli/endpoint.h"
#include "cli/state.h"
#include "record/writer.h"
#include "rounds/query.h"

enum status_mode {
	MODE_SUMMARY,
	MODE_ROUNDS,
	MODE_REPORTS,
	MODE_RUNS,
	MODE_PLOT,
	MODE_TENSORBOARD,
	MODE_CHECK,
	MODE_PROMETHEUS
};

struct status_options {
	enum status_mode mode;
	const char *output; /* The file of --plot, or the folder of --tensorboard. */
	bool follows, joins_seeds, wants_prometheus;
	const char *const *paths; /* The states: the operands, or else the one of -s. */
	size_t path_count;
	struct fl_status_query query;
	struct fl_state_options state;
	struct fl_listing listing;
	struct fl_endpoint endpoint;
};

/* Its input is a zeroed struct status_options. */
extern const struct argp status_argp;

/* The keys that the mode's records have of their own, separated by spaces. */
const char *status_known_keys(const struct status_options *options);
/* FL_EUSAGE if the options name a key that is unknown, and that no record so far has had. */
enum fl_code status_check_keys(const struct status_options *options,
			       struct fl_error *err) FL_MUST_USE;
