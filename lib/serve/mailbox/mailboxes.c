#include "serve/mailbox/mailboxes.h"

#include "base/clock.h"

static void on_written(void *peer, const struct fl_error *failure)
{
	if (failure)
		fl_mail_peer_end(peer, failure);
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
	peer->heard_at = fl_monotonic();
	fl_connection_next_line(peer->connection);
}

double fl_mail_peer_silence(const struct fl_mail_peer *peer)
{
	return peer->is_paused ? 0 : fl_monotonic() - peer->heard_at;
}
