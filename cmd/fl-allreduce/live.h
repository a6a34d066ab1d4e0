/* fl-allreduce as a rank: from its parsed command line to its exit status. */
#pragma once
#include "cli/live.h"
#include "files.h"

int fl_allreduce_live(const struct fl_allreduce_command *command, struct fl_cli_live *options);
