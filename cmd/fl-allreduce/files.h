/* fl-allreduce on files: from its parsed command line to its exit status. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

#include "cli/records.h"
#include "reduce/files.h"

struct fl_allreduce_command {
	struct fl_recipe recipe;
	struct fl_reduction reduction;
	char **files;
	size_t file_count;
	char *weights; /* It is split in place. */
	const char *from;
	enum fl_input_format input_format;
	struct fl_listing listing;
	bool summary, explain, no_sync;
};

int fl_allreduce_files(struct fl_allreduce_command *command);
