/* Live collectives on files. Each completes live->call with its kind and what the input tells. */
#pragma once
#include "collective/client.h"
#include "reduce/recipe.h"

struct fl_live {
	struct fl_client *client;
	struct fl_call call;
	const char *input; /* A path or "-". A fetch and a broadcast's receiver read none. */
	const char *output; /* NULL: standard output. */
	unsigned output_flags; /* enum fl_output_flags */
	const struct fl_observer *observer;
	struct fl_receipt receipt; /* Set by a call that succeeds. */
};

/* The recipe gives the rule, --only and --dtype. *checksum, unless NULL, gets the output's XXH3. */
enum fl_code fl_live_allreduce(struct fl_live *live, const struct fl_recipe *recipe,
			       uint64_t *checksum, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_live_broadcast(struct fl_live *live, struct fl_error *err) FL_MUST_USE;
/* With `into`, each rank's part goes to that path with {rank} filled in, and none to the output. */
enum fl_code fl_live_allgather(struct fl_live *live, const char *into,
			       struct fl_error *err) FL_MUST_USE;

/* `pattern` with {rank} filled in. The caller frees it. */
char *fl_rank_path(const char *pattern, uint32_t rank);
/* Make the call, and warn if the quorum closed without this rank. */
enum fl_code fl_live_call(struct fl_live *live, struct fl_payload *payload, struct fl_sink *sink,
			  struct fl_error *err) FL_MUST_USE;
