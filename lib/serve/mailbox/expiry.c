#include "serve/mailbox/expiry.h"

#include "base/text.h"
#include "serve/mailbox/runs.h"
#include "serve/mailbox/sites.h"

/* A site that calls once a season is online in between, and its mail waits for it. */
static bool is_awaited(const struct fl_office *office, const struct fl_mail_run *run)
{
	const struct fl_held *held;

	STAILQ_FOREACH(held, &run->items, all) {
		const struct fl_mail_site *site =
			held->item->to ? fl_site_named(office, held->item->to) : NULL;

		if (site && site->is_online)
			return true;
	}
	return false;
}

static bool has_mail(const struct fl_mail_site *site)
{
	const struct fl_mail_run *run;
	const struct fl_held *held;

	STAILQ_FOREACH(run, &site->office->runs, all)
		STAILQ_FOREACH(held, &run->items, all)
			if (fl_text_is(held->item->to, site->id) ||
			    fl_text_is(held->item->from, site->id))
				return true;
	return false;
}

void fl_office_expire(struct fl_office *office, double before)
{
	for (struct fl_mail_run *run = STAILQ_FIRST(&office->runs), *next; run; run = next) {
		next = STAILQ_NEXT(run, all);
		if (!run->coordinator && run->used_at < before && !is_awaited(office, run))
			fl_run_forget(office, run, NULL);
	}
	for (struct fl_mail_site *site = STAILQ_FIRST(&office->sites), *next; site; site = next) {
		next = STAILQ_NEXT(site, all);
		if (!site->is_online && !site->visitor && site->changed_at < before &&
		    !has_mail(site))
			fl_site_forget(site, NULL);
	}
}

/* A run that merely expired may be taken up again, so only here are its sites told to let go. */
enum fl_code fl_office_forget_run(struct fl_server *server, const char *name,
				  struct fl_forgetting *asker, struct fl_error *err)
{
	struct fl_mail_run *run = fl_run_named(server->office, name);

	if (!run)
		return FL_NO;
	if (run->coordinator)
		return fl_fail(err, FL_ELATER, "its coordinator is connected");
	fl_run_announce_end(server->office, run);
	fl_run_forget(server->office, run, asker);
	return FL_OK;
}

enum fl_code fl_office_forget_site(struct fl_server *server, const char *id,
				   struct fl_forgetting *asker, struct fl_error *err)
{
	struct fl_mail_site *site = fl_site_named(server->office, id);

	if (!site)
		return FL_NO;
	if (site->visitor)
		return fl_fail(err, FL_ELATER, "it is connected");
	fl_runs_drop_owed(server->office, id);
	fl_site_forget(site, asker);
	return FL_OK;
}
