/* The summary of an audited run, for readers who do not know flpipe. */
#pragma once
#include "audit/site_copy.h"

/* Who took part. Start it zeroed. */
struct fl_participation {
	void *sites; /* A tree for tsearch. */
	size_t erased; /* The updates whose receipts were erased. */
};

/* Count the updates of the newest entry. */
void fl_participation_add(struct fl_participation *participation,
			  const struct fl_findings *findings);
void fl_participation_free(struct fl_participation *participation);

void fl_audit_put_summary(struct fl_buffer *text, const struct fl_findings *findings,
			  const struct fl_participation *participation,
			  const struct fl_site_copy *copy);
