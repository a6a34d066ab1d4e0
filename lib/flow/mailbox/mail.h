/* A site's or a coordinator's connection to the mailboxes, as flpipe-mail(5) describes.
 *
 * A thread of its own sends the heartbeats, so long work in the caller is not taken for silence.
 * All calls come from one other thread. After a failure of the link or a refusal by the server, the
 * connection is down. A link that broke or fell silent is FL_EUNREACHABLE, and a server that cannot
 * write to its disk FL_ELATER. */
#pragma once
#include <pthread.h>

#include "model/survey.h"
#include "net/dial.h"
#include "net/mail_item.h"

/* Seconds past a stop or a deadline, in which short exchanges can end. */
#define FL_MAIL_GRACE 1.0

struct fl_mail {
	struct fl_dialer dialer;
	struct fl_buffer greeting;
	pthread_mutex_t lock; /* Guards all that the heartbeat's thread uses. */
	pthread_cond_t changed;
	pthread_t heartbeat;
	bool has_heartbeat, is_closing;
	struct fl_link link;
	struct fl_error beat_fault; /* A heartbeat's failure, for the next call to report. */
	double beat, silence, uptime; /* In seconds, from the server's greeting. */
	bool wants_links; /* Ask for hard links. A coordinator sets it after opening. */
	bool may_link; /* Links are wanted, and the server is on this host. */
	bool admits_readers; /* The server lets a coordinator fetch on further connections. */
	double heard_at, beat_at, connected_at, looked_at;
	int stop; /* As given to fl_mail_connect. */
	double stopped_at; /* When `stop` was first seen to be readable. */
	double cut_off; /* As given to fl_mail_cut_off_at. */
	double grace; /* FL_MAIL_GRACE, unless it is changed after opening. */
	_Atomic bool was_cut_off; /* The link was ended because of `stop` or `cut_off`. */
	/* The server ended it with FL_ELATER, as when another took our place. */
	_Atomic bool was_turned_away;
	struct fl_buffer notices; /* Lines that came unasked. */
	size_t notices_taken;
	uint64_t sent, received; /* The bytes of payloads so far. */
	struct fl_buffer notice; /* The last notice that was taken. */
};

/* `fields` are those of the kind=mailbox line. It dials nothing yet. Close it, on failure too. */
enum fl_code fl_mail_open(struct fl_mail *mail, const struct fl_endpoint *endpoint,
			  const char *fields, struct fl_error *err) FL_MUST_USE;
void fl_mail_close(struct fl_mail *mail); /* Accepts a zeroed one. */

/* Connect, trying for `patience` seconds with growing pauses. FL_NO as soon as `stop` is readable.
 * The server then sends notices of all that it has for us. */
enum fl_code fl_mail_connect(struct fl_mail *mail, double patience, int stop,
			     struct fl_error *err) FL_MUST_USE;

/* An exchange that lasts a second past this time, or past a stop, is cut off with FL_ELATER. */
void fl_mail_cut_off_at(struct fl_mail *mail, double time);

static inline bool fl_mail_is_up(const struct fl_mail *mail)
{
	return mail->has_heartbeat && mail->link.fd >= 0;
}

/* The next kind=mail, site, ended or fault line, valid until the next call of this. It does not
 * wait: after FL_NO, call it again when link.fd is readable, or at the deadline. */
enum fl_code fl_mail_notice(struct fl_mail *mail, struct fl_record *notice,
			    struct fl_error *err) FL_MUST_USE;
double fl_mail_deadline(const struct fl_mail *mail);
/* Whether input is buffered, so that polling link.fd would not show it. */
bool fl_mail_has_news(struct fl_mail *mail);

/* Send a whole line. With `reply`, wait for its answer. */
enum fl_code fl_mail_tell(struct fl_mail *mail, const struct fl_buffer *line,
			  enum fl_mail_reply *reply, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_mail_acknowledge(struct fl_mail *mail, uint64_t serial,
				 struct fl_error *err) FL_MUST_USE;

/* Upload the file as the item's payload, resuming after what the server has of it. With
 * `must_replace`, an equal item at the server is replaced, since it may be damaged. */
enum fl_code fl_mail_put(struct fl_mail *mail, const struct fl_mail_item *item, int fd,
			 bool must_replace, enum fl_mail_reply *reply,
			 struct fl_error *err) FL_MUST_USE;

/* Where a download goes. */
struct fl_mail_target {
	int fd;
	struct fl_survey *survey; /* If set, it is given all of the file's bytes. */
	bool will_sync; /* The disk may start on the bytes at once. */
	/* If set, a server on this host may name its own file, which is then linked to this path in
	 * place of a download. `survey` is replaced by the server's, or by NULL. */
	const char *link;
	bool is_linked;
};

/* Download an item's payload, resuming after what the file holds. FL_NO if the item is absent, and
 * FL_EDATA if its checksum is wrong. The caller frees *item, on failure too. */
enum fl_code fl_mail_get(struct fl_mail *mail, const struct fl_mail_item *address,
			 struct fl_mail_target *target, struct fl_mail_item **item,
			 struct fl_error *err) FL_MUST_USE;

/* The calls below are for mail_transfer.c. An exchange holds the lock on the link from
 * fl_mail_begin to fl_mail_end, which takes the link down unless `code` is FL_OK. */
enum fl_code fl_mail_begin(struct fl_mail *mail, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_mail_end(struct fl_mail *mail, enum fl_code code, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_mail_send(struct fl_mail *mail, const struct fl_buffer *line, const void *payload,
			  size_t size, struct fl_error *err) FL_MUST_USE;
/* The next line that is neither a heartbeat nor a notice. */
enum fl_code fl_mail_answer(struct fl_mail *mail, struct fl_record *line,
			    struct fl_error *err) FL_MUST_USE;
enum fl_code fl_mail_payload(struct fl_mail *mail, void *bytes, size_t size,
			     struct fl_error *err) FL_MUST_USE;
enum fl_code fl_mail_parse_reply(const struct fl_record *line, enum fl_mail_reply *reply,
				 struct fl_error *err) FL_MUST_USE;
