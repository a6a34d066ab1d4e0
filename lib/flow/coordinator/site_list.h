/* Finding out which sites the server knows, and waiting for those that are absent. */
#pragma once
#include "flow/coordinator/run.h"

struct fl_site_list {
	struct fl_buffer rows; /* All sites that the server knows, as rows for fl_register. */
	struct fl_buffer ids, online; /* The wanted sites' ids, and those that are online. */
};

/* Fill a zeroed list. An empty `wanted` means all. Without a server the list stays empty. Free it,
 * on failure too. */
enum fl_code fl_site_list_load(struct fl_site_list *list, struct fl_run *run,
			       const struct fl_names *wanted, struct fl_error *err) FL_MUST_USE;
void fl_site_list_free(struct fl_site_list *list);
/* Append the ids of --sites, or else of all sites that the server knows, each with a NUL. */
enum fl_code fl_run_list_sites(struct fl_run *run, struct fl_buffer *ids,
			       struct fl_error *err) FL_MUST_USE;

/* Name those of `sites` that are not among the ids: in the error's message, or as progress. */
void fl_name_absent_sites(struct fl_error *err, const struct fl_names *sites,
			  const struct fl_buffer *online);
void fl_run_show_wait(const struct fl_run *run, const struct fl_names *sites,
		      const struct fl_buffer *present);

/* Wait until then, or for news from the server. No task may be running. */
enum fl_code fl_run_idle(struct fl_run *run, double until, struct fl_error *err) FL_MUST_USE;
/* The same, within a wait for clients that lasts from `began` to `end`. */
enum fl_code fl_run_pause(struct fl_run *run, double began, double end,
			  struct fl_error *err) FL_MUST_USE;
/* Wait for sites that the server has never seen, for `patience` or --wait, whichever is shorter. */
enum fl_code fl_run_await_sites(struct fl_run *run, const struct fl_names *sites, double patience,
				struct fl_error *err) FL_MUST_USE;
