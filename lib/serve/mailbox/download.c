#include "serve/mailbox/download.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "net/wire.h"
#include "serve/mailbox/runs.h"
#include "serve/mailbox/shared.h"
#include "serve/mailbox/transfer_log.h"

struct fl_download {
	struct fl_job job;
	struct fl_server *server;
	struct fl_mail_peer *peer; /* NULL once it has gone. */
	bool is_working, is_model;
	uint64_t serial;
	char *path;
	int fd;
	uint64_t start, offset, end; /* In the file. */
	struct fl_buffer log_fields;
	struct fl_chunk *chunk;
	struct fl_error error;
};

/* A fetch that broke off is logged too, or a peer could read all but the last byte unseen. */
static void destroy(struct fl_download *download)
{
	if (download->offset > download->start || download->offset == download->end)
		fl_transfer_log_write(download->server, &download->log_fields,
				      download->offset - download->start);
	fl_buffer_free(&download->log_fields);
	if (download->peer)
		download->peer->download = NULL;
	fl_chunk_release(download->chunk);
	fl_close(&download->fd);
	free(download->path);
	free(download);
}

void fl_download_abandon(struct fl_download *download)
{
	if (download && download->is_working)
		download->peer = NULL;
	else if (download)
		destroy(download);
}

static enum fl_code read_chunk(struct fl_download *download, struct fl_error *err)
{
	if (download->fd < 0)
		FL_TRY(fl_open_input(download->path, &download->fd, err));
	return fl_pread_all(download->fd, download->path, download->chunk->bytes,
			    download->chunk->size, download->offset, err);
}

static void run(struct fl_job *job)
{
	struct fl_download *download = FL_OWNER(job, struct fl_download, job);

	download->error.code = read_chunk(download, &download->error);
}

static void read_next(struct fl_download *download)
{
	struct fl_mail_peer *peer = download->peer;

	/* Taking bytes is a sign of life. */
	peer->served_at = fl_server_clock(peer->mailboxes->server);
	if (download->offset == download->end) {
		destroy(download);
	} else if (!fl_connection_is_full(peer->connection)) {
		download->chunk =
			fl_chunk_new(FL_MIN(download->end - download->offset, FL_BLOCK_SIZE));
		download->is_working = true;
		fl_workers_submit(peer->mailboxes->server->workers, &download->job);
	}
}

void fl_download_drained(struct fl_download *download)
{
	if (!download->is_working)
		read_next(download);
}

/* An item that is no longer listed was replaced or swept a moment ago. If a listed letter is lost,
 * nobody would send it again, so the coordinator is made to connect anew and repeat its orders. */
static void forget_unreadable(const struct fl_download *download)
{
	struct fl_mailboxes *mailboxes = download->peer->mailboxes;
	struct fl_mail_run *run = fl_runs_drop_item(mailboxes, download->serial);
	struct fl_error why;

	if (!run)
		return;
	fl_server_log(mailboxes->server, "failed", "message", download->error.message);
	fl_error_set(&why, FL_EUNREACHABLE, "the server has lost a letter: %s",
		     download->error.message);
	if (!download->is_model && run->coordinator)
		fl_connection_end(run->coordinator->connection, &why);
}

static void done(struct fl_job *job)
{
	struct fl_download *download = FL_OWNER(job, struct fl_download, job);
	struct fl_mail_peer *peer = download->peer;

	download->is_working = false;
	if (peer && download->error.code != FL_OK) {
		fl_mail_peer_reply(peer, FL_MAIL_ABSENT);
		if (download->error.code == FL_EIO)
			fl_server_log(peer->mailboxes->server, "failed", "message",
				      download->error.message);
		else
			forget_unreadable(download);
	}
	if (!peer || download->error.code != FL_OK) {
		destroy(download);
		return;
	}
	fl_wire_end(fl_mail_peer_line(peer, "data"), download->chunk->size);
	fl_connection_send(peer->connection, download->chunk);
	download->offset += download->chunk->size;
	fl_chunk_release(download->chunk);
	download->chunk = NULL;
	read_next(download);
}

