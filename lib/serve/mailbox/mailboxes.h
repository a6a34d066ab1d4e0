/* The state of the mail service: runs, sites and connected peers. It belongs to the loop's thread.
 *
 * Memory holds everything but the payloads. The spool has mail/runs/NAME, mail/sites/ID,
 * mail/items/SERIAL, mail/payloads/SERIAL and, for uploads under way, mail/parts/TOKEN/. Unreadable
 * files go to mail/damaged.
 *
 * An item's file is a line and then the payload. A large model's payload may instead "lie apart",
 * alone in mail/payloads, so that a coordinator on this host can hard-link it. */
#pragma once
#include "model/survey.h"
#include "net/mail_item.h"
#include "serve/core/connection.h"
#include "serve/core/disk_queue.h"
#include "serve/mailbox/word.h"

struct fl_download;
struct fl_upload;

/* A file of mail/items. */
struct fl_spooled_item {
	struct fl_mail_item *item;
	uint64_t payload_at; /* Where the payload starts in the file, or 0 if it lies apart. */
	/* Of a payload that lies apart, if this process received it; else NULL. */
	struct fl_survey *survey;
	STAILQ_ENTRY(fl_spooled_item) all;
};

struct fl_mail_run {
	char *name;
	uint64_t token;
	bool has_ended;
	/* Its models outlast its end, since its coordinator has no copy to resume from. */
	bool keeps_models;
	double used_at; /* Unix time. */
	/* The name and expiry of the kit that its coordinator last came with; else "" and 0. */
	char admin[FL_ID_MAX + 1];
	uint64_t expires;
	STAILQ_HEAD(, fl_spooled_item) items; /* The oldest first. */
	void *by_address; /* The same items, in a tree of tsearch. */
	struct fl_mail_peer *coordinator; /* If it is connected. */
	STAILQ_ENTRY(fl_mail_run) all;
};

struct fl_mail_site {
	struct fl_mailboxes *mailboxes;
	char *id;
	char *keys, *card; /* Its KEY=VALUE fields as one line, and its certificate; or empty. */
	double silence; /* Its own limit on silence, or 0 for the server's. */
	uint64_t orders_version; /* The newest that it reads, or 0 if it did not say. */
	uint64_t expires; /* When its last kit expires, in Unix time; else 0. */
	bool is_online;
	double heard_at; /* On fl_server_clock. Used only while it has no peer. */
	double changed_at; /* When its file was written, in Unix time. */
	/* disk.failures when its file was written. If that has risen since, the write may have
	 * failed. */
	uint64_t disk_failures;
	char *part; /* The part file of the upload that it last broke off, or NULL. */
	struct event *watchdog;
	struct fl_mail_peer *peer;
	struct fl_word word;
	bool has_new_word; /* `word` has changed since it was written to the state. */
	STAILQ_ENTRY(fl_mail_site) all;
};

struct fl_mailboxes {
	struct fl_server *server;
	STAILQ_HEAD(, fl_mail_run) runs;
	STAILQ_HEAD(, fl_mail_site) sites;
	size_t site_count;
	LIST_HEAD(, fl_upload) sharing; /* The shared letters that are being written. */
	struct fl_disk_queue disk;
	uint64_t last_serial;
	double opened_at;
	char *spool_path; /* Absolute, for coordinators that link its files. */
	/* NULL without --state. Once the loop runs, only disk jobs use it. */
	struct fl_state *state;
	struct event *note_words;
};

/* The connection of a site or of a coordinator. It has at most one request under way. */
struct fl_mail_peer {
	struct fl_mailboxes *mailboxes;
	struct fl_connection *connection;
	struct fl_mail_site *site;
	struct fl_mail_run *run;
	/* The run's name if this is a coordinator's extra connection, which only fetches; else
	 * NULL. */
	char *reader_of;
	struct fl_upload *upload;
	struct fl_download *download;
	bool is_open, is_paused, takes_links;
	uint64_t token; /* Of the run, or of the site's folder. */
	double served_at; /* When a worker last ended its request, or it took a block. */
	struct event *beat_timer;
};

/* Queue a write to the spool or the state, as in struct fl_disk_job. If it fails, `peer` is sent
 * the error and closed, unless it is NULL. */
void fl_mailboxes_write(struct fl_mailboxes *mailboxes, struct fl_mail_peer *peer,
			fl_disk_work *work, char *path, char *text);
/* Call when a write for this peer has failed, so that the peer is not blamed. The coordinators are
 * told if it is a site. FL_EDENIED becomes FL_EIO, lest it be taken for the refusal of a kit. */
void fl_mailboxes_report_fault(const struct fl_mail_peer *peer, struct fl_error *why);

/* Send it the error and close it. No disk job calls back about it afterwards. */
void fl_mail_peer_end(struct fl_mail_peer *peer, const struct fl_error *why);
/* The site's id, or NULL for a coordinator. */
const char *fl_mail_peer_site_id(const struct fl_mail_peer *peer);
/* Start a line to the peer. Add fields with fl_put, and end it. */
struct fl_buffer *fl_mail_peer_line(struct fl_mail_peer *peer, const char *kind);
void fl_mail_peer_reply(struct fl_mail_peer *peer, enum fl_mail_reply reply);
/* While a worker has the peer's request, nothing is read, and the time does not count as
 * silence. */
void fl_mail_peer_pause(struct fl_mail_peer *peer);
void fl_mail_peer_resume(struct fl_mail_peer *peer);
/* Seconds since the peer was last heard. */
double fl_mail_peer_silence(const struct fl_mail_peer *peer);
