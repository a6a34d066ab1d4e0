/* The contents of zip members. */
#include <archive.h>
#include <libdeflate.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "model/zip.h"

#define FEED_SIZE ((size_t)64 << 10)

/* libarchive sees the file from the member's local header on, as a stream. */
struct unpacker {
	struct archive *archive;
	const struct fl_file *file;
	const struct fl_zip_member *member;
	uint64_t position;
	struct fl_error fault; /* Of the file. */
	char feed[FEED_SIZE];
};

static la_ssize_t feed(struct archive *archive, void *context, const void **bytes)
{
	struct unpacker *unpacker = context;
	const size_t size = FL_MIN(unpacker->file->size - unpacker->position, FEED_SIZE);

	if (fl_file_read(unpacker->file, unpacker->position, size, unpacker->feed,
			 &unpacker->fault) != FL_OK)
		return -1;
	unpacker->position += size;
	*bytes = unpacker->feed;
	return (la_ssize_t)size;
}

static enum fl_code unpack_failure(const struct unpacker *unpacker, const char *cause,
				   struct fl_error *err)
{
	if (unpacker->fault.code != FL_OK)
		return fl_fail(err, unpacker->fault.code, "%s", unpacker->fault.message);
	if (!cause)
		cause = archive_error_string(unpacker->archive);
	return fl_fail(err, FL_EDATA, "%s: member %s is damaged: %s", unpacker->file->name,
		       unpacker->member->name, cause ? cause : "it cannot be unpacked");
}

/* Stop the unpacker even if this fails. */
static enum fl_code start(struct unpacker **started, const struct fl_file *file,
			  const struct fl_zip_member *member, struct fl_error *err)
{
	struct unpacker *unpacker = *started = fl_alloc(1, sizeof(*unpacker));
	struct archive_entry *entry;

	unpacker->archive = archive_read_new();
	unpacker->file = file;
	unpacker->member = member;
	unpacker->position = member->header;
	if (!unpacker->archive)
		fl_out_of_memory();
	archive_read_support_format_zip_streamable(unpacker->archive);
	archive_read_set_options(unpacker->archive, "zip:ignorecrc32"); /* Ours is faster. */
	/* A warning is about the name's character set, and the name is known already. */
	if (archive_read_open(unpacker->archive, unpacker, NULL, feed, NULL) != ARCHIVE_OK ||
	    archive_read_next_header(unpacker->archive, &entry) < ARCHIVE_WARN)
		return unpack_failure(unpacker, NULL, err);
	return FL_OK;
}

static void stop(struct unpacker *unpacker)
{
	archive_read_free(unpacker->archive);
	free(unpacker);
}

static enum fl_code unpack(struct unpacker *unpacker, void *bytes, size_t size,
			   struct fl_error *err)
{
	const la_ssize_t got = archive_read_data(unpacker->archive, bytes, size);

	if (got == (la_ssize_t)size)
		return FL_OK;
	return unpack_failure(unpacker, got < 0 ? NULL : "it is shorter than it claims", err);
}

static enum fl_code check_crc(const struct fl_file *file, const struct fl_zip_member *member,
			      uint32_t crc, struct fl_error *err)
{
	if (crc == member->crc)
		return FL_OK;
	return fl_fail(err, FL_EDATA, "%s: member %s is damaged: its CRC is wrong", file->name,
		       member->name);
}

enum fl_code fl_zip_read(const struct fl_file *file, const struct fl_zip_member *member,
			 size_t limit, struct fl_buffer *bytes, struct fl_error *err)
{
	const size_t size = FL_MIN(member->size, limit);
	char *room = fl_buffer_reserve(bytes, size);
	struct unpacker *unpacker;
	enum fl_code code;

	if (member->is_compressed) {
		code = start(&unpacker, file, member, err);
		if (code == FL_OK)
			code = unpack(unpacker, room, size, err);
		stop(unpacker);
	} else {
		code = fl_file_read(file, member->offset, size, room, err);
	}
	if (code == FL_OK && size == member->size)
		code = check_crc(file, member, libdeflate_crc32(0, room, size), err);
	fl_buffer_resize(bytes, bytes->size + (code == FL_OK ? size : 0));
	return code;
}

static enum fl_code unpack_all(struct unpacker *unpacker, char *block, struct fl_file *scratch,
			       struct fl_error *err)
{
	uint32_t crc = 0;

	for (uint64_t left = unpacker->member->size; left > 0;) {
		const size_t size = FL_MIN(left, FL_BLOCK_SIZE);

		FL_TRY(unpack(unpacker, block, size, err));
		FL_TRY(fl_pwrite_all(scratch->fd, scratch->name, block, size, scratch->size, err));
		crc = libdeflate_crc32(crc, block, size);
		scratch->size += size;
		left -= size;
	}

	const la_ssize_t more = archive_read_data(unpacker->archive, block, 1);

	if (more != 0)
		return unpack_failure(unpacker, more < 0 ? NULL : "it expands past its stated size",
				      err);
	return check_crc(unpacker->file, unpacker->member, crc, err);
}

enum fl_code fl_zip_unpack(const struct fl_file *file, const struct fl_zip_member *member,
			   struct fl_file *scratch, struct fl_error *err)
{
	char *block = fl_resize(NULL, FL_BLOCK_SIZE, 1);
	struct unpacker *unpacker;
	enum fl_code code = start(&unpacker, file, member, err);

	if (code == FL_OK)
		code = unpack_all(unpacker, block, scratch, err);
	stop(unpacker);
	free(block);
	return code;
}
