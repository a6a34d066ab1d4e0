#include "upkeep/run_folder.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "flow/coordinator/checkpoint.h"

char *fl_beside_state(const struct fl_state *state, const char *path)
{
	const char *log = state->log.path;

	return fl_format("%.*s%s", *path == '/' ? 0 : (int)(fl_path_name(log) - log), log, path);
}

static bool has_store(const struct fl_state *state, const char *name, const char *run)
{
	char *folder = fl_beside_state(state, name), *store = fl_run_store_folder(folder, run);
	const bool is_there = fl_is_folder(store);

	free(folder);
	free(store);
	return is_there;
}

/* The first release recorded no folder, so its runs are looked for right beside the state. */
char *fl_run_folder_of(struct fl_state *state, const char *run)
{
	const char *recorded = fl_run_folder_find(&state->tables, run);

	if (recorded)
		return fl_strdup(recorded);

	char *parent = fl_path_parent(state->log.path), found[NAME_MAX + 1];
	DIR *entries = opendir(parent);
	size_t count = 0;

	for (const struct dirent *entry; entries && (entry = readdir(entries));)
		if (*entry->d_name != '.' && has_store(state, entry->d_name, run) && !count++)
			snprintf(found, sizeof(found), "%s", entry->d_name);
	if (entries)
		closedir(entries);
	free(parent);
	return count == 1 ? fl_strdup(found) : NULL;
}
