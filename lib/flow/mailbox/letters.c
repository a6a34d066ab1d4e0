/* Sending and taking the letters of mail_client.h. */
#include <stdlib.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "flow/mailbox/payload.h"

static enum fl_code seal_and_post(struct fl_mail_payload *payload, const struct fl_readers *readers,
				  struct fl_error *err)
{
	if (readers->count)
		FL_TRY(fl_payload_convert_to_scratch(payload, readers, NULL, err));
	FL_TRY(fl_checksum_fd(payload->fd, payload->item.name, &payload->item.checksum, err));
	/* An equal letter is replaced, since it may be about to be acknowledged and removed. */
	return fl_payload_post(payload, true, err);
}

enum fl_code fl_send_letter(struct fl_mail_client *client, struct fl_mail_item item,
			    const struct fl_buffer *text, const struct fl_readers *readers,
			    struct fl_error *err)
{
	struct fl_mail_payload payload = { client, item };

	payload.item.from = client->site;
	payload.item.card = readers->count && !client->site ? client->card : NULL;
	FL_TRY(fl_payload_scratch(&payload, &payload.fd, err));

	enum fl_code code = fl_write_all(payload.fd, item.name, text->data, text->size, err);

	if (code == FL_OK)
		code = seal_and_post(&payload, readers, err);
	fl_close(&payload.fd);
	return code;
}

/* The server has a kit too, and must not be able to give a private run's orders. */
static enum fl_code check_coordinator(const struct fl_mail_client *client, const char *card,
				      struct fl_identity *holder, struct fl_error *err)
{
	if (!client->card)
		return fl_fail(err, FL_EDENIED, "the run is private, and the site has no --kit");
	FL_TRY(fl_card_holder(&client->kit, card, holder, err));
	if (holder->role != FL_ROLE_ADMIN)
		return fl_fail(err, FL_EDENIED, "sealed by %s, whose kit is not an admin's",
			       holder->name);
	return FL_OK;
}

/* A letter that vanishes during its download was most likely replaced, so it is asked for again. */
static enum fl_code download_letter(struct fl_mail_payload *payload, struct fl_letter *letter,
				    struct fl_error *err)
{
	struct fl_mail *mail = &payload->client->mail;
	struct fl_mail_target target = { payload->fd };
	const enum fl_code code = fl_mail_get(mail, &payload->item, &target, &letter->item, err);

	if (code != FL_NO || !letter->item || ftruncate(payload->fd, 0) != 0)
		return code;
	free(letter->item);
	return fl_mail_get(mail, &payload->item, &target, &letter->item, err);
}

static enum fl_code read_letter(struct fl_mail_payload *payload, const struct fl_opener *keys,
				struct fl_letter *letter, struct fl_error *err)
{
	struct fl_opener opener = keys ? *keys : (struct fl_opener){ 0 };

	FL_TRY(download_letter(payload, letter, err));
	payload->item.from = letter->item->from;
	opener.sealer = keys ? letter->item->from : NULL;
	if (letter->item->card && !letter->item->from) {
		FL_TRY(check_coordinator(payload->client, letter->item->card, &letter->sealer,
					 err));
		opener.sealer = letter->sealer.name;
	}
	if (keys && !opener.sealer)
		return fl_fail(err, FL_EDENIED, "%s: not sealed, and only sealed ones count",
			       payload->item.name);
	if (opener.sealer)
		FL_TRY(fl_payload_convert_to_scratch(payload, NULL, &opener, err));

	const size_t size = (size_t)lseek(payload->fd, 0, SEEK_END);

	FL_TRY(fl_pread_all(payload->fd, payload->item.name, fl_buffer_reserve(&letter->text, size),
			    size, 0, err));
	fl_buffer_resize(&letter->text, size);
	return FL_OK;
}

enum fl_code fl_take_letter(struct fl_mail_client *client, const struct fl_mail_item *address,
			    const struct fl_opener *keys, struct fl_letter *letter,
			    struct fl_error *err)
{
	struct fl_mail_payload payload = { client, *address };

	*letter = (struct fl_letter){ 0 };
	FL_TRY(fl_payload_scratch(&payload, &payload.fd, err));

	const enum fl_code code = read_letter(&payload, keys, letter, err);

	fl_close(&payload.fd);
	return code;
}

void fl_letter_free(struct fl_letter *letter)
{
	free(letter->item);
	fl_buffer_free(&letter->text);
}
