#include "serve/mailbox/mailboxes.h"

#include "base/clock.h"
#include "serve/mailbox/sites.h"

const char *fl_visitor_party(const struct fl_visitor *visitor)
{
	return visitor->site ? visitor->site->id : NULL;
}

struct fl_buffer *fl_visitor_line(struct fl_visitor *visitor, const char *kind)
{
	struct fl_buffer *line = fl_connection_lines(visitor->connection);

	fl_put(line, "kind", kind);
	return line;
}

void fl_visitor_reply(struct fl_visitor *visitor, enum fl_mail_reply reply)
{
	struct fl_buffer *line = fl_visitor_line(visitor, "reply");

	fl_put(line, "status", fl_mail_reply_names[reply]);
	fl_put_end(line);
}

void fl_visitor_pause(struct fl_visitor *visitor)
{
	visitor->is_paused = true;
	fl_connection_hold(visitor->connection);
}

void fl_visitor_resume(struct fl_visitor *visitor)
{
	visitor->is_paused = false;
	visitor->heard_at = fl_monotonic();
	fl_connection_next_line(visitor->connection);
}

double fl_visitor_silence(const struct fl_visitor *visitor)
{
	return visitor->is_paused ? 0 : fl_monotonic() - visitor->heard_at;
}
