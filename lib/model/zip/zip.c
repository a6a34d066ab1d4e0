#include "model/zip/zip.h"

#include <stdlib.h>

#include "base/memory.h"
#include "model/bytes.h"
#include "model/layout.h"

enum {
	ENTRY_SIZE = 46,
	END64_SIZE = 56,
	LOCATOR_SIZE = 20,
	COMMENT_MAX = 0xffff,
	ENCRYPTED = 1,
	STORED = 0,
	DEFLATED = 8,
	MEMBERS_MAX = FL_TENSORS_MAX + 100,
};

struct directory {
	uint64_t offset, size, count;
};

bool fl_zip_starts(const void *head, size_t size)
{
	return size >= 4 &&
	       (fl_get_le(head, 4) == FL_ZIP_LOCAL || fl_get_le(head, 4) == FL_ZIP_END);
}

static enum fl_code damaged(const struct fl_file *file, struct fl_error *err)
{
	return fl_fail(err, FL_EDATA, "%s: the zip directory is damaged", file->name);
}

/* The end record is followed only by a comment, whose length it gives. */
static enum fl_code find_end(const struct fl_file *file, size_t reach, uint64_t *offset,
			     struct fl_error *err)
{
	const size_t size = FL_MIN(file->size, reach);
	char *tail = fl_alloc(size, 1);
	enum fl_code code = fl_file_read(file, file->size - size, size, tail, err);
	size_t back = FL_ZIP_END_SIZE;

	while (back <= size && (fl_get_le(tail + size - back, 4) != FL_ZIP_END ||
				fl_get_le(tail + size - back + 20, 2) > back - FL_ZIP_END_SIZE))
		back++;
	*offset = file->size - back;
	if (code == FL_OK && back > size)
		code = fl_fail(err, FL_EDATA, "%s: truncated: the zip directory is missing",
			       file->name);
	free(tail);
	return code;
}

static enum fl_code find_directory(const struct fl_file *file, struct directory *directory,
				   struct fl_error *err)
{
	char record[END64_SIZE];
	uint64_t end;

	if (find_end(file, FL_ZIP_END_SIZE, &end, err) != FL_OK)
		FL_TRY(find_end(file, FL_ZIP_END_SIZE + COMMENT_MAX, &end, err));
	FL_TRY(fl_file_read(file, end, FL_ZIP_END_SIZE, record, err));
	*directory = (struct directory){ fl_get_le(record + 16, 4), fl_get_le(record + 12, 4),
					 fl_get_le(record + 10, 2) };
	if (end >= LOCATOR_SIZE)
		FL_TRY(fl_file_read(file, end - LOCATOR_SIZE, LOCATOR_SIZE, record, err));
	if (fl_get_le(record, 4) == FL_ZIP_LOCATOR) {
		FL_TRY(fl_file_read(file, fl_get_le(record + 8, 8), END64_SIZE, record, err));
		if (fl_get_le(record, 4) != FL_ZIP_END64)
			return damaged(file, err);
		*directory =
			(struct directory){ fl_get_le(record + 48, 8), fl_get_le(record + 40, 8),
					    fl_get_le(record + 32, 8) };
	}
	if (directory->offset > end || directory->size > end - directory->offset)
		return damaged(file, err);
	if (directory->count > MEMBERS_MAX)
		return fl_fail(err, FL_EDATA, "%s: more than %d members", file->name, MEMBERS_MAX);
	return FL_OK;
}

/* The Zip64 field holds, in this order, those numbers that did not fit their 32-bit fields. */
static void read_zip64_field(struct fl_zip_member *member, const char *extra, size_t size)
{
	uint64_t *const numbers[] = { &member->size, &member->packed_size, &member->header };

	for (size_t at = 0; at + 4 <= size; at += 4 + fl_get_le(extra + at + 2, 2)) {
		if (fl_get_le(extra + at, 2) != FL_ZIP64_FIELD)
			continue;
		at += 4;
		for (size_t i = 0; i < FL_COUNT(numbers); i++)
			if (*numbers[i] == UINT32_MAX && at + 8 <= size) {
				*numbers[i] = fl_get_le(extra + at, 8);
				at += 8;
			}
		return;
	}
}

/* Read the entry at *at, and move past it. `text` is room for its name and extra fields. */
static enum fl_code read_entry(struct fl_zip *zip, const struct fl_file *file, uint64_t *at,
			       char *text, struct fl_error *err)
{
	char entry[ENTRY_SIZE];

	FL_TRY(fl_file_read(file, *at, sizeof(entry), entry, err));

	const size_t name_size = fl_get_le(entry + 28, 2), extra_size = fl_get_le(entry + 30, 2);
	const uint64_t method = fl_get_le(entry + 10, 2);

	if (fl_get_le(entry, 4) != FL_ZIP_ENTRY)
		return damaged(file, err);
	FL_TRY(fl_file_read(file, *at + ENTRY_SIZE, name_size + extra_size, text, err));
	if (memchr(text, '\0', name_size))
		return damaged(file, err);
	*at += ENTRY_SIZE + name_size + extra_size + fl_get_le(entry + 32, 2);
	zip->members = fl_grow(zip->members, &zip->capacity, zip->count + 1, sizeof(*zip->members));

	struct fl_zip_member *member = &zip->members[zip->count++];

	*member = (struct fl_zip_member){
		.name = fl_strndup(text, name_size),
		.header = fl_get_le(entry + 42, 4),
		.size = fl_get_le(entry + 24, 4),
		.packed_size = fl_get_le(entry + 20, 4),
		.crc = (uint32_t)fl_get_le(entry + 16, 4),
		.is_compressed = method != STORED,
	};
	read_zip64_field(member, text + name_size, extra_size);
	if (fl_get_le(entry + 8, 2) & ENCRYPTED)
		return fl_fail(err, FL_EDATA, "%s: member %s is encrypted", file->name,
			       member->name);
	if (method != STORED && method != DEFLATED)
		return fl_fail(err, FL_EDATA,
			       "%s: member %s is packed by method %ju, and only deflate is read",
			       file->name, member->name, (uintmax_t)method);
	return FL_OK;
}

