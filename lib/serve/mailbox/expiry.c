#include "serve/mailbox/expiry.h"

#include "base/text.h"
#include "serve/mailbox/runs.h"
#include "serve/mailbox/sites.h"

/* A site that calls once a season is online in between, and its mail waits for it. */
static bool is_awaited(const struct fl_mailboxes *mailboxes, const struct fl_mail_run *run)
{
	const struct fl_spooled_item *entry;

	STAILQ_FOREACH(entry, &run->items, all) {
		const struct fl_mail_site *site =
			entry->item->to ? fl_site_named(mailboxes, entry->item->to) : NULL;

		if (site && site->is_online)
			return true;
	}
	return false;
}

static bool has_mail(const struct fl_mail_site *site)
{
	const struct fl_mail_run *run;
	const struct fl_spooled_item *entry;

	STAILQ_FOREACH(run, &site->mailboxes->runs, all)
		STAILQ_FOREACH(entry, &run->items, all)
			if (fl_text_is(entry->item->to, site->id) ||
			    fl_text_is(entry->item->from, site->id))
				return true;
	return false;
}

void fl_mailboxes_expire(void *self, double before)
{
	struct fl_mailboxes *mailboxes = self;

	for (struct fl_mail_run *run = STAILQ_FIRST(&mailboxes->runs), *next; run; run = next) {
		next = STAILQ_NEXT(run, all);
		if (!run->coordinator && run->used_at < before && !is_awaited(mailboxes, run))
			fl_run_forget(mailboxes, run, NULL);
	}
	for (struct fl_mail_site *site = STAILQ_FIRST(&mailboxes->sites), *next; site;
	     site = next) {
		next = STAILQ_NEXT(site, all);
		if (!site->is_online && !site->peer && site->changed_at < before && !has_mail(site))
			fl_site_forget(site, NULL);
	}
}

enum fl_code fl_mailboxes_forget(void *self, const char *kind, const char *name,
				 struct fl_forget_request *request, struct fl_error *err)
{
	struct fl_mailboxes *mailboxes = self;
	struct fl_mail_run *run = fl_text_is(kind, "run") ? fl_run_named(mailboxes, name) : NULL;
	struct fl_mail_site *site =
		fl_text_is(kind, "site") ? fl_site_named(mailboxes, name) : NULL;

	if (run) {
		if (run->coordinator)
			return fl_fail(err, FL_ELATER, "its coordinator is connected");
		/* Expiry does not tell the sites, since an expired run may be resumed. */
		fl_run_announce_end(mailboxes, run);
		fl_run_forget(mailboxes, run, request);
	} else if (site) {
		if (site->peer)
			return fl_fail(err, FL_ELATER, "it is connected");
		fl_runs_drop_mail_to(mailboxes, name);
		fl_site_forget(site, request);
	}
	return run || site ? FL_OK : FL_NO;
}
