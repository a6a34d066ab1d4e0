/* Which of a group's results the spool holds. Its folder has a file for each, named by the seq,
 * and an empty SEQ.gone for the highest number that was cleared away. */
#pragma once
#include <stdint.h>

#include "serve/server.h"

struct fl_shelf {
	uint64_t *kept; /* Rising. */
	size_t count, capacity;
	bool has_gone;
	uint64_t gone; /* Numbers up to this one are too old. */
};

/* The name of a group's folder, and the path of a result in it. The caller frees both. */
char *fl_shelf_name(const char *group);
char *fl_shelf_path(const struct fl_server *server, const char *name, uint64_t seq);

/* Fill the shelf that `shelf_named` gives for each folder in the spool. It waits for the
 * disk, and clears what a killed server left. */
enum fl_code fl_shelves_load(struct fl_server *server,
			     struct fl_shelf *(*shelf_named)(void *context, const char *name),
			     void *context, struct fl_error *err) FL_MUST_USE;

bool fl_shelf_has(const struct fl_shelf *shelf, uint64_t seq);
/* Note a new file, and have those beyond --retain removed. */
void fl_shelf_add(struct fl_shelf *shelf, struct fl_server *server, const char *name, uint64_t seq);
void fl_shelf_free(struct fl_shelf *shelf);
