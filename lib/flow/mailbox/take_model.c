/* A model on its way from the server into the store: received, unsealed, and then unpacked. */
#include <fcntl.h>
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

/* Each step writes a file of its own. Their names end in .part, so fl_store_prune clears them. */
struct arrival {
	struct fl_mail_payload payload;
	const struct fl_model_request *request;
	bool is_difference, is_folder;
	char *received, *linked, *unsealed, *unpacked;
	const char *path; /* The last of them that was written. */
	/* That file's survey and checksum, or NULL and 0 if they are not known. */
	struct fl_survey *survey;
	uint64_t checksum;
};

static enum fl_code open_part(const char *path, int flags, int *fd, struct fl_error *err)
{
	*fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | flags, 0666);
	return *fd < 0 ? fl_fail_errno(err, "%s", path) : FL_OK;
}

static void set_path(struct arrival *arrival, const char *path)
{
	arrival->path = path;
	arrival->checksum = 0;
	fl_survey_free(arrival->survey);
	arrival->survey = NULL;
}

static bool will_sync(const struct arrival *arrival)
{
	return !(arrival->payload.client->store->flags & FL_OUTPUT_NO_SYNC) &&
	       !arrival->request->may_be_lost;
}

/* A linked file is not read here. The server's checksum is accepted for it only if the server sent
 * a survey too, since whoever reads the file later checks it against that. */
static enum fl_code download_once(struct arrival *arrival, struct fl_error *err)
{
	struct fl_mail_payload *payload = &arrival->payload;
	const bool is_final =
		!arrival->is_folder && !arrival->is_difference && !arrival->request->opener.sealer;
	struct fl_mail_target target = {
		payload->fd, is_final && payload->client->store->surveys ? fl_survey_new() : NULL,
		is_final && will_sync(arrival), arrival->request->may_link ? arrival->linked : NULL
	};
	struct fl_mail_item *item;
	const enum fl_code code =
		fl_mail_get(&payload->client->mail, &payload->item, &target, &item, err);

	set_path(arrival, target.is_linked ? arrival->linked : arrival->received);
	arrival->survey = target.survey;
	if (code == FL_OK && (target.survey || !target.is_linked))
		arrival->checksum = item->checksum;
	free(item);
	if (code != FL_OK || !target.is_linked)
		return code;
	fl_close(&payload->fd);
	return fl_open_input(arrival->linked, &payload->fd, err);
}

/* A resumed download that fails its checksum starts afresh, since the model may have been sealed
 * again in between. */
static enum fl_code download(struct arrival *arrival, struct fl_error *err)
{
	if (arrival->request->may_link)
		unlink(arrival->linked);
	FL_TRY(open_part(arrival->received, 0, &arrival->payload.fd, err));

	const bool is_resumed = lseek(arrival->payload.fd, 0, SEEK_END) > 0;
	const enum fl_code code = download_once(arrival, err);

	if (code != FL_EDATA || !is_resumed || ftruncate(arrival->payload.fd, 0) != 0)
		return code;
	return download_once(arrival, err);
}

static enum fl_code unseal(struct arrival *arrival, struct fl_error *err)
{
	int to;

	set_path(arrival, arrival->unsealed);
	FL_TRY(open_part(arrival->unsealed, O_TRUNC, &to, err));
	return fl_payload_convert(&arrival->payload, to, NULL, &arrival->request->opener, err);
}

static enum fl_code unpack(struct arrival *arrival, struct fl_error *err)
{
	const struct fl_mail_payload *payload = &arrival->payload;
	const char *packed = arrival->path;

	set_path(arrival, arrival->unpacked);
	FL_TRY(fl_remove_tree(arrival->unpacked, err));
	if (arrival->is_difference)
		return fl_difference_unpack(payload->client->store, &arrival->request->difference,
					    packed, arrival->unpacked, err);
	FL_TRY(fl_make_folders(arrival->unpacked, false, err));
	return fl_tar_unpack(payload->fd, arrival->unpacked, payload->item.name, err);
}

/* A file is not opened as a model, since it may be a box, or have a name that hides its format. */
static enum fl_code find_label(struct arrival *arrival, struct fl_label *label,
			       struct fl_error *err)
{
	struct fl_model *model;

