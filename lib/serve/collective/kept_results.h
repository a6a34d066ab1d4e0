/* Which of a group's results the spool holds. Its folder has a file for each, named by the seq,
 * and an empty SEQ.gone for the highest number that was cleared away. */
#pragma once
#include "serve/core/disk_queue.h"
struct fl_kept_results {
	struct fl_server *server;
	const char *name;
	uint64_t *seqs; /* Rising. */
	size_t count, capacity;
	bool has_gone;
	uint64_t gone; /* Numbers up to this one are too old. */
	bool has_folder; /* Or is about to. */
	bool is_inherited; /* From a server that may have been killed before it synced the folder.
			    */
	double used_at; /* Unix time. */
	struct fl_disk_queue disk; /* In order, since each job removes the marker of the last. */
	size_t removals; /* Among those. Nothing may be written until they are done. */
};

/* The name of a group's folder. The caller frees it. */
char *fl_group_folder_name(const char *group);
/* It keeps `name`. */
void fl_kept_results_init(struct fl_kept_results *results, struct fl_server *server,
			  const char *name);
/* Whether it has neither files nor jobs. */
bool fl_kept_results_is_empty(const struct fl_kept_results *results);
void fl_kept_results_free(struct fl_kept_results *results);

/* Fill the shelf that `shelf_named` gives for each folder in the spool. It waits for the
 * disk, and clears what a killed server left. */
enum fl_code fl_kept_results_load(struct fl_server *server,
				  struct fl_kept_results *(*results_named)(void *context,
									   const char *name),
				  void *context, struct fl_error *err) FL_MUST_USE;

/* The path of a result that is to be read or written, which counts as a use. The caller frees it.
 */
char *fl_kept_results_use(struct fl_kept_results *results, uint64_t seq);
bool fl_kept_results_has(const struct fl_kept_results *results, uint64_t seq);
/* Note a new file, and have those beyond --retain removed. */
void fl_kept_results_add(struct fl_kept_results *results, uint64_t seq);
/* Empty it, and have its folder removed. `asker` may be NULL. */
void fl_kept_results_forget(struct fl_kept_results *results, struct fl_forget_request *request);
