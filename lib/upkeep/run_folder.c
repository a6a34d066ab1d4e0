#include "upkeep/run_folder.h"

#include <glob.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "flow/coordinator/checkpoint.h"

char *fl_beside_state(const struct fl_state *state, const char *path)
{
	const char *log = state->log.path;

	return fl_format("%.*s%s", *path == '/' ? 0 : (int)(fl_path_name(log) - log), log, path);
}

/* The first release recorded no folder, so its runs are looked for right beside the state. */
char *fl_run_folder_of(struct fl_state *state, const char *run)
{
	const char *recorded = fl_run_folder_find(&state->tables, run);

	if (recorded)
		return fl_strdup(recorded);

	char *any = fl_beside_state(state, "*"), *pattern = fl_run_store_folder(any, run),
	     *folder = NULL;
	glob_t found;

	if (glob(pattern, 0, NULL, &found) == 0 && found.gl_pathc == 1) {
		const char *name = found.gl_pathv[0] + strlen(any) - 1;

		folder = fl_strndup(name, strcspn(name, "/"));
	}
	globfree(&found);
	free(any);
	free(pattern);
	return folder;
}
