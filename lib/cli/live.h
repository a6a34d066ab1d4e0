/* The options that make a command a rank of a live collective. */
#pragma once
#include "cli/endpoint.h"
#include "collective/live.h"

struct fl_cli_live {
	struct fl_endpoint endpoint;
	bool is_live; /* --server or --live was given. */
	const char *first_option; /* The first that only a live call takes, or NULL. */
	struct fl_live live; /* The command sets input, output and what is its own of the call. */
	bool no_sync;
	struct fl_client client;
	char *input, *output; /* With {rank} filled in. */
};

/* Its input is a zeroed struct fl_cli_live. */
extern const struct argp fl_live_argp;

/* Open the transport, learn the rank and fill it into the paths. Always call fl_cli_live_end. */
enum fl_code fl_cli_live_begin(struct fl_cli_live *options, struct fl_error *err) FL_MUST_USE;
/* Returns the exit status. */
int fl_cli_live_end(struct fl_cli_live *options, enum fl_code code, const struct fl_error *err);
/* For a command that is not live: a usage error if it was given a live option. */
void fl_cli_live_refuse(const struct fl_cli_live *options);
