/* The bytes go to a part file named after the item and its checksum, so that a later attempt finds
 * it and resumes. A whole part is checked, synced and renamed before the reply is sent. */
#include "serve/mailbox/upload.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"
#include "record/field.h"
#include "serve/mailbox/files.h"
#include "serve/mailbox/runs.h"
#include "serve/mailbox/shared.h"
#include "serve/mailbox/transfer_log.h"

#define ITEMS_MAX 4096 /* From one site, in one run. */
#define SHARED_LETTERS_MAX 100000 /* In one run. ITEMS_MAX does not count them. */
#define SMALL_LETTER ((uint64_t)64 << 10) /* Exempt from the quota, so errors get through. */
#define PART_LOCK_TIMEOUT 10.0

_Static_assert(FL_SHARED_LETTER_MAX <= FL_BLOCK_SIZE, "a shared letter is one block");

struct fl_upload {
	struct fl_job job;
	struct fl_mailboxes *mailboxes;
	struct fl_mail_peer *peer; /* NULL once it has gone. */
	bool is_working;
	struct fl_mail_item *item;
	struct fl_buffer head; /* The file's first line. */
	/* Where the payload starts in the part: after `head`, or at 0 if it lies apart. */
	size_t payload_at;
	struct fl_buffer log_fields;
	char *part;
	int fd;
	struct fl_hasher *hasher;
	struct fl_survey *survey; /* Only for a payload that lies apart. */
	uint64_t size; /* Of the payload so far. */
	char *block;
	size_t block_size;
	bool is_resumable; /* The sender waits to hear where to start. */
	enum fl_code code; /* FL_NO: the part was wrong, or was swept away. */
	struct fl_error error;
	LIST_ENTRY(fl_upload) sharing;
};

static void destroy(struct fl_upload *upload)
{
	if (upload->peer)
		upload->peer->upload = NULL;
	fl_close(&upload->fd);
	fl_hasher_free(upload->hasher);
	fl_survey_free(upload->survey);
	fl_buffer_free(&upload->head);
	fl_buffer_free(&upload->log_fields);
	free(upload->item);
	free(upload->part);
	free(upload->block);
	free(upload);
}

/* Part files count towards no quota, so each site may leave only one behind. */
static void replace_last_part(struct fl_mail_site *site, const char *part)
{
	if (fl_text_is(site->part, part))
		return;
	if (site->part)
		fl_disk_queue_remove(&site->mailboxes->disk, site->part, NULL);
	site->part = fl_strdup(part);
}

void fl_upload_abandon(struct fl_upload *upload)
{
	if (!upload)
		return;
	if (upload->peer->site)
		replace_last_part(upload->peer->site, upload->part);
	if (upload->is_working)
		upload->peer = NULL;
	else
		destroy(upload);
}

static void take_block(struct fl_upload *upload, size_t size)
{
	fl_hasher_add(upload->hasher, upload->block, size);
	if (upload->survey)
		fl_survey_add(upload->survey, upload->block, size);
}

static enum fl_code hash_earlier_bytes(struct fl_upload *upload, struct fl_error *err)
{
	for (size_t got = 1; got && upload->size < upload->item->length; upload->size += got) {
		FL_TRY(fl_pread_some(upload->fd, upload->part, upload->block,
				     FL_MIN(upload->item->length - upload->size, FL_BLOCK_SIZE),
				     upload->payload_at + upload->size, &got, err));
		take_block(upload, got);
	}
	return FL_OK;
}

/* The lock waits out an abandoned attempt whose last block is still being written. */
static enum fl_code open_part(struct fl_upload *upload, struct fl_error *err)
{
	FL_TRY(fl_spool_make_parent(upload->part, false, err));
	if ((upload->fd = open(upload->part, O_RDWR | O_CREAT | O_CLOEXEC, 0666)) < 0)
		return errno == ENOENT ? FL_NO : fl_fail_errno(err, "%s", upload->part);
	FL_TRY(fl_lock(upload->fd, upload->part, LOCK_EX, PART_LOCK_TIMEOUT, err));
	if (!fl_path_refers_to(upload->part, upload->fd))
		return FL_NO;
	FL_TRY(fl_pwrite_all(upload->fd, upload->part, upload->head.data, upload->payload_at, 0,
			     err));
	return upload->is_resumable ? hash_earlier_bytes(upload, err) : FL_OK;
}

