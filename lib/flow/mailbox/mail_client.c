#include "flow/mailbox/mail_client.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"
#include "collective/tar.h"

#define ATTEMPTS 3 /* A sweep may take away an upload that is under way. */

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

/* An item's payload, which passes from one file to the next as it is packed or unpacked. */
struct payload {
	struct fl_mail_client *client;
	struct fl_mail_item item;
	int fd;
};

static enum fl_code open_scratch(const struct payload *payload, int *fd, struct fl_error *err)
{
	if (payload->item.is_model)
		return fl_scratch_file(fd, err);
	*fd = memfd_create("letter", MFD_CLOEXEC);
	return *fd < 0 ? fl_fail_errno(err, "%s", payload->item.name) : FL_OK;
}

/* Seal the payload to `readers`, or without any open it as `opener` says. The result goes to `to`,
 * which becomes the payload's file. The seal covers the item's whole address, so that it cannot be
 * replayed in another place. */
static enum fl_code convert(struct payload *payload, int to, const struct fl_readers *readers,
			    const struct fl_opener *opener, struct fl_error *err)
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

static enum fl_code convert_to_scratch(struct payload *payload, const struct fl_readers *readers,
				       const struct fl_opener *opener, struct fl_error *err)
{
	int to;

	FL_TRY(open_scratch(payload, &to, err));
	return convert(payload, to, readers, opener, err);
}

static enum fl_code post(struct payload *payload, bool must_replace, struct fl_error *err)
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

static enum fl_code seal_and_post(struct payload *payload, const struct fl_readers *readers,
				  bool must_replace, struct fl_error *err)
{
	if (readers->count)
		FL_TRY(convert_to_scratch(payload, readers, NULL, err));
	FL_TRY(fl_checksum_fd(payload->fd, payload->item.name, &payload->item.checksum, err));
	return post(payload, must_replace, err);
}

enum fl_code fl_send_letter(struct fl_mail_client *client, struct fl_mail_item item,
			    const struct fl_buffer *text, const struct fl_readers *readers,
			    struct fl_error *err)
{
	struct payload payload = { client, item };

	payload.item.from = client->site;
	payload.item.card = readers->count && !client->site ? client->card : NULL;
	FL_TRY(open_scratch(&payload, &payload.fd, err));

	enum fl_code code = fl_write_all(payload.fd, item.name, text->data, text->size, err);

	/* An equal letter is replaced, since it may be about to be acknowledged and removed. */
	if (code == FL_OK)
		code = seal_and_post(&payload, readers, true, err);
	fl_close(&payload.fd);
	return code;
}

/* Open the model as one file: itself, or an archive of its folder. */
static enum fl_code open_stored(struct payload *payload, const char *path, struct fl_error *err)
{
	if (!fl_text_ends(path, "/"))
		return fl_open_input(path, &payload->fd, err);
	FL_TRY(open_scratch(payload, &payload->fd, err));
	return fl_tar_pack(path, payload->fd, err);
}

/* Sealing gives other bytes each time, and the server resumes only an upload of the same ones. So
 * the sealed copy stays in the store until that is pruned. The caller frees its path. */
static char *sealed_path(const struct payload *payload, const struct fl_label *label,
			 const struct fl_readers *readers)
{
	struct fl_buffer key = { 0 };

	fl_mail_item_put_address(&key, &payload->item);
	fl_put(&key, label->text, payload->client->card);
	for (size_t i = 0; i < readers->count; i++)
		fl_put(&key, "reader", readers->items[i].card);

	char *path = fl_format("%s/.%016" PRIx64 ".out.part", payload->client->store->folder,
			       fl_hash_text(key.data));

	fl_buffer_free(&key);
	return path;
}

