/* Which of a group's results the spool holds. The group's folder has a file for each, named by its
 * seq, and an empty marker, SEQ.gone, for the highest seq that was removed. */
#pragma once
#include "serve/core/disk_queue.h"
#include "serve/core/quota.h"

struct fl_kept_result {
	uint64_t seq;
	struct fl_disk_charge *charge;
};

struct fl_kept_results {
	struct fl_server *server;
	const char *name;
	struct fl_kept_result *kept; /* In rising order of seq. */
	size_t count, capacity;
	bool has_gone;
	uint64_t gone; /* The marker's seq. Those up to it are too old. */
	bool has_folder; /* Also true just before the folder is made. */
	bool is_inherited; /* An earlier server made the folder, and may not have synced it. */
	double used_at; /* Unix time. */
	struct fl_disk_queue disk; /* In order, since each job removes the marker of the last. */
	/* Queued removals of the whole folder. No write may start before they end. */
	size_t removals;
};

/* The name of a group's folder. The caller frees it. */
char *fl_group_folder_name(const char *group);
/* `name` must outlive the results. */
void fl_kept_results_init(struct fl_kept_results *results, struct fl_server *server,
			  const char *name);
/* Whether it has neither files nor jobs. */
bool fl_kept_results_is_empty(const struct fl_kept_results *results);
void fl_kept_results_free(struct fl_kept_results *results);

typedef struct fl_kept_results *fl_results_named(void *context, const char *name);
/* For each group's folder in the spool, fill the struct that `results_named` returns. This blocks
 * on the disk, and removes what a killed server left. */
enum fl_code fl_kept_results_load(struct fl_server *server, fl_results_named *results_named,
				  void *context, struct fl_error *err) FL_MUST_USE;

/* Note a use, and return the path of the result to read or write. The caller frees it. */
char *fl_kept_results_use(struct fl_kept_results *results, uint64_t seq);
bool fl_kept_results_has(const struct fl_kept_results *results, uint64_t seq);
/* Note a new result, take over its charge, and queue the removal of those beyond --retain. */
void fl_kept_results_add(struct fl_kept_results *results, uint64_t seq,
			 struct fl_disk_charge *charge);
/* Forget every result, and queue the removal of the folder. `request` may be NULL. */
void fl_kept_results_forget(struct fl_kept_results *results, struct fl_forget_request *request);
