/* What the parts of the mail service share. All of it belongs to the loop's thread.
 *
 * Memory has all but the payloads. The spool has mail/runs/NAME, mail/sites/ID, mail/items/SERIAL
 * and, for uploads under way, mail/parts/TOKEN/. What could not be read is in mail/damaged. */
#pragma once
#include "net/mail_item.h"
#include "serve/core/connection.h"

struct fl_chore;
struct fl_download;
struct fl_mail_site;
struct fl_upload;

/* A file of mail/items. */
struct fl_held {
	struct fl_mail_item *item;
	uint64_t payload_at;
	STAILQ_ENTRY(fl_held) all;
};

struct fl_mail_run {
	char *name;
	uint64_t token;
	bool has_ended;
	bool keeps_models; /* Past its end, as its coordinator has no copy to go on from. */
	double used_at; /* Unix time. */
	STAILQ_HEAD(, fl_held) items; /* The oldest first. */
	struct fl_visitor *coordinator; /* If it is connected. */
	STAILQ_ENTRY(fl_mail_run) all;
};

struct fl_office {
	struct fl_server *server;
	STAILQ_HEAD(, fl_mail_run) runs;
	STAILQ_HEAD(, fl_mail_site) sites;
	STAILQ_HEAD(, fl_chore) chores; /* The first is under way. */
	size_t site_count;
	uint64_t failed_chores;
	bool is_chaining;
	uint64_t last_serial;
	double opened_at;
	struct fl_state *state; /* With -s. Only chores use it. */
	struct event *note_words;
};

/* One connection. It is a site's or a coordinator's, and has one request under way at most. */
struct fl_visitor {
	struct fl_office *office;
	struct fl_connection *connection;
	struct fl_mail_site *site;
	struct fl_mail_run *run;
	struct fl_upload *upload;
	struct fl_download *download;
	bool is_welcomed, is_paused;
	uint64_t token; /* Of the run, or of the site's folder. */
	double heard_at;
	struct event *pulse;
};

/* The site's id, or NULL for a coordinator. */
const char *fl_visitor_party(const struct fl_visitor *visitor);
/* Start a line to it. Add fields with fl_put, and end it. */
struct fl_buffer *fl_visitor_line(struct fl_visitor *visitor, const char *kind);
void fl_visitor_reply(struct fl_visitor *visitor, enum fl_mail_reply reply);
/* While a worker has its request, nothing is read from it, and that is not its own silence. */
void fl_visitor_pause(struct fl_visitor *visitor);
void fl_visitor_resume(struct fl_visitor *visitor);
/* For how long it has been silent. */
double fl_visitor_silence(const struct fl_visitor *visitor);