static enum fl_code write_sealed(struct payload *payload, const char *path, const char *sealed,
				 const struct fl_readers *readers, struct fl_error *err)
{
	struct fl_output output;

	FL_TRY(open_stored(payload, path, err));
	FL_TRY(fl_output_open(&output, sealed, FL_OUTPUT_NO_SYNC, err));

	enum fl_code code =
		convert(payload, fcntl(output.fd, F_DUPFD_CLOEXEC, 3), readers, NULL, err);

	if (code == FL_OK)
		code = fl_output_commit(&output, err);
	fl_output_close(&output);
	return code;
}

/* The sealed copy is deleted after a resend, since it may be what was damaged. */
static enum fl_code send_sealed(struct payload *payload, const char *path, const char *sealed,
				const struct fl_readers *readers, bool must_replace,
				struct fl_error *err)
{
	if ((payload->fd = open(sealed, O_RDONLY | O_CLOEXEC)) < 0)
		FL_TRY(write_sealed(payload, path, sealed, readers, err));
	FL_TRY(fl_checksum_fd(payload->fd, sealed, &payload->item.checksum, err));
	FL_TRY(post(payload, must_replace, err));
	if (must_replace)
		unlink(sealed);
	return FL_OK;
}

static enum fl_code send_plain(struct payload *payload, const char *path, bool must_replace,
			       struct fl_error *err)
{
	FL_TRY(open_stored(payload, path, err));
	if (fl_text_ends(path, "/"))
		FL_TRY(fl_checksum_fd(payload->fd, path, &payload->item.checksum, err));
	return post(payload, must_replace, err);
}

enum fl_code fl_send_model(struct fl_mail_client *client, struct fl_mail_item item,
			   const struct fl_label *label, const struct fl_readers *readers,
			   bool must_replace, struct fl_error *err)
{
	const struct fl_label name = fl_label_short(label);
	struct payload payload = { client, item, -1 };

	/* The copy at the server may be bad because ours is. */
	if (must_replace)
		FL_TRY(fl_store_check(client->store, label, err));
	payload.item.name = name.text;
	payload.item.from = client->site;
	payload.item.is_model = true;
	payload.item.checksum = fl_label_checksum(label); /* Unless it is packed or sealed. */

	char *path = fl_store_path(client->store, label);
	char *sealed = readers->count ? sealed_path(&payload, label, readers) : NULL;
	const enum fl_code code =
		sealed ? send_sealed(&payload, path, sealed, readers, must_replace, err) :
			 send_plain(&payload, path, must_replace, err);
	struct fl_error ignored;

	if (code == FL_EDATA) /* The server found it altered, so our copy may be damaged. */
		(void)!fl_store_check(client->store, label, &ignored);
	fl_close(&payload.fd);
	free(sealed);
	free(path);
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
static enum fl_code download_letter(struct payload *payload, struct fl_letter *letter,
				    struct fl_error *err)
{
	struct fl_mail *mail = &payload->client->mail;
	const enum fl_code code =
		fl_mail_get(mail, &payload->item, payload->fd, &letter->item, err);

	if (code != FL_NO || !letter->item || ftruncate(payload->fd, 0) != 0)
		return code;
	free(letter->item);
	return fl_mail_get(mail, &payload->item, payload->fd, &letter->item, err);
}

static enum fl_code read_letter(struct payload *payload, const struct fl_opener *keys,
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
		FL_TRY(convert_to_scratch(payload, NULL, &opener, err));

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
	struct payload payload = { client, *address };

	*letter = (struct fl_letter){ 0 };
	FL_TRY(open_scratch(&payload, &payload.fd, err));

	const enum fl_code code = read_letter(&payload, keys, letter, err);

	fl_close(&payload.fd);
	return code;
}

void fl_letter_free(struct fl_letter *letter)
{
	free(letter->item);
	fl_buffer_free(&letter->text);
}

/* A model on its way into the store. Both paths end in .part, so fl_store_prune clears them. */
struct arrival {
	struct payload payload;
	const struct fl_model_request *request;
	char *received, *unpacked;
};

static enum fl_code open_part(const char *path, int flags, int *fd, struct fl_error *err)
{
	*fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | flags, 0666);
	return *fd < 0 ? fl_fail_errno(err, "%s", path) : FL_OK;
}