/* No CRC covers a name, so its two copies must agree. The member must end by `limit`. */
static enum fl_code locate_data(struct fl_zip_member *member, const struct fl_file *file,
				uint64_t limit, char *local, struct fl_error *err)
{
	const size_t name_size = strlen(member->name);
	const char *fault = NULL;

	FL_TRY(fl_file_read(file, member->header, FL_ZIP_LOCAL_SIZE + name_size, local, err));
	member->offset = member->header + FL_ZIP_LOCAL_SIZE + name_size + fl_get_le(local + 28, 2);
	if (fl_get_le(local, 4) != FL_ZIP_LOCAL || fl_get_le(local + 26, 2) != name_size ||
	    memcmp(local + FL_ZIP_LOCAL_SIZE, member->name, name_size) != 0 ||
	    (!member->is_compressed && member->size != member->packed_size))
		fault = "has a damaged header";
	else if (member->offset > limit || member->packed_size > limit - member->offset)
		fault = "overlaps what follows it";
	else if (member->size / FL_EXPANSION_MAX > member->packed_size)
		fault = "claims to expand more than any real data does";
	if (fault)
		return fl_fail(err, FL_EDATA, "%s: member %s %s", file->name, member->name, fault);
	return FL_OK;
}

static int by_position(const void *a, const void *b)
{
	const struct fl_zip_member *x = a, *y = b;

	return (x->header > y->header) - (x->header < y->header);
}

static int by_name(const void *a, const void *b)
{
	return strcmp((*(struct fl_zip_member *const *)a)->name,
		      (*(struct fl_zip_member *const *)b)->name);
}

static enum fl_code read_members(struct fl_zip *zip, const struct fl_file *file, char *room,
				 struct fl_error *err)
{
	struct directory directory;

	FL_TRY(find_directory(file, &directory, err));

	uint64_t at = directory.offset;

	while (zip->count < directory.count)
		FL_TRY(read_entry(zip, file, &at, room, err));
	if (at != directory.offset + directory.size)
		return damaged(file, err);
	if (zip->count)
		qsort(zip->members, zip->count, sizeof(*zip->members), by_position);
	for (size_t i = 0; i < zip->count; i++)
		FL_TRY(locate_data(&zip->members[i], file,
				   i + 1 < zip->count ? zip->members[i + 1].header :
							directory.offset,
				   room, err));
	return FL_OK;
}

/* PyTorch can be told to compute no CRCs, and then writes 0 for each. */
static void note_crcs(struct fl_zip *zip)
{
	bool has_any = false;

	for (size_t i = 0; i < zip->count; i++)
		has_any |= zip->members[i].crc != 0;
	for (size_t i = 0; i < zip->count; i++)
		zip->members[i].has_crc = has_any;
}

enum fl_code fl_zip_open(struct fl_zip *zip, const struct fl_file *file, struct fl_error *err)
{
	char *room = fl_resize(NULL, 2, 0xffff);
	const enum fl_code code = read_members(zip, file, room, err);

	free(room);
	if (code != FL_OK)
		return code;
	note_crcs(zip);
	zip->by_name = fl_alloc(zip->count, sizeof(void *));
	for (size_t i = 0; i < zip->count; i++)
		zip->by_name[i] = &zip->members[i];
	qsort(zip->by_name, zip->count, sizeof(void *), by_name);
	for (size_t i = 1; i < zip->count; i++)
		if (by_name(&zip->by_name[i - 1], &zip->by_name[i]) == 0)
			return fl_fail(err, FL_EDATA, "%s: member %s appears twice", file->name,
				       zip->by_name[i]->name);
	return FL_OK;
}

void fl_zip_close(struct fl_zip *zip)
{
	for (size_t i = 0; i < zip->count; i++)
		free(zip->members[i].name);
	free(zip->members);
	free(zip->by_name);
	*zip = (struct fl_zip){ 0 };
}

const struct fl_zip_member *fl_zip_find(const struct fl_zip *zip, const char *name)
{
	const struct fl_zip_member wanted = { .name = (char *)name }, *key = &wanted;
	struct fl_zip_member **found =
		bsearch(&key, zip->by_name, zip->count, sizeof(void *), by_name);

	return found ? *found : NULL;
}