static enum fl_code move_into_place(struct fl_upload *upload, const char *path,
				    struct fl_error *err)
{
	const bool sync = upload->mailboxes->server->spool.sync;

	FL_TRY(fl_spool_make_parent(path, sync, err));
	if (fl_spool_commit(upload->fd, upload->part, path, sync, err) == FL_OK)
		return FL_OK;
	return errno == ENOENT ? FL_NO : fl_failure(err);
}

/* Commit the payload's own file before the item's. If the server is killed in between, its next
 * start removes the payload. */
static enum fl_code commit_apart(struct fl_upload *upload, const char *path, struct fl_error *err)
{
	const bool sync = upload->mailboxes->server->spool.sync;
	char *payload = fl_payload_path(upload->mailboxes, upload->item->serial);
	enum fl_code code = move_into_place(upload, payload, err);

	if (code == FL_OK && (code = fl_spool_make_parent(path, sync, err)) == FL_OK)
		code = fl_write_file(path, upload->head.data, upload->head.size,
				     sync ? 0 : FL_OUTPUT_NO_SYNC, err);
	if (code != FL_OK) {
		unlink(path);
		unlink(payload);
	}
	free(payload);
	return code;
}

static enum fl_code commit(struct fl_upload *upload, struct fl_error *err)
{
	if (fl_hasher_value(upload->hasher) != upload->item->checksum)
		return FL_NO;

	char *path = fl_item_path(upload->mailboxes, upload->item->serial);
	const enum fl_code code = upload->payload_at ? move_into_place(upload, path, err) :
						       commit_apart(upload, path, err);

	free(path);
	return code;
}

static enum fl_code work(struct fl_upload *upload, struct fl_error *err)
{
	if (upload->fd < 0)
		FL_TRY(open_part(upload, err));
	FL_TRY(fl_pwrite_all(upload->fd, upload->part, upload->block, upload->block_size,
			     upload->payload_at + upload->size, err));
	if (upload->mailboxes->server->spool.sync)
		fl_start_writeback(upload->fd, upload->payload_at + upload->size,
				   upload->block_size);
	take_block(upload, upload->block_size);
	upload->size += upload->block_size;
	return upload->size == upload->item->length ? commit(upload, err) : FL_OK;
}

static void run(struct fl_job *job)
{
	struct fl_upload *upload = FL_OWNER(job, struct fl_upload, job);

	upload->code = work(upload, &upload->error);
	if (upload->code != FL_OK && fl_path_refers_to(upload->part, upload->fd))
		unlink(upload->part);
}

/* Hand the stored item to its run, or remove it if the run has ended during the upload. */
static enum fl_mail_reply add_to_run(struct fl_upload *upload)
{
	struct fl_mailboxes *mailboxes = upload->mailboxes;
	struct fl_mail_run *run = fl_run_of(mailboxes, upload->item);

	if (!run || run->has_ended) {
		fl_item_remove(mailboxes, upload->item->serial, !upload->payload_at);
		return FL_MAIL_STALE;
	}
	run->used_at = fl_wall_clock();
	fl_transfer_log_write(mailboxes->server, &upload->log_fields, upload->size);
	fl_run_announce_item(mailboxes, run, upload->item);
	fl_run_add(mailboxes, run, upload->item, upload->payload_at, upload->survey);
	upload->survey = NULL;
	upload->item = NULL;
	return FL_MAIL_STORED;
}

static void read_block(struct fl_upload *upload)
{
	struct fl_connection *connection = upload->peer->connection;

	upload->block_size = FL_MIN(fl_connection_payload_left(connection), FL_BLOCK_SIZE);
	if (upload->block_size > 0)
		fl_connection_expect(connection, upload->block, upload->block_size);
}

static void ask_for_more(struct fl_upload *upload)
{
	if (upload->is_resumable) {
		struct fl_buffer *line = fl_mail_peer_line(upload->peer, "send");

		fl_put_u64(line, "offset", upload->size);
		fl_put_end(line);
		upload->is_resumable = false;
	}
	read_block(upload);
}

