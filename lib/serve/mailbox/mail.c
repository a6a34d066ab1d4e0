/* The mail service: it admits peers, dispatches their lines, and expires runs and sites. */
#include "serve/mailbox/mail.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "net/wire.h"
#include "serve/mailbox/download.h"
#include "serve/mailbox/runs.h"
#include "serve/mailbox/shared.h"
#include "serve/mailbox/sites.h"
#include "serve/mailbox/upload.h"

#define BEATS_IN_A_SILENCE 6

/* Read nothing from the peer until the disk jobs so far have ended. `then` resumes it. */
static void await_disk(struct fl_mail_peer *peer, fl_disk_done *then)
{
	fl_mail_peer_pause(peer);
	fl_disk_queue_add(&peer->mailboxes->disk,
			  &(struct fl_disk_job){ .done = then, .context = peer });
}

static void reply_done(void *peer, const struct fl_error *unused)
{
	fl_mail_peer_resume(peer);
	fl_mail_peer_reply(peer, FL_MAIL_DONE);
}

static enum fl_code on_request(struct fl_mail_peer *peer, const struct fl_record *line,
			       struct fl_error *err)
{
	const char *kind = fl_record_get(line, "kind");

	if (peer->upload || peer->download)
		return fl_fail(err, FL_EDATA, "a request came before the answer to the last");
	if (fl_text_is(kind, "get"))
		return fl_download_begin(peer, line, err);
	if (peer->reader_of)
		return fl_fail(err, FL_EDENIED, "a connection with reader=yes may only get");
	if (fl_text_is(kind, "put"))
		return fl_upload_begin(peer, line, err);
	if (fl_text_is(kind, "probe"))
		return fl_shared_probe(peer, line, err);
	if (fl_text_is(kind, "sweep") && peer->site && fl_record_get(line, "run"))
		return fl_shared_sweep(peer, line, err);
	if (!fl_text_is(kind, "sweep") && !fl_text_is(kind, "end"))
		return fl_fail(err, FL_EDATA, "kind=%.40s is not a request to a mailbox",
			       kind ? kind : "");
	if (!peer->run)
		return fl_fail(err, FL_EDENIED, "only a coordinator may %s a run", kind);
	if (fl_text_is(kind, "end"))
		fl_run_end(peer, fl_field_yes(line, "keep"));
	else
		fl_run_sweep(peer->mailboxes, peer->run, fl_record_get(line, "keep"),
			     fl_record_get(line, "spare"));
	await_disk(peer, reply_done);
	return FL_OK;
}

static enum fl_code on_line(void *self, const struct fl_record *line, struct fl_error *err)
{
	struct fl_mail_peer *peer = self;
	uint64_t serial = 0;

	if (fl_wire_is(line, "beat"))
		return FL_OK;
	if (fl_wire_is(line, "data")) /* With no upload, it is left from a failed one. */
		return peer->upload ? fl_upload_data(peer->upload, err) : FL_OK;
	if (fl_wire_is(line, "word") && peer->site)
		return fl_site_hear(peer->site, line, err);
	if (!fl_wire_is(line, "ack"))
		return on_request(peer, line, err);
	FL_TRY(fl_field_count(line, "serial", FL_REQUIRED, INT64_MAX, &serial, err));
	fl_runs_acknowledge(peer, serial);
	return FL_OK;
}

static enum fl_code on_payload(void *self, struct fl_error *err)
{
	fl_upload_filled(((struct fl_mail_peer *)self)->upload);
	return FL_OK;
}

static void on_drained(void *self)
{
	const struct fl_mail_peer *peer = self;

	if (peer->download)
		fl_download_drained(peer->download);
}

static void on_closed(void *self)
{
	struct fl_mail_peer *peer = self;

	fl_upload_abandon(peer->upload);
	fl_download_abandon(peer->download);
	fl_disk_queue_detach(&peer->mailboxes->disk, peer);
	if (peer->site)
		fl_site_disconnect(peer);
	if (peer->run && peer->run->coordinator == peer) {
		peer->run->coordinator = NULL;
		peer->run->used_at = fl_wall_clock();
	}
	fl_event_free(peer->beat_timer);
	free(peer->reader_of);
	free(peer);
}

static const struct fl_handler handler = {
	.line = on_line, .payload = on_payload, .drained = on_drained, .closed = on_closed
};

static void on_beat(int fd, short what, void *context)
{
	struct fl_mail_peer *peer = context;
	const double limit = peer->mailboxes->server->options->silence;
	struct fl_error why;

	if (!peer->site && fl_mail_peer_silence(peer) > limit) {
		fl_error_set(&why, FL_EUNREACHABLE, "nothing was heard for %gs", limit);
		fl_connection_end(peer->connection, &why);
		return;
	}
	if (!fl_connection_is_full(peer->connection))
		fl_put_end(fl_mail_peer_line(peer, "beat"));
	fl_event_after(peer->beat_timer, limit / BEATS_IN_A_SILENCE);
}

