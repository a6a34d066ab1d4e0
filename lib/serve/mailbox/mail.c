/* A visitor from its first line to its last. */
#include "serve/mailbox/mail.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "net/wire.h"
#include "serve/core/disk_queue.h"
#include "serve/mailbox/download.h"
#include "serve/mailbox/runs.h"
#include "serve/mailbox/sites.h"
#include "serve/mailbox/upload.h"

#define BEATS_IN_A_SILENCE 6

static void reply_done(struct fl_visitor *visitor)
{
	fl_visitor_reply(visitor, FL_MAIL_DONE);
}

static enum fl_code on_request(struct fl_visitor *visitor, const struct fl_record *line,
			       struct fl_error *err)
{
	const char *kind = fl_record_get(line, "kind");

	if (visitor->upload || visitor->download)
		return fl_fail(err, FL_EDATA, "a request came before the answer to the last");
	if (fl_text_is(kind, "put"))
		return fl_upload_begin(visitor, line, err);
	if (fl_text_is(kind, "get"))
		return fl_download_begin(visitor, line, err);
	if (!fl_text_is(kind, "sweep") && !fl_text_is(kind, "end"))
		return fl_fail(err, FL_EDATA, "kind=%.40s is not a request to a mailbox",
			       kind ? kind : "");
	if (!visitor->run)
		return fl_fail(err, FL_EDENIED, "only a coordinator may %s a run", kind);
	if (fl_text_is(kind, "end"))
		fl_run_end(visitor, fl_field_yes(line, "keep"));
	else
		fl_run_sweep(visitor->office, visitor->run, fl_record_get(line, "keep"));
	fl_chores_await(visitor, reply_done);
	return FL_OK;
}

static enum fl_code on_line(void *self, const struct fl_record *line, struct fl_error *err)
{
	struct fl_visitor *visitor = self;
	uint64_t serial = 0;

	visitor->heard_at = fl_monotonic();
	if (fl_wire_is(line, "beat"))
		return FL_OK;
	if (fl_wire_is(line, "data")) /* Without an upload, it was on its way when that failed. */
		return visitor->upload ? fl_upload_data(visitor->upload, err) : FL_OK;
	if (fl_wire_is(line, "word") && visitor->site)
		return fl_site_hear(visitor->site, line, err);
	if (!fl_wire_is(line, "ack"))
		return on_request(visitor, line, err);
	FL_TRY(fl_field_count(line, "serial", FL_REQUIRED, INT64_MAX, &serial, err));
	fl_runs_acknowledge(visitor, serial);
	return FL_OK;
}

static enum fl_code on_payload(void *self, struct fl_error *err)
{
	fl_upload_filled(((struct fl_visitor *)self)->upload);
	return FL_OK;
}

static void on_drained(void *self)
{
	const struct fl_visitor *visitor = self;

	if (visitor->download)
		fl_download_drained(visitor->download);
}

static void on_closed(void *self, const struct fl_error *why)
{
	struct fl_visitor *visitor = self;

	fl_upload_abandon(visitor->upload);
	fl_download_abandon(visitor->download);
	fl_chores_disown(visitor);
	if (visitor->site)
		fl_site_leave(visitor);
	if (visitor->run && visitor->run->coordinator == visitor) {
		visitor->run->coordinator = NULL;
		visitor->run->used_at = fl_wall_clock();
	}
	fl_event_free(visitor->pulse);
	free(visitor);
}

static const struct fl_handler handler = {
	.line = on_line, .payload = on_payload, .drained = on_drained, .closed = on_closed
};

static void on_pulse(int fd, short what, void *context)
{
	struct fl_visitor *visitor = context;
	const double limit = visitor->office->server->options->silence;
	struct fl_error why;

	if (visitor->run && fl_visitor_silence(visitor) > limit) {
		fl_error_set(&why, FL_EUNREACHABLE, "nothing was heard for %gs", limit);
		fl_connection_end(visitor->connection, &why);
		return;
	}
	if (!fl_connection_is_full(visitor->connection))
		fl_put_end(fl_visitor_line(visitor, "beat"));
	fl_event_after(visitor->pulse, limit / BEATS_IN_A_SILENCE);
}

