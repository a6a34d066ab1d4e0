#include "model/zip/writer.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "model/bytes.h"
#include "model/zip/zip.h"

enum {
	ALIGNMENT = 64,
	PADDING_FIELD = 0x4246, /* The id of the extra field that PyTorch pads with. */
	ZIP64_FIELD_SIZE = 4 + 16,
	VERSION_NEEDED = 45, /* Zip64. */
	MADE_ON_UNIX = 3 << 8,
	NAME_IS_UTF8 = 1 << 11,
	FIRST_DAY = 1 << 5 | 1, /* 1 January 1980, the earliest date in a zip. */
};

struct member {
	char *name;
	struct fl_buffer head;
	uint64_t header;
	struct fl_crc crc; /* Its range is that of the contents. */
};

struct fl_zip_writer {
	struct member *members;
	size_t count, capacity;
	uint64_t size;
};

struct fl_zip_writer *fl_zip_writer_new(void)
{
	return fl_alloc(1, sizeof(struct fl_zip_writer));
}

void fl_zip_writer_free(struct fl_zip_writer *zip)
{
	if (!zip)
		return;
	for (size_t i = 0; i < zip->count; i++) {
		free(zip->members[i].name);
		fl_buffer_free(&zip->members[i].head);
		fl_crc_free(&zip->members[i].crc);
	}
	free(zip->members);
	free(zip);
}

static bool needs_zip64(uint64_t number)
{
	return number >= UINT32_MAX;
}

