/* The options of fl-site(1). */
#pragma once
#include "net/dial.h"
#include "privacy/release.h"

struct fl_site_options {
	const struct fl_endpoint *endpoint;
	const char *id; /* NULL: the name in the kit. */
	const char *folder; /* NULL: ID.site. */
	const char *keys; /* The site's fields for the registry, as one line. */
	const char *own_model; /* May be NULL. */
	const char **sendable; /* The globs of --send, ending with NULL. */
	const char **runs; /* The globs of --allow-runs, ending with NULL. */
	struct fl_buffer admins; /* The names of --allow-admins, between commas. */
	const char *approve; /* A command for the shell, or NULL. */
	unsigned shared_lines; /* --share-log */
	char *const *trainer;
	double silence, time_limit; /* 0: the default. */
	bool is_resident, is_once, preempts, queues, is_private, is_secure;
	size_t min_sites; /* 0: the default. */
	struct fl_budget budget;
	struct fl_recipe guard; /* The budget's clip and noise. */
	unsigned output_flags; /* enum fl_output_flags */
	int stop; /* The site ends when this descriptor is readable. */
	const struct fl_observer *observer;
};
