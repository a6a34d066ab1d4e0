#include "serve/collective/stored.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"
#include "net/call_lines.h"
#include "net/wire.h"
#include "record/stored_format.h"
#include "serve/core/spool.h"

#define FIRST_LINE_SIZE 128 /* Padded with spaces, as it is written last. */
#define NOTE_SIZE 128 /* The longest kind=input or kind=commit line, without a kit's name. */
#define NOTES_MAX (FL_LAYOUT_TEXT_MAX + ((size_t)64 << 20))

static const struct fl_stored_format result_format = { "flpipe-result", 1 };

void fl_draft_describe(struct fl_draft *draft, const struct fl_call *terms,
		       const struct fl_head *head)
{
	fl_call_put_whole(&draft->notes, terms);
	fl_put(&draft->notes, "kind", "begin");
	fl_head_put(&draft->notes, head);
	fl_put_end(&draft->notes);
}

void fl_draft_add_contribution(struct fl_draft *draft, uint32_t rank,
			       const struct fl_contribution *given, const char *kit)
{
	fl_put(&draft->notes, "kind", "input");
	fl_put_u64(&draft->notes, "rank", rank);
	fl_put_u64(&draft->notes, "length", given->length);
	fl_put_real(&draft->notes, "weight", given->weight);
	fl_put_checksum(&draft->notes, "xxh3", given->checksum);
	if (kit)
		fl_put(&draft->notes, "kit", kit);
	fl_put_end(&draft->notes);
}

/* Quoting at most doubles a name, which has no control characters. */
uint64_t fl_draft_size_bound(const struct fl_draft *draft, uint64_t length, size_t ranks,
			     size_t name_bytes)
{
	return FIRST_LINE_SIZE + length + draft->notes.size + (ranks + 1) * NOTE_SIZE +
	       2 * name_bytes;
}

/* A cancelled attempt may still be writing its part file, so each attempt gets a new name. */
static enum fl_code create(struct fl_draft *draft, struct fl_error *err)
{
	char *folder = fl_path_parent(draft->path), *part = fl_format("%s/.part.XXXXXX", folder);
	enum fl_code code = fl_make_folders(folder, draft->sync, err);

	if (code == FL_OK && (draft->fd = mkostemp(part, O_CLOEXEC)) < 0)
		code = fl_fail_errno(err, "%s", draft->path);
	if (code == FL_OK)
		draft->part_path = part;
	else
		free(part);
	free(folder);
	return code;
}

enum fl_code fl_draft_append(struct fl_draft *draft, const void *bytes, size_t size,
			     struct fl_error *err)
{
	const uint64_t at = FIRST_LINE_SIZE + draft->length;

	if (!draft->part_path)
		FL_TRY(create(draft, err));
	draft->length += size;
	FL_TRY(fl_pwrite_all(draft->fd, draft->path, bytes, size, at, err));
	if (draft->sync && size > 0) /* Start writing now, so that the final fsync is short. */
		sync_file_range(draft->fd, (off_t)at, (off_t)size, SYNC_FILE_RANGE_WRITE);
	return FL_OK;
}

enum fl_code fl_draft_commit(struct fl_draft *draft, const struct fl_receipt *receipt,
			     struct fl_error *err)
{
	struct fl_buffer *notes = &draft->notes;
	char fields[FIRST_LINE_SIZE], first[FIRST_LINE_SIZE + 1];

	fl_put(notes, "kind", "commit");
	fl_receipt_put(notes, receipt);
	fl_put_end(notes);
	snprintf(fields, sizeof(fields),
		 "format=%s version=%u length=%" PRIu64 " notes_xxh3=%016" PRIx64,
		 result_format.name, result_format.version, draft->length,
		 fl_checksum(notes->data, notes->size, 0));
	snprintf(first, sizeof(first), "%-*s\n", FIRST_LINE_SIZE - 1, fields);
	FL_TRY(fl_draft_append(draft, notes->data, notes->size, err));
	FL_TRY(fl_pwrite_all(draft->fd, draft->path, first, FIRST_LINE_SIZE, 0, err));
	FL_TRY(fl_spool_commit(draft->fd, draft->part_path, draft->path, draft->sync, err));
	fl_close(&draft->fd);
	free(draft->part_path);
	draft->part_path = NULL;
	return FL_OK;
}

void fl_draft_close(struct fl_draft *draft)
{
	if (draft->part_path) {
		unlink(draft->part_path);
		fl_close(&draft->fd);
	}
	free(draft->path);
	free(draft->part_path);
	fl_buffer_free(&draft->notes);
	*draft = (struct fl_draft){ 0 };
}

static enum fl_code next_line(char **text, struct fl_record *line, struct fl_error *err)
{
	char *start = *text, *end = strchr(start, '\n');

	if (!end)
		return fl_fail(err, FL_EDATA, "it ends early");
	*end = '\0';
	*text = end + 1;
	return fl_record_parse(line, start, FL_KEYS_MAX, err);
}

static enum fl_code parse_contribution(struct fl_stored *stored, const struct fl_record *line,
				       struct fl_error *err)
{
	uint64_t rank = 0;

