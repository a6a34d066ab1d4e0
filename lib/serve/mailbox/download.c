#include "serve/mailbox/download.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "net/wire.h"
#include "serve/mailbox/runs.h"

struct fl_download {
	struct fl_job job;
	struct fl_visitor *visitor; /* NULL once it has gone. */
	bool is_working;
	char *path;
	int fd;
	uint64_t offset, end; /* In the file. */
	struct fl_chunk *chunk;
	struct fl_error error;
};

static void destroy(struct fl_download *download)
{
	if (download->visitor)
		download->visitor->download = NULL;
	fl_chunk_release(download->chunk);
	fl_close(&download->fd);
	free(download->path);
	free(download);
}

void fl_download_abandon(struct fl_download *download)
{
	if (download && download->is_working)
		download->visitor = NULL;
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

static void go_on(struct fl_download *download)
{
	struct fl_visitor *visitor = download->visitor;

	visitor->heard_at = fl_monotonic(); /* Taking bytes is a sign of life. */
	if (download->offset == download->end) {
		destroy(download);
	} else if (!fl_connection_is_full(visitor->connection)) {
		download->chunk =
			fl_chunk_new(FL_MIN(download->end - download->offset, FL_BLOCK_SIZE));
		download->is_working = true;
		fl_workers_submit(visitor->office->server->workers, &download->job);
	}
}

void fl_download_drained(struct fl_download *download)
{
	if (!download->is_working)
		go_on(download);
}

/* A file that is missing was replaced or swept just now, which is no fault. */
static void done(struct fl_job *job)
{
	struct fl_download *download = FL_OWNER(job, struct fl_download, job);
	struct fl_visitor *visitor = download->visitor;

	download->is_working = false;
	if (visitor && download->error.code != FL_OK) {
		if (download->error.code != FL_ENOINPUT)
			fl_server_log_failure(visitor->office->server, &download->error);
		fl_visitor_reply(visitor, FL_MAIL_ABSENT);
	}
	if (!visitor || download->error.code != FL_OK) {
		destroy(download);
		return;
	}
	fl_wire_end(fl_visitor_line(visitor, "data"), download->chunk->size);
	fl_connection_send(visitor->connection, download->chunk);
	download->offset += download->chunk->size;
	fl_chunk_release(download->chunk);
	download->chunk = NULL;
	go_on(download);
}

static void start(struct fl_visitor *visitor, const struct fl_held *held, uint64_t offset)
{
	struct fl_buffer *line = fl_visitor_line(visitor, "item");

	fl_mail_item_put(line, held->item);
	fl_put_u64(line, "offset", offset);
	fl_put_end(line);
	visitor->download = fl_alloc(1, sizeof(*visitor->download));
	*visitor->download = (struct fl_download){
		.job = { .run = run, .done = done },
		.visitor = visitor,
		.path = fl_item_path(visitor->office, held->item->serial),
		.fd = -1,
		.offset = held->payload_at + offset,
		.end = held->payload_at + held->item->length,
	};
	go_on(visitor->download);
}

static enum fl_code check_right(const struct fl_visitor *visitor, const struct fl_mail_item *item,
				struct fl_error *err)
{
	const char *site = fl_visitor_party(visitor);

	if (!item->is_model && !fl_mail_same_party(item->to, site))
		return fl_fail(err, FL_EDENIED, "%s cannot read the mailbox of %s",
			       site ? site : "a coordinator",
			       item->to ? item->to : "the coordinator");
	if (!site && !fl_text_is(item->run, visitor->run->name))
		return fl_fail(err, FL_EDENIED, "the coordinator of %s cannot read in %s",
			       visitor->run->name, item->run);
	return FL_OK;
}

/* A site does not learn even of the existence of a model that was not sent to it. */
static const struct fl_held *find(const struct fl_visitor *visitor, const struct fl_mail_item *item)
{
	const struct fl_mail_run *run = fl_run_of(visitor->office, item);
	const char *site = fl_visitor_party(visitor);

	if (!run || (site && item->is_model && !fl_run_encloses(run, site, item->name)))
		return NULL;
	return fl_run_find(run, item);
}

enum fl_code fl_download_begin(struct fl_visitor *visitor, const struct fl_record *line,
			       struct fl_error *err)
{
	const struct fl_held *held;
	struct fl_mail_item item;
	uint64_t offset = 0;

	FL_TRY(fl_mail_item_parse(&item, line, err));
	FL_TRY(fl_field_count(line, "offset", FL_OPTIONAL, INT64_MAX, &offset, err));
	FL_TRY(check_right(visitor, &item, err));
	if ((held = find(visitor, &item)))
		start(visitor, held, offset <= held->item->length ? offset : 0);
	else
		fl_visitor_reply(visitor, FL_MAIL_ABSENT);
	return FL_OK;
}