	if (!arrival->is_folder) {
		if (!arrival->checksum)
			FL_TRY(fl_file_survey(arrival->path, &arrival->survey, &arrival->checksum,
					      err));
		*label = fl_label_of(arrival->checksum, 0, fl_label_extension(label));
		return FL_OK;
	}
	FL_TRY(fl_model_open(&model, arrival->path,
			     &(struct fl_model_options){ .layout_only = true }, err));

	const enum fl_code code = fl_label_survey(label, model, &arrival->survey, err);

	fl_model_close(model);
	return code;
}

static enum fl_code arrive(struct arrival *arrival, struct fl_error *err)
{
	const struct fl_model_request *request = arrival->request;
	struct fl_store store = *arrival->payload.client->store;
	struct fl_label found = *request->label;

	FL_TRY(download(arrival, err));
	if (request->opener.sealer)
		FL_TRY(unseal(arrival, err));
	FL_TRY(fl_flush(arrival->payload.fd, arrival->payload.item.name, false, err));
	if (arrival->is_folder || arrival->is_difference)
		FL_TRY(unpack(arrival, err));
	FL_TRY(find_label(arrival, &found, err));
	/* The first release's labels say nothing of side files. */
	if (!fl_text_is(found.text, request->label->text) &&
	    !fl_label_is(&found, request->label->text))
		return fl_fail(err, FL_EDATA, "%s: altered: it is not the model of that label",
			       arrival->payload.item.name);
	if (request->on_arrival)
		FL_TRY(request->on_arrival(request->context, arrival->path, request->label, err));
	fl_store_keep_survey(&store, request->label, arrival->survey);
	arrival->survey = NULL;
	if (request->may_be_lost && fl_is_large_model(arrival->path))
		store.flags |= FL_OUTPUT_NO_SYNC;
	return fl_store_adopt_own(&store, arrival->path, request->label, err);
}

static enum fl_code take(struct fl_mail_client *client, struct fl_mail_item address,
			 const struct fl_model_request *request, const struct fl_label *base,
			 struct fl_error *err)
{
	const struct fl_item_name name = fl_item_name(request->label, base);
	char *stem = fl_format("%s/.%.*s%s", client->store->folder, FL_CHECKSUM_SIZE - 1, name.text,
			       *base->text ? ".pack" : "");
	struct arrival arrival = { { client, address, -1 },
				   request,
				   *base->text,
				   fl_text_ends(request->label->text, "/"),
				   fl_format("%s.in.part", stem),
				   fl_format("%s.linked.part", stem),
				   fl_format("%s.unsealed.part", stem),
				   fl_format("%s.unpacked.part", stem) };
	struct fl_error why;

	arrival.payload.item.name = name.text;
	arrival.payload.item.is_model = true;

	const enum fl_code code = arrive(&arrival, err);

	fl_close(&arrival.payload.fd);
	if (fl_mail_is_up(&client->mail))
		unlink(arrival.received);
	if (request->may_link)
		unlink(arrival.linked);
	if (request->opener.sealer)
		unlink(arrival.unsealed);
	if (fl_remove_tree(arrival.unpacked, &why) != FL_OK)
		fl_warn(client->observer, "%s", why.message);
	fl_survey_free(arrival.survey);
	free(arrival.received);
	free(arrival.linked);
	free(arrival.unsealed);
	free(arrival.unpacked);
	free(stem);
	return code;
}

enum fl_code fl_take_model(struct fl_mail_client *client, struct fl_mail_item address,
			   const struct fl_model_request *request, struct fl_error *err)
{
	const struct fl_label *base = &request->difference.base, none = { 0 };
	struct fl_error why;

	if (fl_store_has(client->store, request->label))
		return FL_OK;
	if (!*base->text)
		return take(client, address, request, &none, err);

	const enum fl_code code =
		fl_store_has(client->store, base) ?
			take(client, address, request, base, err) :
			fl_fail(err, FL_NO,
				"%s: it comes as a difference from %s, which is not here",
				request->label->text, base->text);

	if (code == FL_OK || code == FL_EIO || !fl_mail_is_up(&client->mail))
		return code;

	const enum fl_code whole = take(client, address, request, &none, &why);

	if (whole > FL_NO)
		*err = why;
	return whole == FL_NO ? code : whole;
}