static void done(struct fl_job *job)
{
	struct fl_upload *upload = FL_OWNER(job, struct fl_upload, job);
	struct fl_mail_peer *peer = upload->peer;

	if (upload->item->is_shared)
		LIST_REMOVE(upload, sharing);

	const bool is_whole = upload->code == FL_OK && upload->size == upload->item->length;
	const enum fl_mail_reply reply = is_whole ? add_to_run(upload) : FL_MAIL_INVALID;

	upload->is_working = false;
	if (peer) {
		fl_mail_peer_resume(peer);
		if (upload->code == FL_OK && !is_whole) {
			ask_for_more(upload);
			return;
		}
		if (upload->code == FL_OK || upload->code == FL_NO) {
			fl_mail_peer_reply(peer, reply);
		} else {
			fl_mailboxes_report_fault(peer, &upload->error);
			fl_connection_refuse(peer->connection, &upload->error);
		}
	}
	destroy(upload);
}

/* Reserve a shared letter's name until the letter is written. False if a stored letter or another
 * upload has it. The whole letter has come by now, so a slow sender cannot hold the name. */
static bool take_shared_name(struct fl_upload *upload)
{
	const struct fl_mail_run *run = fl_run_of(upload->mailboxes, upload->item);
	const struct fl_upload *other;

	LIST_FOREACH(other, &upload->mailboxes->sharing, sharing)
		if (fl_mail_items_match(other->item, upload->item))
			return false;
	if (run && fl_run_find(run, upload->item))
		return false;
	LIST_INSERT_HEAD(&upload->mailboxes->sharing, upload, sharing);
	return true;
}

void fl_upload_filled(struct fl_upload *upload)
{
	if (upload->item->is_shared && !take_shared_name(upload)) {
		fl_mail_peer_reply(upload->peer, FL_MAIL_DUPLICATE);
		destroy(upload);
		return;
	}
	upload->is_working = true;
	fl_mail_peer_pause(upload->peer);
	fl_workers_submit(upload->mailboxes->server->workers, &upload->job);
}

enum fl_code fl_upload_data(struct fl_upload *upload, struct fl_error *err)
{
	if (fl_connection_payload_left(upload->peer->connection) >
	    upload->item->length - upload->size)
		return fl_fail(err, FL_EDATA, "more data than length=%" PRIu64,
			       upload->item->length);
	read_block(upload);
	return FL_OK;
}

/* Whether the run's coordinator could link a file that holds the payload alone. */
static bool lies_apart(const struct fl_upload *upload)
{
	const struct fl_mail_item *item = upload->item;
	const struct fl_mail_peer *coordinator = fl_run_of(upload->mailboxes, item)->coordinator;

	return item->is_model && item->from && item->length >= FL_LARGE_MODEL && coordinator &&
	       coordinator->takes_links;
}

/* Name the part by a hash of its first line without the serial. The serial has a fixed width, so
 * each attempt's line fits exactly over the one before. */
static void name_part(struct fl_upload *upload)
{
	char *folder = fl_parts_path(upload->mailboxes, upload->item->token);
	char name[FL_CHECKSUM_SIZE];
	const bool is_apart = lies_apart(upload);

	fl_put_format(&upload->head, upload->item->is_shared || is_apart ? &fl_newer_mail_format :
									   &fl_mail_format);
	fl_mail_item_put(&upload->head, upload->item);
	if (is_apart)
		fl_put(&upload->head, "apart", "yes");
	fl_print_checksum(name, fl_checksum(upload->head.data, upload->head.size, 0));
	upload->part = fl_format("%s/%s", folder, name);
	upload->item->serial = ++upload->mailboxes->last_serial;
	fl_buffer_printf(&upload->head, " serial=%019" PRIu64 "\n", upload->item->serial);
	upload->survey = is_apart ? fl_survey_new() : NULL;
	upload->payload_at = is_apart ? 0 : upload->head.size;
	free(folder);
}

static struct fl_upload *new_upload(struct fl_mail_peer *peer, const struct fl_mail_item *item)
{
	struct fl_upload *upload = fl_alloc(1, sizeof(*upload));

