#include "serve/mailbox/shared.h"

#include "record/field.h"
#include "serve/mailbox/runs.h"
#include "serve/mailbox/sites.h"

bool fl_run_admits(const struct fl_mail_run *run, const char *site)
{
	return !site || fl_run_encloses(run, site, FL_ALL_MODELS);
}

/* *run is the one that the line names, or NULL unless it is open to the peer. */
static enum fl_code find_run(const struct fl_mail_peer *peer, const struct fl_record *line,
			     struct fl_mail_run **run, struct fl_error *err)
{
	struct fl_mail_item address = { .run = fl_record_get(line, "run") };

	FL_TRY(fl_field_checksum(line, "token", FL_REQUIRED, &address.token, err));
	*run = fl_run_of(peer->mailboxes, &address);
	if (*run && (peer->site ? !fl_run_admits(*run, peer->site->id) : *run != peer->run))
		*run = NULL;
	return FL_OK;
}

enum fl_code fl_shared_probe(struct fl_mail_peer *peer, const struct fl_record *line,
			     struct fl_error *err)
{
	const struct fl_mail_site *site =
		fl_site_named(peer->mailboxes, fl_record_get(line, "site"));
	struct fl_mail_run *run;

	FL_TRY(find_run(peer, line, &run, err));
	fl_mail_peer_reply(peer, !run ? FL_MAIL_STALE :
				 site && site->is_online && fl_run_admits(run, site->id) ?
					FL_MAIL_DONE :
					FL_MAIL_ABSENT);
	return FL_OK;
}

enum fl_code fl_shared_sweep(struct fl_mail_peer *peer, const struct fl_record *line,
			     struct fl_error *err)
{
	struct fl_mail_run *run;

	FL_TRY(find_run(peer, line, &run, err));
	if (run)
		fl_run_sweep_own(peer->mailboxes, run, peer->site->id, fl_record_get(line, "keep"));
	fl_mail_peer_reply(peer, run ? FL_MAIL_DONE : FL_MAIL_STALE);
	return FL_OK;
}
