/* The log's record of each item that is stored or fetched. */
#pragma once
#include "serve/mailbox/mailboxes.h"

/* Note who moves what while the peer and the item exist, as either may go before the transfer
 * ends. The caller frees `fields`, which stay empty if the server writes no log. */
void fl_transfer_log_prepare(struct fl_buffer *fields, const struct fl_mail_peer *peer,
			     const char *direction, const struct fl_mail_item *item);
void fl_transfer_log_write(struct fl_server *server, const struct fl_buffer *fields,
			   uint64_t bytes);
