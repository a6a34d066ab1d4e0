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

	struct fl_audited_entry *entries; /* Those that hold, by round. The first is the plan's. */
	uint32_t count;
	struct fl_statement plan, previous, entry; /* The last is the newest that holds. */
	struct fl_audited_update *updates; /* Those of that entry, in the order of their use. */
	size_t update_count;
	struct fl_buffer admins; /* Who has signed entries, between commas. */
	uint32_t steered; /* The rounds whose clip or rate was not the plan's. */

	uint32_t recomputed;
	char *best; /* Which round's model was kept as the best, in words; or NULL. */
	struct fl_error gap; /* The first file that is gone, or else round that cannot be redone. */
};

/* The round of the newest entry. */
static inline uint32_t fl_findings_round(const struct fl_findings *findings)
{
	return findings->count - 1;
}