/* A resumed download that fails its checksum starts afresh, since the model may have been sealed
 * again in between. */
static enum fl_code download(struct payload *payload, struct fl_error *err)
{
	struct fl_mail *mail = &payload->client->mail;

	for (bool is_resumed = lseek(payload->fd, 0, SEEK_END) > 0;; is_resumed = false) {
		struct fl_mail_item *item;
		const enum fl_code code =
			fl_mail_get(mail, &payload->item, payload->fd, &item, err);

		payload->item.checksum = item ? item->checksum : 0;
		free(item);
		if (code != FL_EDATA || !is_resumed || ftruncate(payload->fd, 0) != 0)
			return code;
	}
}

static enum fl_code unpack_folder(struct arrival *arrival, struct fl_error *err)
{
	const struct fl_opener *opener = &arrival->request->opener;
	struct payload *payload = &arrival->payload;

	if (opener->sealer)
		FL_TRY(convert_to_scratch(payload, NULL, opener, err));
	lseek(payload->fd, 0, SEEK_SET);
	FL_TRY(fl_make_folders(arrival->unpacked, false, err));
	return fl_tar_unpack(payload->fd, arrival->unpacked, payload->item.name, err);
}

static enum fl_code unpack_file(struct arrival *arrival, struct fl_error *err)
{
	const struct fl_opener *opener = &arrival->request->opener;
	struct payload *payload = &arrival->payload;
	int to;

	if (opener->sealer) {
		FL_TRY(open_part(arrival->unpacked, O_EXCL, &to, err));
		FL_TRY(convert(payload, to, NULL, opener, err));
		FL_TRY(fl_checksum_fd(to, arrival->unpacked, &payload->item.checksum, err));
	}
	if (payload->item.checksum != fl_label_checksum(arrival->request->label))
		return fl_fail(err, FL_EDATA, "%s: altered: it is not the model of that label",
			       payload->item.name);
	return fl_flush(payload->fd, payload->item.name, false, err);
}

static enum fl_code arrive(struct arrival *arrival, struct fl_error *err)
{
	const struct fl_model_request *request = arrival->request;
	const struct fl_store *store = arrival->payload.client->store;
	const bool is_folder = fl_text_ends(request->label->text, "/");
	const char *path =
		is_folder || request->opener.sealer ? arrival->unpacked : arrival->received;

	FL_TRY(fl_remove_tree(arrival->unpacked, err));
	FL_TRY(open_part(arrival->received, 0, &arrival->payload.fd, err));
	FL_TRY(download(&arrival->payload, err));
	FL_TRY(is_folder ? unpack_folder(arrival, err) : unpack_file(arrival, err));
	if (request->on_arrival)
		FL_TRY(request->on_arrival(request->context, path, request->label, err));
	return is_folder ? fl_store_copy_in(store, path, request->label, err) :
			   fl_store_adopt(store, path, request->label, err);
}

enum fl_code fl_take_model(struct fl_mail_client *client, struct fl_mail_item address,
			   const struct fl_model_request *request, struct fl_error *err)
{
	const struct fl_label name = fl_label_short(request->label);
	struct arrival arrival = { { client, address, -1 }, request };
	const char *folder = client->store->folder;
	struct fl_error why;

	if (fl_store_has(client->store, request->label))
		return FL_OK;
	arrival.payload.item.name = name.text;
	arrival.payload.item.is_model = true;
	arrival.received = fl_format("%s/.%.*s.in.part", folder, FL_CHECKSUM_SIZE - 1, name.text);
	arrival.unpacked = fl_format("%s/.unpacked.part", folder);

	const enum fl_code code = arrive(&arrival, err);

	if (fl_mail_is_up(&client->mail))
		unlink(arrival.received);
	if (fl_remove_tree(arrival.unpacked, &why) != FL_OK)
		fl_warn(client->observer, "%s", why.message);
	fl_close(&arrival.payload.fd);
	free(arrival.received);
	free(arrival.unpacked);
	return code;
}