static void send_path(struct fl_download *download, const struct fl_survey *survey)
{
	const struct fl_mailboxes *mailboxes = download->peer->mailboxes;
	struct fl_buffer *line = fl_mail_peer_line(download->peer, "data"), bytes = { 0 };
	char *path = fl_format("%s/mail/" FL_PAYLOADS_FOLDER "/%" PRIu64, mailboxes->spool_path,
			       download->serial);

	if (survey)
		fl_survey_put(&bytes, survey);
	fl_put(line, "path", path);
	fl_wire_end(line, bytes.size);
	fl_buffer_add(line, bytes.data, bytes.size);
	fl_buffer_free(&bytes);
	free(path);
	download->offset = download->end;
}

static void start(struct fl_mail_peer *peer, const struct fl_spooled_item *entry, uint64_t offset,
		  bool may_link)
{
	struct fl_buffer *line = fl_mail_peer_line(peer, "item");

	fl_mail_item_put(line, entry->item);
	fl_put_u64(line, "offset", offset);
	fl_put_end(line);
	peer->download = fl_alloc(1, sizeof(*peer->download));
	*peer->download = (struct fl_download){
		.job = { .run = run, .done = done },
		.server = peer->mailboxes->server,
		.peer = peer,
		.is_model = entry->item->is_model,
		.serial = entry->item->serial,
		.path = (entry->payload_at ? fl_item_path : fl_payload_path)(peer->mailboxes,
									     entry->item->serial),
		.fd = -1,
		.start = entry->payload_at + offset,
		.offset = entry->payload_at + offset,
		.end = entry->payload_at + entry->item->length,
	};
	fl_transfer_log_prepare(&peer->download->log_fields, peer, "fetched", entry->item);
	if (may_link && !entry->payload_at && offset < entry->item->length &&
	    peer->mailboxes->spool_path)
		send_path(peer->download, entry->survey);
	read_next(peer->download);
}

static enum fl_code check_right(const struct fl_mail_peer *peer, const struct fl_mail_item *item,
				struct fl_error *err)
{
	const char *site = fl_mail_peer_site_id(peer),
		   *run = peer->run ? peer->run->name : peer->reader_of;

	if (!item->is_model && !item->is_shared && !fl_mail_same_party(item->to, site))
		return fl_fail(err, FL_EDENIED, "%s cannot read the mailbox of %s",
			       site ? site : "a coordinator",
			       item->to ? item->to : "the coordinator");
	if (!site && !fl_text_is(item->run, run))
		return fl_fail(err, FL_EDENIED, "the coordinator of %s cannot read in %s", run,
			       item->run);
	return FL_OK;
}

/* A site cannot even learn that a model exists, unless a letter to it encloses that model or
 * makes it a member. */
static const struct fl_spooled_item *find(const struct fl_mail_peer *peer,
					  const struct fl_mail_item *item)
{
	const struct fl_mail_run *run = fl_run_of(peer->mailboxes, item);
	const char *site = fl_mail_peer_site_id(peer);

	if (!run ||
	    ((item->is_shared || (item->is_model && !fl_run_encloses(run, site, item->name))) &&
	     !fl_run_admits(run, site)))
		return NULL;
	return fl_run_find(run, item);
}

enum fl_code fl_download_begin(struct fl_mail_peer *peer, const struct fl_record *line,
			       struct fl_error *err)
{
	const struct fl_spooled_item *entry;
	struct fl_mail_item item;
	uint64_t offset = 0;

	FL_TRY(fl_mail_item_parse(&item, line, err));
	FL_TRY(fl_field_count(line, "offset", FL_OPTIONAL, INT64_MAX, &offset, err));
	FL_TRY(check_right(peer, &item, err));
	if ((entry = find(peer, &item)))
		start(peer, entry, offset <= entry->item->length ? offset : 0,
		      peer->takes_links && fl_field_yes(line, "link"));
	else
		fl_mail_peer_reply(peer, FL_MAIL_ABSENT);
	return FL_OK;
}
