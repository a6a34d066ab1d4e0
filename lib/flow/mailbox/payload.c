#include "flow/mailbox/payload.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"

#define ATTEMPTS 3 /* A sweep may take away an upload that is under way. */

enum fl_code fl_payload_scratch(const struct fl_mail_payload *payload, int *fd,
				struct fl_error *err)
{
	if (payload->item.is_model)
		return fl_scratch_file(fd, err);
	*fd = memfd_create("letter", MFD_CLOEXEC);
	return *fd < 0 ? fl_fail_errno(err, "%s", payload->item.name) : FL_OK;
}

/* The seal covers the item's whole address, so that it cannot be replayed in another place. */
enum fl_code fl_payload_convert(struct fl_mail_payload *payload, int to,
				const struct fl_readers *readers, const struct fl_opener *opener,
				struct fl_error *err)
{
	struct fl_buffer context = { 0 };

	fl_mail_item_put_address(&context, &payload->item);
	lseek(payload->fd, 0, SEEK_SET);

	const struct fl_seal seal = { .kit = &payload->client->kit,
				      .context = context.data,
				      .from = payload->fd,
				      .to = to,
				      .from_name = payload->item.name,
				      .to_name = payload->item.name };
	const enum fl_code code =
		readers ? fl_envelope_seal(&seal, readers->items, readers->count, err) :
			  fl_envelope_open(&seal, opener, err);

	fl_buffer_free(&context);
	fl_close(&payload->fd);
	payload->fd = to;
	return code;
}

enum fl_code fl_payload_convert_to_scratch(struct fl_mail_payload *payload,
					   const struct fl_readers *readers,
					   const struct fl_opener *opener, struct fl_error *err)
{
	int to;

	FL_TRY(fl_payload_scratch(payload, &to, err));
	return fl_payload_convert(payload, to, readers, opener, err);
}

enum fl_code fl_payload_post(struct fl_mail_payload *payload, bool must_replace,
			     struct fl_error *err)
{
	struct fl_mail_item *item = &payload->item;
	enum fl_mail_reply reply = FL_MAIL_INVALID;

	item->length = (uint64_t)lseek(payload->fd, 0, SEEK_END);
	for (int i = 0; i < ATTEMPTS && reply == FL_MAIL_INVALID; i++)
		FL_TRY(fl_mail_put(&payload->client->mail, item, payload->fd, must_replace, &reply,
				   err));
	if (reply == FL_MAIL_STALE)
		return fl_fail(err, FL_NO, "%s: the run is not open at the server", item->run);
	if (reply == FL_MAIL_BUSY)
		return fl_fail(err, FL_ELATER,
			       "%s: the server holds too much of ours; see fl-serve --quota",
			       item->name);
	if (reply == FL_MAIL_INVALID)
		return fl_fail(err, FL_EDATA, "%s: it does not have its checksum", item->name);
	return FL_OK;
}