uint32_t fl_zip_writer_add(struct fl_zip_writer *zip, const char *name,
			   const struct fl_buffer *head, uint64_t size, uint64_t *offset)
{
	struct member member = { .name = fl_strdup(name), .header = zip->size };

	if (head)
		fl_buffer_add(&member.head, head->data, head->size);
	member.crc.size = member.head.size + size;

	const uint64_t header_end = zip->size + FL_ZIP_LOCAL_SIZE + strlen(name) +
				    (needs_zip64(member.crc.size) ? ZIP64_FIELD_SIZE : 0) + 4;

	member.crc.offset = (header_end + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
	*offset = member.crc.offset + member.head.size;
	zip->size = member.crc.offset + member.crc.size;
	zip->members = fl_grow(zip->members, &zip->capacity, zip->count + 1, sizeof(member));
	zip->members[zip->count] = member;
	return (uint32_t)zip->count++;
}

uint64_t fl_zip_writer_size(const struct fl_zip_writer *zip)
{
	return zip->size;
}

struct fl_crc *fl_zip_writer_crc(struct fl_zip_writer *zip, uint32_t member)
{
	return &zip->members[member].crc;
}

/* The fields that a local header and a directory entry have in common. */
static void add_description(struct fl_buffer *bytes, const struct member *member, uint32_t crc,
			    size_t extra_size)
{
	fl_add_le(bytes, VERSION_NEEDED, 2);
	fl_add_le(bytes, NAME_IS_UTF8, 2);
	fl_add_le(bytes, 0, 4); /* Method 0 (stored) and time 00:00. */
	fl_add_le(bytes, FIRST_DAY, 2);
	fl_add_le(bytes, crc, 4);
	fl_add_le(bytes, FL_MIN(member->crc.size, UINT32_MAX), 4);
	fl_add_le(bytes, FL_MIN(member->crc.size, UINT32_MAX), 4);
	fl_add_le(bytes, strlen(member->name), 2);
	fl_add_le(bytes, extra_size, 2);
}

static void add_field(struct fl_buffer *bytes, unsigned id, const void *contents, size_t size)
{
	fl_add_le(bytes, id, 2);
	fl_add_le(bytes, size, 2);
	fl_buffer_add(bytes, contents, size);
}

static void add_local_header(struct fl_buffer *bytes, const struct member *member, uint32_t crc)
{
	static const char zeros[ALIGNMENT];
	const uint64_t sizes[] = { member->crc.size, member->crc.size };
	const size_t size = member->crc.offset - member->header;

	fl_add_le(bytes, FL_ZIP_LOCAL, 4);
	add_description(bytes, member, crc, size - FL_ZIP_LOCAL_SIZE - strlen(member->name));
	fl_buffer_add_text(bytes, member->name);
	if (needs_zip64(member->crc.size))
		add_field(bytes, FL_ZIP64_FIELD, sizes, sizeof(sizes));
	add_field(bytes, PADDING_FIELD, zeros, size - bytes->size - 4);
}

static void add_entry(struct fl_buffer *bytes, const struct member *member, uint32_t crc)
{
	const uint64_t numbers[] = { member->crc.size, member->crc.size, member->header };
	uint64_t wide[FL_COUNT(numbers)];
	size_t count = 0;

	for (size_t i = 0; i < FL_COUNT(numbers); i++)
		if (needs_zip64(numbers[i]))
			wide[count++] = numbers[i];
	fl_add_le(bytes, FL_ZIP_ENTRY, 4);
	fl_add_le(bytes, MADE_ON_UNIX | VERSION_NEEDED, 2);
	add_description(bytes, member, crc, count ? 4 + 8 * count : 0);
	fl_add_le(bytes, 0, 6); /* No comment, disk 0, binary. */
	fl_add_le(bytes, (uint32_t)0100644 << 16, 4);
	fl_add_le(bytes, FL_MIN(member->header, UINT32_MAX), 4);
	fl_buffer_add_text(bytes, member->name);
	if (count)
		add_field(bytes, FL_ZIP64_FIELD, wide, 8 * count);
}

static void add_end(struct fl_buffer *directory, const struct fl_zip_writer *zip)
{
	const uint64_t size = directory->size;

	if (zip->count >= UINT16_MAX || needs_zip64(zip->size + size)) {
		fl_add_le(directory, FL_ZIP_END64, 4);
		fl_add_le(directory, 44, 8); /* The size of the rest of this record. */
		fl_add_le(directory, MADE_ON_UNIX | VERSION_NEEDED, 2);
		fl_add_le(directory, VERSION_NEEDED, 2);
		fl_add_le(directory, 0, 8); /* Disk numbers. */
		fl_add_le(directory, zip->count, 8);
		fl_add_le(directory, zip->count, 8);
		fl_add_le(directory, size, 8);
		fl_add_le(directory, zip->size, 8);
		fl_add_le(directory, FL_ZIP_LOCATOR, 8);
		fl_add_le(directory, zip->size + size, 8);
		fl_add_le(directory, 1, 4); /* Disks. */
	}
	fl_add_le(directory, FL_ZIP_END, 8);
	fl_add_le(directory, FL_MIN(zip->count, UINT16_MAX), 2);
	fl_add_le(directory, FL_MIN(zip->count, UINT16_MAX), 2);
	fl_add_le(directory, FL_MIN(size, UINT32_MAX), 4);
	fl_add_le(directory, FL_MIN(zip->size, UINT32_MAX), 4);
	fl_add_le(directory, 0, 2); /* No comment. */
}

static enum fl_code finish_member(struct member *member, const struct fl_file *file,
				  struct fl_buffer *directory, struct fl_error *err)
{
	struct fl_buffer header = { 0 };
	uint32_t crc;

	FL_TRY(fl_pwrite_all(file->fd, file->name, member->head.data, member->head.size,
			     member->crc.offset, err));
	fl_crc_note_write(&member->crc, member->crc.offset, member->head.data, member->head.size);
	FL_TRY(fl_crc_finish(&member->crc, file, &crc, err));
	add_entry(directory, member, crc);
	add_local_header(&header, member, crc);

	const enum fl_code code =
		fl_pwrite_all(file->fd, file->name, header.data, header.size, member->header, err);

	fl_buffer_free(&header);
	return code;
}

enum fl_code fl_zip_writer_finish(struct fl_zip_writer *zip, struct fl_file *file,
				  struct fl_error *err)
{
	struct fl_buffer directory = { 0 };
	enum fl_code code = FL_OK;

	for (size_t i = 0; code == FL_OK && i < zip->count; i++)
		code = finish_member(&zip->members[i], file, &directory, err);
	add_end(&directory, zip);
	if (code == FL_OK)
		code = fl_pwrite_all(file->fd, file->name, directory.data, directory.size,
				     zip->size, err);
	file->size = zip->size + directory.size;
	fl_buffer_free(&directory);
	return code;
}
