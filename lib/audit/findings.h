/* The audit of one run: what its checks share, and what they have found so far. */
#pragma once
#include "audit/history.h"
#include "audit/options.h"
#include "state/state.h"

/* An update that counted in a round, as its receipt tells of it. */
struct fl_audited_update {
	char *site; /* NULL if the receipt was erased. */
	double weight, epsilon, delta; /* The last two are NaN unless the site has a budget. */
	char receipt[FL_DIGEST_TEXT_SIZE], sha256[FL_DIGEST_TEXT_SIZE];
};

struct fl_audited_entry {
	char sha256[FL_DIGEST_TEXT_SIZE], result[FL_DIGEST_TEXT_SIZE];
};

struct fl_findings {
	const struct fl_audit_options *options;
	struct fl_state *state;
	const char *run;
	struct fl_signers signers;
	X509_CRL *revoked; /* May be NULL. */

	/* The entries that have passed their checks, by round. The first is the plan's. */
	struct fl_audited_entry *entries;
	uint32_t count;
	struct fl_statement plan, previous, entry; /* The first entry, and the newest two. */
	struct fl_audited_update *updates; /* Those of `entry`, in the order of their use. */
	size_t update_count;
	struct fl_buffer admins; /* Who has signed entries, between commas. */
	uint32_t steered; /* The rounds whose clip or rate was not the plan's. */

	uint32_t recomputed;
	char *best; /* Which round's model was kept as the best, in words; or NULL. */
	/* The audit's outcome if no check fails: it names the first kept file that is gone, or else
	 * says that a round could not be recomputed. */
	struct fl_error gap;
};

/* The round of the newest entry. */
static inline uint32_t fl_findings_round(const struct fl_findings *findings)
{
	return findings->count - 1;
}
