/* The sites that the server knows. A site is online from when it connects until it has been silent
 * for too long. A broken connection alone changes nothing, so a restart costs no contribution. */
#pragma once
#include "serve/mailbox/mailboxes.h"

enum fl_code fl_sites_open(struct fl_mailboxes *mailboxes, struct fl_error *err) FL_MUST_USE;
/* Queue the disk jobs that bring the state up to date. */
void fl_sites_stop(struct fl_mailboxes *mailboxes);
void fl_sites_free(struct fl_mailboxes *mailboxes);
void fl_sites_put_status(const struct fl_mailboxes *mailboxes, struct fl_buffer *lines);
/* Tell a new coordinator of every site. Later changes are sent as they happen. */
void fl_sites_announce(struct fl_mail_peer *coordinator);
/* Tell each coordinator with no letter waiting for the site that it has connected. The site may
 * have lost the orders that it acknowledged, as when its folder was restored. */
void fl_site_announce_return(const struct fl_mail_site *site);

struct fl_mail_site *fl_site_named(const struct fl_mailboxes *mailboxes, const char *id);
double fl_site_silence_limit(const struct fl_mail_site *site);
/* Make the peer the site that its first line describes. The caller awaits the disk jobs. */
enum fl_code fl_site_connect(struct fl_mail_peer *peer, const struct fl_record *line,
			     struct fl_error *err) FL_MUST_USE;
void fl_site_disconnect(struct fl_mail_peer *peer);
/* The site must have no peer. `request` may be NULL. */
void fl_site_forget(struct fl_mail_site *site, struct fl_forget_request *request);
/* Take in a kind=word line. */
enum fl_code fl_site_hear(struct fl_mail_site *site, const struct fl_record *line,
			  struct fl_error *err) FL_MUST_USE;
