/* Payloads on their way to and from the server, a block at a time. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "flow/mailbox/mail.h"
#include "net/wire.h"

/* A payload up to this size goes with its request, since asking where to resume would cost more. */
#define SMALL_PAYLOAD ((uint64_t)64 << 10)

struct transfer {
	struct fl_mail *mail;
	const char *name;
	int fd;
	struct fl_buffer line;
	char *block;
	struct fl_hasher *hasher;
	uint64_t offset;
	struct fl_mail_target *target;
	struct fl_mail_item *item; /* The item that the server announced for a download. */
	bool is_absent;
	struct fl_error fault; /* A failed write. The rest is read to keep the link up. */
};

static struct transfer new_transfer(struct fl_mail *mail, const char *name, int fd)
{
	return (struct transfer){ mail, name, fd, .block = fl_alloc_pages(FL_BLOCK_SIZE),
				  .hasher = fl_hasher_new(0) };
}

static void free_transfer(struct transfer *transfer)
{
	fl_buffer_free(&transfer->line);
	fl_hasher_free(transfer->hasher);
	free(transfer->block);
}

/* End the line, and send it with the next `size` bytes of the file. */
static enum fl_code send_block(struct transfer *transfer, size_t size, struct fl_error *err)
{
	FL_TRY(fl_pread_all(transfer->fd, transfer->name, transfer->block, size, transfer->offset,
			    err));
	fl_wire_end(&transfer->line, size);
	FL_TRY(fl_mail_send(transfer->mail, &transfer->line, transfer->block, size, err));
	fl_buffer_resize(&transfer->line, 0);
	transfer->offset += size;
	transfer->mail->sent += size;
	return FL_OK;
}

static enum fl_code put(struct transfer *transfer, const struct fl_mail_item *item,
			enum fl_mail_reply *reply, struct fl_error *err)
{
	const uint64_t length = item->length;
	struct fl_record answer;

	FL_TRY(send_block(
		transfer,
		length <= (item->is_shared ? FL_SHARED_LETTER_MAX : SMALL_PAYLOAD) ? length : 0,
		err));
	FL_TRY(fl_mail_answer(transfer->mail, &answer, err));
	if (fl_wire_is(&answer, "send")) {
		FL_TRY(fl_field_count(&answer, "offset", FL_REQUIRED, length, &transfer->offset,
				      err));
		while (transfer->offset < length) {
			fl_put(&transfer->line, "kind", "data");
			FL_TRY(send_block(transfer,
					  FL_MIN(length - transfer->offset, FL_BLOCK_SIZE), err));
		}
		FL_TRY(fl_mail_answer(transfer->mail, &answer, err));
	}
	return fl_mail_parse_reply(&answer, reply, err);
}

enum fl_code fl_mail_put(struct fl_mail *mail, const struct fl_mail_item *item, int fd,
			 bool must_replace, enum fl_mail_reply *reply, struct fl_error *err)
{
	FL_TRY(fl_mail_begin(mail, err));

	struct transfer transfer = new_transfer(mail, item->name, fd);

	fl_put(&transfer.line, "kind", "put");
	fl_mail_item_put(&transfer.line, item);
	if (must_replace)
		fl_put(&transfer.line, "replace", "yes");

	const enum fl_code code = put(&transfer, item, reply, err);

	free_transfer(&transfer);
	return fl_mail_end(mail, code, err);
}

static void take_block(struct transfer *transfer, size_t size)
{
	fl_hasher_add(transfer->hasher, transfer->block, size);
	if (transfer->target->survey)
		fl_survey_add(transfer->target->survey, transfer->block, size);
}

static enum fl_code hash_earlier_bytes(struct transfer *transfer, struct fl_error *err)
{
	for (size_t got = 1; got; transfer->offset += got) {
		FL_TRY(fl_pread_some(transfer->fd, transfer->name, transfer->block, FL_BLOCK_SIZE,
				     transfer->offset, &got, err));
		take_block(transfer, got);
	}
	return FL_OK;
}

static enum fl_code receive_data(struct transfer *transfer, struct fl_error *err)
{
	const struct fl_link *link = &transfer->mail->link;

	if (link->payload_left > transfer->item->length - transfer->offset)
		return fl_fail(err, FL_EDATA, "the server sent more than it announced");
	while (link->payload_left > 0) {
		const size_t size = FL_MIN(link->payload_left, FL_BLOCK_SIZE);

		FL_TRY(fl_mail_payload(transfer->mail, transfer->block, size, err));
		take_block(transfer, size);
		if (transfer->fault.code == FL_OK)
			transfer->fault.code =
				fl_pwrite_all(transfer->fd, transfer->name, transfer->block, size,
					      transfer->offset, &transfer->fault);
		if (transfer->target->will_sync)
			fl_start_writeback(transfer->fd, transfer->offset, size);
		transfer->offset += size;
		transfer->mail->received += size;
	}
	return FL_OK;
}

