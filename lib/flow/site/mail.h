/* A site's exchanges with the server. Each call may be repeated after the link has broken. */
#pragma once
#include "flow/site/folder.h"
#include "flow/site/options.h"

struct fl_site {
	const struct fl_site_options *options;
	char *home; /* The folder of --dir. */
	struct fl_site_folder folder;
	struct fl_mail_client client;
	struct fl_buffer word; /* The last kind=word line, to repeat after connecting again. */
	struct fl_ledger *ledger; /* NULL without --ledger. */
	bool needs_pruning;
};

/* Act on the server's next notice. FL_NO if there is none. Orders are acknowledged once they and
 * their models are stored. */
enum fl_code fl_site_take_notice(struct fl_site *site, struct fl_error *err) FL_MUST_USE;
/* Send each result that has not been sent, after its model. FL_NO if a model was lost, so that
 * its task is to be done again. */
enum fl_code fl_site_send_results(struct fl_site *site, struct fl_error *err) FL_MUST_USE;

/* What a site tells the server that it is doing, for fl-status. Any field may be zero. */
struct fl_site_word {
	const char *action, *error;
	uint32_t round;
	bool is_done;
};

/* Send the word now if the link is up, and again after each connection. */
enum fl_code fl_site_send_word(struct fl_site *site, const struct fl_mail_item *run,
			       struct fl_site_word word, struct fl_error *err) FL_MUST_USE;
/* The address of the run's item with this name. */
struct fl_mail_item fl_site_run_item(const struct fl_site_run *run, const char *name);
