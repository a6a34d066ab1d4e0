/* An event file is a series of frames: a length, its checksum, an Event message and its checksum.
 * TensorBoard keeps the file open and reads on from where it stopped, waiting at a partial frame.
 * So new rounds are appended, and a file whose earlier bytes must change gets a new name. */
#include "status/tensorboard.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"
#include "model/bytes.h"
#include "net/protobuf.h"
#include "rounds/rounds_report.h"
#include "state/entry.h"

#define FILE_PREFIX "events.out.tfevents.flpipe."

/* The numbers of the fields, from TensorBoard's event.proto, summary.proto and tensor.proto. */
enum {
	EVENT_WALL_TIME = 1,
	EVENT_STEP = 2,
	EVENT_FILE_VERSION = 3,
	EVENT_SUMMARY = 5,
	EVENT_SESSION_LOG = 7,
	SESSION_STATUS = 1,
	SUMMARY_VALUE = 1,
	VALUE_TAG = 1,
	VALUE_SIMPLE = 2,
	VALUE_TENSOR = 8,
	VALUE_METADATA = 9,
	METADATA_PLUGIN = 1,
	PLUGIN_NAME = 1,
	TENSOR_DTYPE = 1,
	TENSOR_STRING = 8
};
enum {
	STATUS_START = 1,
	DTYPE_STRING = 7
};

/* CRC-32C, rotated and offset as the frames want it. */
static uint32_t masked_checksum(const char *bytes, size_t size)
{
	uint32_t crc = UINT32_MAX;

	for (size_t i = 0; i < size; i++) {
		crc ^= (unsigned char)bytes[i];
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
	}
	crc = ~crc;
	return (crc >> 15 | crc << 17) + 0xa282ead8;
}

/* put_frame and put_message both free the message that they are given. */
static void put_frame(struct fl_buffer *bytes, struct fl_buffer *event)
{
	fl_add_le(bytes, event->size, 8);
	fl_add_le(bytes, masked_checksum(bytes->data + bytes->size - 8, 8), 4);
	fl_buffer_add(bytes, event->data, event->size);
	fl_add_le(bytes, masked_checksum(event->data, event->size), 4);
	fl_buffer_free(event);
}

static void put_message(struct fl_buffer *outer, unsigned field, struct fl_buffer *message)
{
	fl_protobuf_put_bytes_head(outer, field, message->size);
	fl_buffer_add(outer, message->data, message->size);
	fl_buffer_free(message);
}

/* A reader refuses the whole event if a string in it is not UTF-8. */
static void put_text(struct fl_buffer *message, unsigned field, const char *indent,
		     const char *text)
{
	struct fl_buffer copy = { 0 };

	fl_buffer_printf(&copy, "%s%s", indent, text);
	fl_text_make_printable(copy.data);
	put_message(message, field, &copy);
}

/* Text is rendered as Markdown, where an indented line stays as it is. */
static void put_text_value(struct fl_buffer *value, const char *text)
{
	struct fl_buffer tensor = { 0 }, metadata = { 0 }, plugin = { 0 };

	fl_protobuf_put_number(&tensor, TENSOR_DTYPE, DTYPE_STRING);
	put_text(&tensor, TENSOR_STRING, "    ", text);
	put_message(value, VALUE_TENSOR, &tensor);
	put_text(&plugin, PLUGIN_NAME, "", "text");
	put_message(&metadata, METADATA_PLUGIN, &plugin);
	put_message(value, VALUE_METADATA, &metadata);
}

static void put_round(struct fl_buffer *bytes, struct fl_record *round, uint32_t number,
		      const struct fl_status_query *query)
{
	struct fl_buffer event = { 0 }, summary = { 0 }, value = { 0 };

	fl_protobuf_put_double(&event, EVENT_WALL_TIME, fl_record_real(round, "closed"));
	fl_protobuf_put_number(&event, EVENT_STEP, number);
	fl_round_keep_exported(round, query);
	for (size_t i = 0; i < round->count; i++) {
		const double real = fl_round_field_number(&round->fields[i]);

		put_text(&value, VALUE_TAG, "", round->fields[i].key);
		if (isnan(real))
			put_text_value(&value, round->fields[i].value);
		else
			fl_protobuf_put_float(&value, VALUE_SIMPLE, (float)real);
		put_message(&summary, SUMMARY_VALUE, &value);
	}
	put_message(&event, EVENT_SUMMARY, &summary);
	put_frame(bytes, &event);
}

/* The start of a session at step 0 makes a reader forget the points of an earlier file. */
static void put_start(struct fl_buffer *bytes, double time)
{
	struct fl_buffer event = { 0 }, session = { 0 };

	fl_protobuf_put_double(&event, EVENT_WALL_TIME, time);
	put_text(&event, EVENT_FILE_VERSION, "", "brain.Event:2");
	put_frame(bytes, &event);
	fl_protobuf_put_double(&event, EVENT_WALL_TIME, time);
	fl_protobuf_put_number(&session, SESSION_STATUS, STATUS_START);
	put_message(&event, EVENT_SESSION_LOG, &session);
	put_frame(bytes, &event);
}

/* Steps must rise, so the events begin anew if a round became final before its predecessor did.
 * They do so too if the log was rewritten, as by an erasure. */
static bool can_extend(const struct fl_events *events, const struct fl_round_list *rounds,
		       const struct fl_state *state)
{
	return events->count && events->count <= rounds->count &&
	       rounds->items[events->count - 1].number == events->last &&
	       fl_log_has_mark(&state->log, events->mark);
}