static void welcome(struct fl_visitor *visitor)
{
	const struct fl_office *office = visitor->office;
	const double limit = office->server->options->silence;
	const double own_limit = visitor->site ? fl_site_limit(visitor->site) : limit;

	visitor->is_welcomed = true;
	if (visitor->run)
		fl_sites_announce(visitor);
	fl_runs_announce(visitor);

	struct fl_buffer *line = fl_visitor_line(visitor, "open");

	fl_put_real(line, "silence", limit);
	fl_put_real(line, "beat", FL_MIN(limit, own_limit) / BEATS_IN_A_SILENCE);
	fl_put_u64(line, "uptime", (uint64_t)(fl_monotonic() - office->opened_at));
	fl_put_end(line);
}

/* The same token is the same caller, whose old connection may have died unnoticed. */
static enum fl_code displace(struct fl_visitor *holder, const struct fl_visitor *visitor,
			     const char *what, const char *name, struct fl_error *err)
{
	if (!holder)
		return FL_OK;
	fl_error_set(err, FL_ELATER, "another %s named %s is connected", what, name);
	if (holder->token != visitor->token)
		return fl_failure(err);
	fl_chores_disown(holder);
	fl_connection_end(holder->connection, err);
	return FL_OK;
}

static enum fl_code admit_site(struct fl_visitor *visitor, const char *id,
			       const struct fl_record *line, struct fl_error *err)
{
	const struct fl_identity *identity = fl_connection_identity(visitor->connection);
	const struct fl_mail_site *site = fl_site_named(visitor->office, id);

	if (identity && !fl_text_is(identity->name, id))
		return fl_fail(err, FL_EDENIED, "the kit of %s cannot act as %s", identity->name,
			       id);
	FL_TRY(displace(site ? site->visitor : NULL, visitor, "site", id, err));
	return fl_site_arrive(visitor, line, err);
}

static enum fl_code admit_coordinator(struct fl_visitor *visitor, const char *name,
				      struct fl_error *err)
{
	const struct fl_mail_run *run = fl_run_named(visitor->office, name);

	FL_TRY(fl_connection_check_admin(visitor->connection, "a run", err));
	FL_TRY(displace(run ? run->coordinator : NULL, visitor, "run", name, err));
	visitor->run = fl_run_open(visitor, name, visitor->token);
	visitor->run->coordinator = visitor;
	return FL_OK;
}

static enum fl_code request(void *self, struct fl_connection *connection,
			    const struct fl_record *line, struct fl_error *err)
{
	struct fl_office *office = self;
	struct fl_visitor *visitor = fl_alloc(1, sizeof(*visitor));
	const char *site, *run;

	*visitor = (struct fl_visitor){ .office = office, .connection = connection };
	visitor->pulse = fl_event_new(office->server->loop, -1, 0, on_pulse, visitor);
	fl_connection_attach(connection, &handler, visitor);
	FL_TRY(fl_mail_name(line, "site", &site, err));
	FL_TRY(fl_mail_name(line, "run", &run, err));
	FL_TRY(fl_field_checksum(line, "token", FL_REQUIRED, &visitor->token, err));
	if (!site == !run)
		return fl_fail(err, FL_EDATA, "one of site= and run= is needed");
	FL_TRY(site ? admit_site(visitor, site, line, err) : admit_coordinator(visitor, run, err));
	fl_chores_await(visitor, welcome);
	fl_event_after(visitor->pulse, office->server->options->silence / BEATS_IN_A_SILENCE);
	return FL_OK;
}

static void put_status(void *office, struct fl_buffer *lines)
{
	fl_runs_put_status(office, lines);
	fl_sites_put_status(office, lines);
}

static void stop_office(void *office)
{
	fl_sites_stop(office);
}

static void close_office(void *office)
{
	fl_runs_free(office);
	fl_sites_free(office);
	free(office);
}

static enum fl_code open_office(struct fl_server *server, void **self, struct fl_error *err)
{
	struct fl_office *office = *self = server->office = fl_alloc(1, sizeof(*office));

	*office = (struct fl_office){ .server = server, .opened_at = fl_monotonic() };
	STAILQ_INIT(&office->runs);
	STAILQ_INIT(&office->sites);
	STAILQ_INIT(&office->chores);
	if (fl_sites_open(office, err) == FL_OK && fl_runs_load(office, err) == FL_OK)
		return FL_OK;
	fl_workers_drain(server->workers);
	close_office(office);
	return fl_failure(err);
}

const struct fl_service fl_mail_service = { .kinds = (const char *const[]){ "mailbox", NULL },
					    .open = open_office,
					    .request = request,
					    .status = put_status,
					    .stop = stop_office,
					    .close = close_office };
