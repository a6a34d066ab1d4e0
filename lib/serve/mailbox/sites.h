/* The sites that the server knows. One is online from when it connects until it has been silent
 * for too long. A broken connection alone changes nothing, so a restart costs no contribution. */
#pragma once
#include "serve/mailbox/mailboxes.h"

enum fl_code fl_sites_open(struct fl_mailboxes *mailboxes, struct fl_error *err) FL_MUST_USE;
/* Leave chores that bring the state up to date. */
void fl_sites_stop(struct fl_mailboxes *mailboxes);
void fl_sites_free(struct fl_mailboxes *mailboxes);
void fl_sites_put_status(const struct fl_mailboxes *mailboxes, struct fl_buffer *lines);
/* Tell a coordinator of each. It hears of later changes by itself. */
void fl_sites_announce(struct fl_mail_peer *coordinator);

struct fl_mail_site *fl_site_named(const struct fl_mailboxes *mailboxes, const char *id);
double fl_site_silence_limit(const struct fl_mail_site *site);
/* Make the visitor the site that its first line describes, leaving chores for it to await. */
enum fl_code fl_site_connect(struct fl_mail_peer *peer, const struct fl_record *line,
			     struct fl_error *err) FL_MUST_USE;
void fl_site_disconnect(struct fl_mail_peer *peer);
/* It has no visitor, and `asker` may be NULL. */
void fl_site_forget(struct fl_mail_site *site, struct fl_forget_request *request);
/* Take in a kind=word line. */
enum fl_code fl_site_hear(struct fl_mail_site *site, const struct fl_record *line,
			  struct fl_error *err) FL_MUST_USE;
