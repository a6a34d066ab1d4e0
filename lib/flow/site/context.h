/* A site at work: what the parts of its agent share. */
#pragma once
#include "flow/site/folder.h"
#include "flow/site/options.h"
#include "flow/task/digests.h"

struct fl_site {
	const struct fl_site_options *options;
	char *home; /* The folder of --dir. */
	struct fl_site_folder folder;
	struct fl_mail_client client;
	struct fl_signers admins; /* Those who have signed orders. */
	struct fl_digests digests;
	struct fl_buffer word; /* The last kind=word line, to repeat after connecting again. */
	char *word_run; /* The run that it is about. */
	struct fl_ledger *ledger; /* NULL without --ledger. */
	bool needs_pruning;
};
