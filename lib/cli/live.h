/* The options that make a command a rank of a live collective. */
#pragma once
#include "cli/endpoint.h"
#include "collective/live.h"

struct fl_cli_live {
	struct fl_endpoint endpoint;
	bool is_live; /* --server or --live was given. */
	const char *first_option; /* A given option that only a live call takes, or NULL. */
	/* The command sets the input, the output and its own part of the call. */
	struct fl_live live;
	bool no_sync;
	struct fl_client client;
	char *input, *output; /* With {rank} filled in. */
};

/* Its input is a zeroed struct fl_cli_live. */
extern const struct argp fl_live_argp;

/* Open the transport, learn the rank and fill it into the paths. Always call fl_cli_live_end. */
enum fl_code fl_cli_live_begin(struct fl_cli_live *options, struct fl_error *err) FL_MUST_USE;
/* Report the error, if any, close the transport and return the exit status. */
int fl_cli_live_end(struct fl_cli_live *options, enum fl_code code, const struct fl_error *err);
/* For a command that is not live: a usage error if it was given a live option. */
void fl_cli_live_refuse(const struct fl_cli_live *options);