	FL_TRY(fl_field_count(line, "rank", FL_REQUIRED, stored->terms.size - 1, &rank, err));

	struct fl_contribution *given = &stored->contributions[rank];
	const char *kit = fl_record_get(line, "kit");

	given->is_used = true;
	if (kit && strlen(kit) <= FL_ID_MAX)
		fl_buffer_add_text(&stored->kits, kit);
	fl_buffer_add_byte(&stored->kits, '\0');
	FL_TRY(fl_field_count(line, "length", FL_REQUIRED, FL_PAYLOAD_MAX, &given->length, err));
	FL_TRY(fl_field_real(line, "weight", FL_REQUIRED, &given->weight, err));
	return fl_field_checksum(line, "xxh3", FL_REQUIRED, &given->checksum, err);
}

static enum fl_code parse_notes(struct fl_stored *stored, char *text, struct fl_error *err)
{
	struct fl_layout_hint hint;
	struct fl_record line;

	FL_TRY(next_line(&text, &line, err));
	FL_TRY(fl_call_parse(&stored->terms, &hint, &line, err));
	if (hint.text_size > strlen(text))
		return fl_fail(err, FL_EDATA, "it ends early");
	FL_TRY(fl_call_take_layout(&stored->terms, &stored->layout, &hint, text, err));
	FL_TRY(fl_call_check(&stored->terms, err));
	text += hint.text_size;
	FL_TRY(next_line(&text, &line, err));
	FL_TRY(fl_head_parse(&stored->head, &stored->lengths, &line, err));
	stored->contributions = fl_alloc(stored->terms.size, sizeof(*stored->contributions));
	for (;;) {
		FL_TRY(next_line(&text, &line, err));
		if (!fl_wire_is(&line, "input"))
			return fl_receipt_parse(&stored->receipt, &line, err);
		FL_TRY(parse_contribution(stored, &line, err));
	}
}

static enum fl_code parse_first_line(char *text, uint64_t *length, uint64_t *checksum,
				     struct fl_error *err)
{
	struct fl_record line;
	uint64_t version = 0;

	if (next_line(&text, &line, err) != FL_OK ||
	    !fl_text_is(fl_record_get(&line, "format"), result_format.name))
		return fl_fail(err, FL_EDATA, "not a stored result");
	FL_TRY(fl_stated_version(&line, &result_format, &version, err));
	if (version > result_format.version)
		return fl_fail(err, FL_EDATA,
			       "%s version %" PRIu64 " is newer than this server, which reads %u",
			       result_format.name, version, result_format.version);
	FL_TRY(fl_field_count(&line, "length", FL_REQUIRED, INT64_MAX, length, err));
	return fl_field_checksum(&line, "notes_xxh3", FL_REQUIRED, checksum, err);
}

static enum fl_code read_notes(struct fl_stored *stored, const char *path, struct fl_buffer *notes,
			       struct fl_error *err)
{
	char first[FIRST_LINE_SIZE + 1] = "";
	uint64_t length = 0, checksum = 0;
	struct stat file;

	if (fstat(stored->fd, &file) != 0)
		return fl_fail_errno(err, "%s", path);
	FL_TRY(fl_pread_all(stored->fd, path, first, FIRST_LINE_SIZE, 0, err));
	if (parse_first_line(first, &length, &checksum, err) != FL_OK)
		return fl_fail_at(err, "%s", path);

	const uint64_t start = FIRST_LINE_SIZE + length, size = (uint64_t)file.st_size - start;

	if (start > (uint64_t)file.st_size || size > NOTES_MAX)
		return fl_fail(err, FL_EDATA, "%s: damaged: its size is wrong", path);
	FL_TRY(fl_pread_all(stored->fd, path, fl_buffer_reserve(notes, size), size, start, err));
	fl_buffer_resize(notes, size);
	if (fl_checksum(notes->data, size, 0) != checksum)
		return fl_fail(err, FL_EDATA, "%s: damaged: its notes fail their checksum", path);
	return FL_OK;
}

enum fl_code fl_stored_open(struct fl_stored *stored, const char *path, struct fl_error *err)
{
	struct fl_buffer notes = { 0 };

	*stored = (struct fl_stored){ .offset = FIRST_LINE_SIZE };
	FL_TRY(fl_open_input(path, &stored->fd, err));

	enum fl_code code = read_notes(stored, path, &notes, err);

	if (code == FL_OK && parse_notes(stored, (char *)fl_buffer_text(&notes), err) != FL_OK)
		code = fl_fail_at(err, "%s: damaged", path);
	fl_buffer_free(&notes);
	return code;
}

void fl_stored_free_notes(struct fl_stored *stored)
{
	fl_layout_free(&stored->layout);
	fl_buffer_free(&stored->kits);
	free(stored->lengths);
	free(stored->contributions);
	stored->head.lengths = stored->lengths = NULL;
	stored->contributions = NULL;
}

void fl_stored_close(struct fl_stored *stored)
{
	fl_close(&stored->fd);
	fl_stored_free_notes(stored);
}