	*upload = (struct fl_upload){
		.job = { .run = run, .done = done },
		.mailboxes = peer->mailboxes,
		.peer = peer,
		.item = fl_mail_item_copy(item),
		.fd = -1,
		.hasher = fl_hasher_new(0),
		.block = fl_alloc_pages(FL_MIN(item->length + 1, FL_BLOCK_SIZE)),
		.is_resumable = fl_connection_payload_left(peer->connection) == 0,
	};
	name_part(upload);
	fl_transfer_log_prepare(&upload->log_fields, peer, "stored", item);
	return upload;
}

static enum fl_code check_right(const struct fl_mail_peer *peer, const struct fl_mail_item *item,
				struct fl_error *err)
{
	const char *site = fl_mail_peer_site_id(peer);

	if (item->from && !fl_text_is(item->from, site))
		return fl_fail(err, FL_EDENIED, "%s cannot send in the name of %s",
			       site ? site : "a coordinator", item->from);
	if (site && (item->to || item->is_lasting || item->encloses || item->card))
		return fl_fail(err, FL_EDENIED, "%s is a site, which gives no orders", site);
	if (item->is_shared && (!item->length || item->length > FL_SHARED_LETTER_MAX ||
				item->length != fl_connection_payload_left(peer->connection)))
		return fl_fail(
			err, FL_EDATA,
			"a shared letter must come whole with its request, in up to 256 KiB");
	if (!site && !fl_text_is(item->run, peer->run->name))
		return fl_fail(err, FL_EDENIED, "the coordinator of %s cannot send in %s",
			       peer->run->name, item->run);
	return FL_OK;
}

static bool has_room(const struct fl_mailboxes *mailboxes, const struct fl_mail_run *run,
		     const struct fl_mail_item *item, const struct fl_spooled_item *replaced)
{
	const struct fl_spooled_item *entry;
	uint64_t count = 0, length = 0;

	STAILQ_FOREACH(entry, &run->items, all) {
		const bool is_own = fl_text_is(entry->item->from, item->from);

		count += item->is_shared ? entry->item->is_shared :
					   is_own && !entry->item->is_shared;
		length += is_own ? entry->item->length : 0;
	}
	if (count >= (item->is_shared ? SHARED_LETTERS_MAX : ITEMS_MAX) && !replaced)
		return false;
	length += item->length - (replaced ? replaced->item->length : 0);
	return length <= mailboxes->server->options->quota ||
	       (!item->is_model && item->length <= SMALL_LETTER);
}

/* FL_MAIL_STORED means that the upload may go ahead. */
static enum fl_mail_reply choose_reply(const struct fl_mailboxes *mailboxes,
				       const struct fl_mail_item *item, bool must_replace)
{
	const struct fl_mail_run *run = fl_run_of(mailboxes, item);

	if (!run || run->has_ended || (item->is_shared && !fl_run_admits(run, item->from)))
		return FL_MAIL_STALE;

	const struct fl_spooled_item *entry = fl_run_find(run, item);

	if (entry && entry->item->checksum == item->checksum && !must_replace)
		return FL_MAIL_DUPLICATE;
	return !item->from || has_room(mailboxes, run, item, entry) ? FL_MAIL_STORED : FL_MAIL_BUSY;
}

enum fl_code fl_upload_begin(struct fl_mail_peer *peer, const struct fl_record *line,
			     struct fl_error *err)
{
	struct fl_mail_item item;
	enum fl_mail_reply reply;

	FL_TRY(fl_mail_item_parse(&item, line, err));
	FL_TRY(check_right(peer, &item, err));
	item.from = fl_mail_peer_site_id(peer);
	item.serial = 0;
	if ((reply = choose_reply(peer->mailboxes, &item, fl_field_yes(line, "replace"))) !=
	    FL_MAIL_STORED) {
		fl_mail_peer_reply(peer, reply);
		return FL_OK;
	}
	peer->upload = new_upload(peer, &item);
	if (!peer->upload->is_resumable)
		return fl_upload_data(peer->upload, err);
	fl_upload_filled(peer->upload);
	return FL_OK;
}
