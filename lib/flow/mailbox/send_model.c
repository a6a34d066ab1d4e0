/* A model on its way from the store to the server: archived or packed, and then sealed. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"
#include "collective/tar.h"
#include "flow/mailbox/mail_models.h"
#include "flow/mailbox/payload.h"

/* Open the model as one file: itself, or an archive of its folder. */
static enum fl_code open_stored(struct fl_mail_payload *payload, const char *path,
				struct fl_error *err)
{
	if (!fl_text_ends(path, "/"))
		return fl_open_input(path, &payload->fd, err);
	FL_TRY(fl_payload_scratch(payload, &payload->fd, err));
	return fl_tar_pack(path, payload->fd, err);
}

/* Sealing gives other bytes each time, and the server resumes only an upload of the same ones. So
 * the sealed copy stays in the store until that is pruned. The caller frees its path. */
static char *sealed_path(const struct fl_mail_payload *payload, const struct fl_label *label,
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

static enum fl_code write_sealed(struct fl_mail_payload *payload, const char *path,
				 const char *sealed, const struct fl_readers *readers,
				 struct fl_error *err)
{
	struct fl_output output;

	FL_TRY(open_stored(payload, path, err));
	FL_TRY(fl_output_open(&output, sealed, FL_OUTPUT_NO_SYNC, err));

	enum fl_code code = fl_payload_convert(payload, fcntl(output.fd, F_DUPFD_CLOEXEC, 3),
					       readers, NULL, err);

	if (code == FL_OK)
		code = fl_output_commit(&output, err);
	fl_output_close(&output);
	return code;
}

/* The sealed copy is deleted after a resend, since it may be what was damaged. */
static enum fl_code send_sealed(struct fl_mail_payload *payload, const char *path,
				const char *sealed, const struct fl_readers *readers,
				bool must_replace, struct fl_error *err)
{
	if ((payload->fd = open(sealed, O_RDONLY | O_CLOEXEC)) < 0)
		FL_TRY(write_sealed(payload, path, sealed, readers, err));
	FL_TRY(fl_checksum_fd(payload->fd, sealed, &payload->item.checksum, err));
	FL_TRY(fl_payload_post(payload, must_replace, err));
	if (must_replace)
		unlink(sealed);
	return FL_OK;
}

/* Only a model that goes as its own file has the checksum of its label. */
static enum fl_code send_plain(struct fl_mail_payload *payload, const char *path, bool must_replace,
			       struct fl_error *err)
{
	FL_TRY(open_stored(payload, path, err));
	if (!payload->item.checksum)
		FL_TRY(fl_checksum_fd(payload->fd, path, &payload->item.checksum, err));
	return fl_payload_post(payload, must_replace, err);
}

static enum fl_code send_path(struct fl_mail_payload *payload, const char *path,
			      const struct fl_parcel *parcel, struct fl_error *err)
{
	char *sealed = parcel->readers->count ?
			       sealed_path(payload, parcel->label, parcel->readers) :
			       NULL;
	const enum fl_code code = sealed ? send_sealed(payload, path, sealed, parcel->readers,
						       parcel->must_replace, err) :
					   send_plain(payload, path, parcel->must_replace, err);

	fl_close(&payload->fd);
	free(sealed);
	return code;
}

/* The pack stays until the store is pruned, so that a broken upload can resume. */
static enum fl_code send_difference(struct fl_mail_payload payload, const char *path,
				    const struct fl_parcel *parcel, struct fl_error *err)
{
	const struct fl_store *store = payload.client->store;
	const struct fl_item_name name = fl_item_name(parcel->label, &parcel->difference.base);
	char *pack =
		fl_format("%s/.%016" PRIx64 ".pack.part", store->folder, fl_hash_text(name.text));
	enum fl_code code = access(pack, F_OK) == 0 ?
				    FL_OK :
				    fl_difference_pack(store, &parcel->difference, path, pack, err);

	payload.item.name = name.text;
	if (code == FL_OK)
		code = send_path(&payload, pack, parcel, err);
	free(pack);
	return code;
}

enum fl_code fl_send_model(struct fl_mail_client *client, struct fl_mail_item item,
			   const struct fl_parcel *parcel, struct fl_error *err)
{
	const struct fl_label *label = parcel->label, name = fl_label_short(label);
	struct fl_mail_payload payload = { client, item, -1 };
	struct fl_error ignored;

	/* The copy at the server may be bad because ours is. */
	if (parcel->must_replace)
		FL_TRY(fl_store_check(client->store, label, err));
	payload.item.name = name.text;
	payload.item.from = client->site;
	payload.item.is_model = true;

	char *path = fl_store_path(client->store, label);
	enum fl_code code = *parcel->difference.base.text ?
				    send_difference(payload, path, parcel, err) :
				    FL_EDATA;

	payload.item.checksum = fl_text_ends(path, "/") ? 0 : fl_label_checksum(label);
	if (code == FL_EDATA || code == FL_ENOINPUT)
		code = send_path(&payload, path, parcel, err);
	if (code == FL_EDATA) /* The server found it altered, so our copy may be damaged. */
		(void)!fl_store_check(client->store, label, &ignored);
	free(path);
	return code;
}
