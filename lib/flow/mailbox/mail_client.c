#include "flow/mailbox/mail_client.h"

#include <stdlib.h>

#include "base/memory.h"

enum fl_code fl_mail_client_load_kit(struct fl_mail_client *client, const char *path,
				     struct fl_error *err)
{
	FL_TRY(fl_kit_load(&client->kit, path, err));
	client->card = fl_card_of(client->kit.certificate);
	return FL_OK;
}

void fl_mail_client_close(struct fl_mail_client *client)
{
	fl_mail_close(&client->mail);
	fl_kit_free(&client->kit);
	free(client->card);
}

void fl_readers_add(struct fl_readers *readers, struct fl_addressee reader)
{
	readers->items = fl_grow(readers->items, &readers->capacity, readers->count + 1,
				 sizeof(*readers->items));
	readers->items[readers->count++] = reader;
}
