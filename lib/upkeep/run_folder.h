/* Finding the folders of a state's runs. */
#pragma once
#include "state/state.h"

/* The path of the run's folder from the state's own, or its absolute path if it lies elsewhere.
 * NULL if it is not known. The caller frees it. */
char *fl_run_folder_of(struct fl_state *state, const char *run);
/* Such a path as seen from the working directory. The caller frees it. */
char *fl_beside_state(const struct fl_state *state, const char *path);