/* A reply in place of the item or of its data says that the server has lost it. */
static enum fl_code await(struct transfer *transfer, const char *kind, struct fl_record *answer,
			  struct fl_error *err)
{
	enum fl_mail_reply reply;

	FL_TRY(fl_mail_answer(transfer->mail, answer, err));
	transfer->is_absent = !fl_wire_is(answer, kind);
	return transfer->is_absent ? fl_mail_parse_reply(answer, &reply, err) : FL_OK;
}

/* A server behind a tunnel only seems to be on this host, and its paths mean nothing here. So only
 * a plain file with a spool's path and the item's length is linked. */
static bool link_payload(const char *path, const struct fl_mail_item *item, const char *target)
{
	char *ending = fl_format("/mail/" FL_PAYLOADS_FOLDER "/%" PRIu64, item->serial);
	struct stat file;
	const bool is_linked = fl_text_ends(path, ending) && lstat(path, &file) == 0 &&
			       S_ISREG(file.st_mode) && (uint64_t)file.st_size == item->length &&
			       link(path, target) == 0;

	free(ending);
	return is_linked;
}

/* If no link can be made, as to another file system, the item is asked for again. */
static enum fl_code take_link(struct transfer *transfer, const struct fl_record *line,
			      struct fl_error *err)
{
	struct fl_mail_target *target = transfer->target;
	const size_t size = FL_MIN(transfer->mail->link.payload_left, FL_BLOCK_SIZE);

	target->is_linked = link_payload(fl_record_get(line, "path"), transfer->item, target->link);
	transfer->mail->may_link = target->is_linked;
	if (!target->is_linked)
		return FL_OK;
	FL_TRY(fl_mail_payload(transfer->mail, transfer->block, size, err));
	fl_survey_free(target->survey);
	target->survey = fl_survey_parse(transfer->block, size, transfer->item->length);
	transfer->mail->received += transfer->item->length;
	return FL_OK;
}

static enum fl_code get(struct transfer *transfer, const struct fl_mail_item *address,
			struct fl_error *err)
{
	const bool asks_for_link = transfer->target->link && transfer->mail->may_link;
	struct fl_record answer;
	struct fl_mail_item item;

	fl_put(&transfer->line, "kind", "get");
	fl_mail_item_put_address(&transfer->line, address);
	fl_put_u64(&transfer->line, "offset", transfer->offset);
	if (asks_for_link)
		fl_put(&transfer->line, "link", "yes");
	FL_TRY(send_block(transfer, 0, err));
	FL_TRY(await(transfer, "item", &answer, err));
	if (transfer->is_absent)
		return FL_OK;
	FL_TRY(fl_mail_item_parse(&item, &answer, err));
	if (!fl_mail_items_match(&item, address))
		return fl_fail(err, FL_EDATA, "the server sent another item than was asked for");
	FL_TRY(fl_field_count(&answer, "offset", FL_REQUIRED, item.length, &transfer->offset, err));
	free(transfer->item);
	transfer->item = fl_mail_item_copy(&item);
	while (transfer->offset < item.length && !transfer->is_absent) {
		FL_TRY(await(transfer, "data", &answer, err));
		if (asks_for_link && fl_record_get(&answer, "path")) {
			FL_TRY(take_link(transfer, &answer, err));
			return transfer->target->is_linked ? FL_OK : get(transfer, address, err);
		}
		FL_TRY(receive_data(transfer, err));
	}
	return FL_OK;
}

static enum fl_code fetch(struct transfer *transfer, const struct fl_mail_item *address,
			  struct fl_error *err)
{
	FL_TRY(hash_earlier_bytes(transfer, err));
	FL_TRY(fl_mail_begin(transfer->mail, err));
	FL_TRY(fl_mail_end(transfer->mail, get(transfer, address, err), err));
	if (transfer->is_absent)
		return fl_fail(err, FL_NO, "%s: the server does not have it", transfer->name);
	if (transfer->fault.code != FL_OK) {
		*err = transfer->fault;
		return fl_failure(err);
	}
	if (!transfer->target->is_linked &&
	    fl_hasher_value(transfer->hasher) != transfer->item->checksum)
		return fl_fail(err, FL_EDATA, "%s: altered: it does not have its checksum",
			       transfer->name);
	return FL_OK;
}

enum fl_code fl_mail_get(struct fl_mail *mail, const struct fl_mail_item *address,
			 struct fl_mail_target *target, struct fl_mail_item **item,
			 struct fl_error *err)
{
	struct transfer transfer = new_transfer(mail, address->name, target->fd);

	transfer.target = target;

	const enum fl_code code = fetch(&transfer, address, err);

	*item = transfer.item;
	free_transfer(&transfer);
	return code;
}
