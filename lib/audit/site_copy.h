/* Checking a history against what a site kept of it: its receipts, and the entries that it saw. */
#pragma once
#include "audit/findings.h"

/* A receipt or an entry from the site's file. */
struct fl_copied_statement {
	uint32_t round;
	uint64_t token;
	bool is_receipt, has_counted;
	char sha256[FL_DIGEST_TEXT_SIZE], seen[FL_DIGEST_TEXT_SIZE];
};

struct fl_site_copy {
	char *path, *site; /* The site's id is NULL if the file has no line. */
	struct fl_copied_statement *items;
	size_t count, capacity;
	/* The rounds in which the site signed an update that counted, or that did not. */
	uint32_t counted, uncounted;
};

/* The caller frees the copy, on failure too. An entry that no admin validly signed is left out with
 * a warning, since a server could have made it up. A bad receipt is a failure. */
enum fl_code fl_site_copy_load(struct fl_site_copy *copy, struct fl_findings *findings,
			       struct fl_error *err) FL_MUST_USE;
void fl_site_copy_free(struct fl_site_copy *copy);
/* Call the first for each entry that has passed its checks, and the second after the last. */
enum fl_code fl_site_copy_check_round(struct fl_site_copy *copy, const struct fl_findings *findings,
				      struct fl_error *err) FL_MUST_USE;
enum fl_code fl_site_copy_check_rest(struct fl_site_copy *copy, const struct fl_findings *findings,
				     struct fl_error *err) FL_MUST_USE;