enum fl_code fl_events_gather(struct fl_events *events, struct fl_state *state,
			      const struct fl_status_query *query, struct fl_error *err)
{
	struct fl_round_list rounds = fl_round_list_of(&state->tables, query->run);
	struct fl_buffer text = { 0 };
	struct fl_record record;
	enum fl_code code = FL_OK;

	fl_round_list_keep_final(&rounds, &state->tables);
	if (!can_extend(events, &rounds, state)) {
		fl_buffer_resize(&events->bytes, 0);
		events->count = 0;
	}
	events->mark = state->log.end;
	for (; events->count < rounds.count; events->count++) {
		const struct fl_listed_round *round = &rounds.items[events->count];

		if ((code = fl_round_describe(&record, &text, state, round, query, err)) != FL_OK)
			break;
		if (!events->count)
			put_start(&events->bytes, fl_record_real(&record, "closed"));
		put_round(&events->bytes, &record, round->number, query);
		events->last = round->number;
	}
	fl_buffer_free(&text);
	free(rounds.items);
	return code;
}

/* FL_NO unless the file holds the start of `bytes`. */
static enum fl_code append_rest(const char *path, const struct fl_buffer *bytes,
				struct fl_error *err)
{
	struct fl_buffer old = { 0 };
	const bool is_start = fl_read_file(path, bytes->size, &old, err) == FL_OK &&
			      memcmp(fl_buffer_text(&old), fl_buffer_text(bytes), old.size) == 0;
	const size_t size = old.size;

	fl_buffer_free(&old);
	if (!is_start)
		return FL_NO;

	int fd = open(path, O_WRONLY | O_CLOEXEC);
	enum fl_code code = fd < 0 ? fl_fail_errno(err, "%s", path) :
				     fl_pwrite_all(fd, path, fl_buffer_text(bytes) + size,
						   bytes->size - size, size, err);

	if (code == FL_OK)
		code = fl_flush(fd, path, true, err);
	fl_close(&fd);
	return code;
}

/* The draft's name lacks "tfevents", or TensorBoard would read it too. */
static enum fl_code create(const char *folder, const char *path, const struct fl_buffer *bytes,
			   struct fl_error *err)
{
	char *draft = fl_format("%s/.draft", folder);
	enum fl_code code = fl_write_file(draft, fl_buffer_text(bytes), bytes->size, 0, err);

	if (code == FL_OK && rename(draft, path) != 0)
		code = fl_fail_errno(err, "%s", path);
	free(draft);
	return code == FL_OK ? fl_sync_parent(path, err) : code;
}

/* The highest number among our files in the folder, or 0. */
static uint32_t last_file_number(const char *folder)
{
	DIR *entries = opendir(folder);
	uint32_t last = 0;

	for (const struct dirent *entry; entries && (entry = readdir(entries));)
		if (fl_text_starts(entry->d_name, FILE_PREFIX))
			last = FL_MAX(last, fl_round_number(entry->d_name + strlen(FILE_PREFIX)));
	if (entries)
		closedir(entries);
	return last;
}

/* TensorBoard reads files in the order of their names, hence the leading zeros. */
static char *file_path(const char *folder, uint32_t number)
{
	return fl_format("%s/" FILE_PREFIX "%010u", folder, number);
}

/* An outdated file is emptied and not removed, since TensorBoard's Python reader never gets past
 * one that has gone. */
static enum fl_code empty_file(const char *folder, uint32_t number, struct fl_error *err)
{
	char *path = file_path(folder, number);
	const enum fl_code code =
		truncate(path, 0) == 0 || errno == ENOENT ? FL_OK : fl_fail_errno(err, "%s", path);

	free(path);
	return code;
}

/* The file before the last is outdated already, but a kill may have left it full. */
static enum fl_code update_file(const char *folder, const struct fl_buffer *bytes,
				struct fl_error *err)
{
	const uint32_t number = last_file_number(folder);

	FL_TRY(empty_file(folder, number - 1, err));

	char *last = file_path(folder, number), *next = file_path(folder, number + 1);
	enum fl_code code = append_rest(last, bytes, err);

	if (code == FL_NO && (code = create(folder, next, bytes, err)) == FL_OK)
		code = empty_file(folder, number, err);
	free(last);
	free(next);
	return code;
}

static void add_folder_name(struct fl_buffer *path, const char *text)
{
	char *name = fl_path_expand("/{}", "{}", text);

	fl_buffer_add_text(path, name);
	free(name);
}

enum fl_code fl_events_write(const struct fl_events *events, const char *root,
			     const char *state_path, const struct fl_status_query *query,
			     struct fl_error *err)
{
	struct fl_folder_lock lock = FL_FOLDER_UNLOCKED;
	struct fl_buffer folder = { 0 };

	fl_buffer_add_text(&folder, root);
	if (query->shows_state)
		add_folder_name(&folder, state_path);
	if (query->run)
		add_folder_name(&folder, query->run);

	enum fl_code code = fl_make_folders(folder.data, true, err);

	if (code == FL_OK)
		code = fl_folder_lock(&lock, folder.data, FL_LOCK_TIMEOUT, err);
	if (code == FL_OK)
		code = update_file(folder.data, &events->bytes, err);
	fl_folder_unlock(&lock);
	fl_buffer_free(&folder);
	return code;
}
