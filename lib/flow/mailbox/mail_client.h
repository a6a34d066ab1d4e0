/* Sending and fetching letters, which are sealed if the run is private.
 *
 * After a failure, fl_mail_is_up tells whether the item or the link was at fault. */
#pragma once
#include "flow/mailbox/mail.h"
#include "flow/task/store.h"
#include "keys/envelope.h"

#define FL_ORDERS_LETTER "orders"
#define FL_TROUBLE_LETTER "trouble" /* Not sealed: it can only cause things to be sent again. */
#define FL_RESENT_LETTER "resent" /* Not sealed either. */

/* The caller sets the first three fields, loads the kit if there is one, and opens `mail`. */
struct fl_mail_client {
	const struct fl_store *store;
	const char *site; /* NULL: the coordinator. */
	const struct fl_observer *observer;
	struct fl_mail mail;
	struct fl_kit kit;
	char *card; /* NULL without a kit. */
};

enum fl_code fl_mail_client_load_kit(struct fl_mail_client *client, const char *path,
				     struct fl_error *err) FL_MUST_USE;
void fl_mail_client_close(struct fl_mail_client *client);

/* The holders to whom an item is sealed. With none, it is sent in the clear. */
struct fl_readers {
	struct fl_addressee *items;
	size_t count, capacity;
};

void fl_readers_add(struct fl_readers *readers, struct fl_addressee reader);

/* This fills in the item's sender, length and checksum. FL_NO if its run is not open. */
enum fl_code fl_send_letter(struct fl_mail_client *client, struct fl_mail_item item,
			    const struct fl_buffer *text, const struct fl_readers *readers,
			    struct fl_error *err) FL_MUST_USE;

struct fl_letter {
	struct fl_mail_item *item; /* Set once it has arrived, even if it is then refused. */
	struct fl_buffer text;
	struct fl_identity sealer; /* The admin who sealed it, if the item has a card. */
};

/* Fetch a letter. FL_NO if it is gone. One that carries a card must be sealed by that card's
 * holder, an admin. With `keys`, even an empty set, every letter must be sealed by its sender. Free
 * the letter, on failure too. */
enum fl_code fl_take_letter(struct fl_mail_client *client, const struct fl_mail_item *address,
			    const struct fl_opener *keys, struct fl_letter *letter,
			    struct fl_error *err) FL_MUST_USE;
void fl_letter_free(struct fl_letter *letter);
