/* What the sites of an unattended run may do among themselves. A site is a member of a run while
 * the run holds a letter to it that encloses FL_ALL_MODELS. */
#pragma once
#include "serve/mailbox/mailboxes.h"

/* Whether the site is a member. A coordinator, which is NULL, always is. */
bool fl_run_admits(const struct fl_mail_run *run, const char *site);
/* Answer a probe, or carry out a site's sweep. */
enum fl_code fl_shared_probe(struct fl_mail_peer *peer, const struct fl_record *line,
			     struct fl_error *err) FL_MUST_USE;
enum fl_code fl_shared_sweep(struct fl_mail_peer *peer, const struct fl_record *line,
			     struct fl_error *err) FL_MUST_USE;