static void send_opening(void *self, const struct fl_error *unused)
{
	struct fl_mail_peer *peer = self;
	const struct fl_mailboxes *mailboxes = peer->mailboxes;
	const double limit = mailboxes->server->options->silence;
	const double own_limit = peer->site ? fl_site_silence_limit(peer->site) : limit;

	fl_mail_peer_resume(peer);
	peer->is_open = true;
	if (peer->run)
		fl_sites_announce(peer);
	fl_runs_announce(peer);
	if (peer->site)
		fl_site_announce_return(peer->site);

	struct fl_buffer *line = fl_mail_peer_line(peer, "open");

	fl_put_real(line, "silence", limit);
	fl_put_real(line, "beat", FL_MIN(limit, own_limit) / BEATS_IN_A_SILENCE);
	fl_put_u64(line, "uptime", (uint64_t)(fl_monotonic() - mailboxes->opened_at));
	if (peer->run)
		fl_put(line, "readers", "yes");
	fl_put_end(line);
}

/* A peer with the holder's token is the same caller, whose old connection may have died
 * unnoticed. */
static enum fl_code displace(struct fl_mail_peer *holder, const struct fl_mail_peer *peer,
			     const char *what, const char *name, struct fl_error *err)
{
	if (!holder)
		return FL_OK;
	fl_error_set(err, FL_ELATER, "another %s named %s is connected", what, name);
	if (holder->token != peer->token)
		return fl_failure(err);
	fl_mail_peer_end(holder, err);
	return FL_OK;
}

static enum fl_code admit_site(struct fl_mail_peer *peer, const char *id,
			       const struct fl_record *line, struct fl_error *err)
{
	const struct fl_identity *identity = fl_connection_identity(peer->connection);
	const struct fl_mail_site *site = fl_site_named(peer->mailboxes, id);

	if (identity && !fl_text_is(identity->name, id))
		return fl_fail(err, FL_EDENIED, "the kit of %s cannot act as %s", identity->name,
			       id);
	FL_TRY(displace(site ? site->peer : NULL, peer, "site", id, err));
	return fl_site_connect(peer, line, err);
}

static enum fl_code admit_coordinator(struct fl_mail_peer *peer, const char *name,
				      const struct fl_record *line, struct fl_error *err)
{
	const struct fl_mail_run *run = fl_run_named(peer->mailboxes, name);

	FL_TRY(fl_connection_check_admin(peer->connection, "a run", err));
	peer->takes_links = fl_field_yes(line, "links");
	if (fl_field_yes(line, "reader")) {
		peer->reader_of = fl_strdup(name);
		return FL_OK;
	}
	FL_TRY(displace(run ? run->coordinator : NULL, peer, "run", name, err));
	peer->run = fl_run_open(peer, name, peer->token);
	peer->run->coordinator = peer;
	return FL_OK;
}

static enum fl_code request(void *self, struct fl_connection *connection,
			    const struct fl_record *line, struct fl_error *err)
{
	struct fl_mailboxes *mailboxes = self;
	struct fl_mail_peer *peer = fl_alloc(1, sizeof(*peer));
	const char *site, *run;

	*peer = (struct fl_mail_peer){ .mailboxes = mailboxes, .connection = connection };
	peer->beat_timer = fl_event_new(mailboxes->server->loop, -1, 0, on_beat, peer);
	fl_connection_attach(connection, &handler, peer);
	FL_TRY(fl_mail_name(line, "site", &site, err));
	FL_TRY(fl_mail_name(line, "run", &run, err));
	FL_TRY(fl_field_checksum(line, "token", FL_REQUIRED, &peer->token, err));
	if (!site == !run)
		return fl_fail(err, FL_EDATA, "one of site= and run= is needed");
	FL_TRY(site ? admit_site(peer, site, line, err) : admit_coordinator(peer, run, line, err));
	await_disk(peer, send_opening);
	fl_event_after(peer->beat_timer, mailboxes->server->options->silence / BEATS_IN_A_SILENCE);
	return FL_OK;
}

/* Whether the run holds a letter for a site that is online. A site with a long limit on silence may
 * stay online for months between calls, and its mail waits for it. */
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

static void expire(void *self, double before)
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

static enum fl_code forget(void *self, const char *kind, const char *name,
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

static void put_status(void *mailboxes, struct fl_buffer *lines)
{
	fl_runs_put_status(mailboxes, lines);
	fl_sites_put_status(mailboxes, lines);
}

static void stop_service(void *mailboxes)
{
	fl_sites_stop(mailboxes);
}

static void close_service(void *mailboxes)
{
	fl_runs_free(mailboxes);
	fl_sites_free(mailboxes);
	free(((struct fl_mailboxes *)mailboxes)->spool_path);
	free(mailboxes);
}

static enum fl_code open_service(struct fl_server *server, void **self, struct fl_error *err)
{
	struct fl_mailboxes *mailboxes = *self = fl_alloc(1, sizeof(*mailboxes));

	*mailboxes = (struct fl_mailboxes){ .server = server, .opened_at = fl_monotonic() };
	mailboxes->spool_path = realpath(server->spool.path, NULL);
	STAILQ_INIT(&mailboxes->runs);
	STAILQ_INIT(&mailboxes->sites);
	fl_disk_queue_init(&mailboxes->disk, server);
	if (fl_sites_open(mailboxes, err) == FL_OK && fl_runs_load(mailboxes, err) == FL_OK)
		return FL_OK;
	fl_workers_drain(server->workers);
	close_service(mailboxes);
	return fl_failure(err);
}

const struct fl_service fl_mail_service = { .kinds = (const char *const[]){ "mailbox", NULL },
					    .open = open_service,
					    .request = request,
					    .status = put_status,
					    .forget = forget,
					    .expire = expire,
					    .stop = stop_service,
					    .close = close_service };
