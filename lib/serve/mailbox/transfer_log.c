#include "serve/mailbox/transfer_log.h"

void fl_transfer_log_prepare(struct fl_buffer *fields, const struct fl_mail_peer *peer,
			     const char *direction, const struct fl_mail_item *item)
{
	const struct fl_identity *identity = fl_connection_identity(peer->connection);

	if (!peer->mailboxes->server->options->log)
		return;
	fl_put(fields, "run", item->run);
	if (peer->site)
		fl_put(fields, "site", peer->site->id);
	else if (identity)
		fl_put(fields, "admin", identity->name);
	fl_put(fields, "direction", direction);
	fl_put(fields, item->is_model ? "model" : "letter", item->name);
	if (item->from)
		fl_put(fields, "from", item->from);
	if (item->to)
		fl_put(fields, "to", item->to);
	fl_put_u64(fields, "length", item->length);
}

void fl_transfer_log_write(struct fl_server *server, const struct fl_buffer *fields, uint64_t bytes)
{
	if (!fields->size)
		return;

	struct fl_buffer *line = fl_server_log_begin(server, "transfer");

	fl_buffer_printf(line, " %s", fields->data);
	fl_put_u64(line, "bytes", bytes);
	fl_server_log_end(server);
}
