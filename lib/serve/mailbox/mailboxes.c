#include "serve/mailbox/mailboxes.h"

#include <math.h>

void fl_mailboxes_report_fault(const struct fl_mail_peer *peer, struct fl_error *why)
{
	const struct fl_mail_run *run;

	if (why->code == FL_EDENIED)
		why->code = FL_EIO;
	STAILQ_FOREACH(run, &peer->mailboxes->runs, all) {
		if (!peer->site || !run->coordinator || !run->coordinator->is_open)
			continue;

		struct fl_buffer *line = fl_mail_peer_line(run->coordinator, "fault");

		fl_put(line, "site", peer->site->id);
		fl_put(line, "message", why->message);
		fl_put_end(line);
	}
}

static void on_written(void *peer, const struct fl_error *failure)
{
	if (!failure)
		return;

	struct fl_error why = *failure;

	fl_mailboxes_report_fault(peer, &why);
	fl_mail_peer_end(peer, &why);
}

void fl_mailboxes_write(struct fl_mailboxes *mailboxes, struct fl_mail_peer *peer,
			fl_disk_work *work, char *path, char *text)
{
	fl_disk_queue_add(
		&mailboxes->disk,
		&(struct fl_disk_job){ work, path, text, .done = on_written, .context = peer });
}

void fl_mail_peer_end(struct fl_mail_peer *peer, const struct fl_error *why)
{
	fl_disk_queue_detach(&peer->mailboxes->disk, peer);
	fl_connection_end(peer->connection, why);
}

const char *fl_mail_peer_site_id(const struct fl_mail_peer *peer)
{
	return peer->site ? peer->site->id : NULL;
}

struct fl_buffer *fl_mail_peer_line(struct fl_mail_peer *peer, const char *kind)
{
	struct fl_buffer *line = fl_connection_lines(peer->connection);

	fl_put(line, "kind", kind);
	return line;
}

void fl_mail_peer_reply(struct fl_mail_peer *peer, enum fl_mail_reply reply)
{
	struct fl_buffer *line = fl_mail_peer_line(peer, "reply");

	fl_put(line, "status", fl_mail_reply_names[reply]);
	fl_put_end(line);
}

void fl_mail_peer_pause(struct fl_mail_peer *peer)
{
	peer->is_paused = true;
	fl_connection_hold(peer->connection);
}

void fl_mail_peer_resume(struct fl_mail_peer *peer)
{
	peer->is_paused = false;
	peer->served_at = fl_server_clock(peer->mailboxes->server);
	fl_connection_next_line(peer->connection);
}

double fl_mail_peer_silence(const struct fl_mail_peer *peer)
{
	const double heard_at = fmax(peer->served_at, fl_connection_heard_at(peer->connection));

	return peer->is_paused ? 0 : fl_server_clock(peer->mailboxes->server) - heard_at;
}
