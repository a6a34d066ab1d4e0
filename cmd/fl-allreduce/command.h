/* fl-allreduce's parsed command line, and its two modes: on files, and as a live rank. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "cli/live.h"
#include "cli/records.h"
#include "privacy/release.h"
#include "reduce/files.h"

struct fl_allreduce_command {
	struct fl_recipe recipe;
	struct fl_reduction reduction;
	struct fl_budget budget;
	uint32_t round; /* Under a budget, or 0. */
	char **files;
	size_t file_count;
	char *weights; /* It is split in place. */
	const char *from;
	struct fl_input records; /* How to read `from`. */
	struct fl_listing listing;
	bool summary, explain, no_sync;
};

/* Each returns the exit status. */
int fl_allreduce_files(struct fl_allreduce_command *command);
int fl_allreduce_live(const struct fl_allreduce_command *command, struct fl_cli_live *options);

/* private.c. The first exits on a mistake. The second appends the fields that --summary gains. */
void fl_allreduce_check_budget(const struct fl_allreduce_command *command);
enum fl_code fl_allreduce_privately(const struct fl_allreduce_command *command,
				    struct fl_reduce_result *result, struct fl_buffer *figures,
				    struct fl_error *err) FL_MUST_USE;

/* A writer to stdout with these keys, which end with NULL. Exits if --fields names another. */
struct fl_writer *fl_allreduce_writer(const struct fl_listing *listing, const char *const *keys);
/* Append the --summary fields that both modes print. --from accepts them as an input's record. */
void fl_put_summary(struct fl_buffer *line, const char *model, double weight, uint64_t checksum);
