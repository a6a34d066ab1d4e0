/* Reading and inflating the contents of zip members. */
#include <stdlib.h>
#include <zlib.h>

#include "base/crc32.h"
#include "base/file.h"
#include "base/memory.h"
#include "model/zip/zip.h"

#define FEED_SIZE ((size_t)64 << 10)

/* zlib inflates a block at a time, which libdeflate cannot. */
struct unpacker {
	z_stream stream;
	const struct fl_file *file;
	const struct fl_zip_member *member;
	uint64_t fed;
	bool has_ended;
	unsigned char feed[FEED_SIZE];
};

static enum fl_code damaged(const struct fl_file *file, const struct fl_zip_member *member,
			    const char *cause, struct fl_error *err)
{
	return fl_fail(err, FL_EDATA, "%s: member %s is damaged: %s", file->name, member->name,
		       cause);
}

static struct unpacker *start(const struct fl_file *file, const struct fl_zip_member *member)
{
	struct unpacker *unpacker = fl_alloc(1, sizeof(*unpacker));

	unpacker->file = file;
	unpacker->member = member;
	if (inflateInit2(&unpacker->stream, -MAX_WBITS) != Z_OK)
		fl_out_of_memory();
	return unpacker;
}

static void stop(struct unpacker *unpacker)
{
	inflateEnd(&unpacker->stream);
	free(unpacker);
}

static enum fl_code feed(struct unpacker *unpacker, struct fl_error *err)
{
	const struct fl_zip_member *member = unpacker->member;
	const size_t size = FL_MIN(member->packed_size - unpacker->fed, FEED_SIZE);

	FL_TRY(fl_file_read(unpacker->file, member->offset + unpacker->fed, size, unpacker->feed,
			    err));
	unpacker->fed += size;
	unpacker->stream.next_in = unpacker->feed;
	unpacker->stream.avail_in = (uInt)size;
	return FL_OK;
}

/* Inflate until `bytes` is full or the stream ends. The unused room is left in avail_out. */
static enum fl_code inflate_some(struct unpacker *unpacker, void *bytes, size_t size,
				 struct fl_error *err)
{
	z_stream *stream = &unpacker->stream;

	stream->next_out = bytes;
	stream->avail_out = (uInt)size;
	while (stream->avail_out > 0 && !unpacker->has_ended) {
		if (stream->avail_in == 0)
			FL_TRY(feed(unpacker, err));

		const int result = inflate(stream, Z_NO_FLUSH);

		if (result == Z_MEM_ERROR)
			fl_out_of_memory();
		if (result != Z_OK && result != Z_STREAM_END)
			return damaged(unpacker->file, unpacker->member,
				       stream->msg ? stream->msg : "it is cut short", err);
		unpacker->has_ended = result == Z_STREAM_END;
	}
	return FL_OK;
}

static enum fl_code unpack(struct unpacker *unpacker, void *bytes, size_t size,
			   struct fl_error *err)
{
	FL_TRY(inflate_some(unpacker, bytes, size, err));
	if (unpacker->stream.avail_out == 0)
		return FL_OK;
	return damaged(unpacker->file, unpacker->member, "it is shorter than it claims", err);
}

static enum fl_code check_crc(const struct fl_file *file, const struct fl_zip_member *member,
			      uint32_t crc, struct fl_error *err)
{
	if (crc == member->crc || !member->has_crc)
		return FL_OK;
	return damaged(file, member, "its CRC is wrong", err);
}

enum fl_code fl_zip_read(const struct fl_file *file, const struct fl_zip_member *member,
			 size_t limit, struct fl_buffer *bytes, struct fl_error *err)
{
	const size_t size = FL_MIN(member->size, limit);
	char *room = fl_buffer_reserve(bytes, size);
	enum fl_code code;

	if (member->is_compressed) {
		struct unpacker *unpacker = start(file, member);

		code = unpack(unpacker, room, size, err);
		stop(unpacker);
	} else {
		code = fl_file_read(file, member->offset, size, room, err);
	}
	if (code == FL_OK && size == member->size)
		code = check_crc(file, member, fl_crc32(0, room, size), err);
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
		FL_TRY(fl_file_append(scratch, block, size, err));
		crc = fl_crc32(crc, block, size);
		left -= size;
	}
	FL_TRY(inflate_some(unpacker, block, 1, err));
	if (unpacker->stream.avail_out == 0)
		return damaged(unpacker->file, unpacker->member, "it expands past its stated size",
			       err);
	return check_crc(unpacker->file, unpacker->member, crc, err);
}

enum fl_code fl_zip_unpack(const struct fl_file *file, const struct fl_zip_member *member,
			   struct fl_file *scratch, struct fl_error *err)
{
	char *block = fl_alloc_pages(FL_BLOCK_SIZE);
	struct unpacker *unpacker = start(file, member);
	const enum fl_code code = unpack_all(unpacker, block, scratch, err);

	stop(unpacker);
	free(block);
	return code;
}
