#include "reduce/pack/stream.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "model/bytes.h"
#include "record/field.h"
#include "record/stored_format.h"

#define HEAD_MAX 512
#define FRAME_BYTES ((size_t)FL_FRAME * 8)
#define PACKED_MAX ZSTD_COMPRESSBOUND(FL_FRAME)

static const struct fl_stored_format pack_format = { "flpipe-pack", 1 };

/* A frame has room for 8-byte elements. With smaller ones, the spare pages are never touched. */
static struct fl_frame new_frame(void)
{
	unsigned char *memory = fl_alloc_pages(3 * FRAME_BYTES + PACKED_MAX);

	return (struct fl_frame){ memory, memory + FRAME_BYTES, memory + 2 * FRAME_BYTES,
				  memory + 3 * FRAME_BYTES };
}

/* What a frame's elements are subtracted from: the base's if they have its type, and else zeros. */
static enum fl_code load_origin(const struct fl_frame *frame, const struct fl_pack_head *head,
				struct fl_model *base, size_t tensor, enum fl_dtype dtype,
				uint64_t first, size_t count, struct fl_error *err)
{
	if (!head->deltas && fl_model_holding(base, tensor).dtype == dtype)
		return fl_model_read(base, tensor, first, count, frame->origin, err);
	memset(frame->origin, 0, count * fl_dtype_size(dtype));
	return FL_OK;
}

enum fl_code fl_pack_writer_open(struct fl_pack_writer *writer, const char *path, unsigned flags,
				 struct fl_error *err)
{
	struct fl_pack_head *head = &writer->head;
	struct fl_buffer *line = &writer->pending;

	writer->hasher = fl_hasher_new(0);
	writer->frame = new_frame();
	if (!(writer->zstd = ZSTD_createCCtx()))
		fl_out_of_memory();
	FL_TRY(fl_model_checksums(writer->base, &head->base, &head->base_side, err));
	fl_put_format(line, &pack_format);
	fl_put_u64(line, "bits", head->bits);
	fl_put_checksum(line, "base", head->base);
	if (head->base_side)
		fl_put_checksum(line, "base_side", head->base_side);
	if (head->deltas)
		fl_put(line, "deltas", "yes");
	if (head->bits)
		fl_put_checksum(line, "seed", head->seed);
	else
		fl_put(line, "extension", head->extension);
	fl_put_end(line);
	return fl_output_open(&writer->output, path, flags, err);
}

static enum fl_code write_pending(struct fl_pack_writer *writer, struct fl_error *err)
{
	struct fl_buffer *pending = &writer->pending;

	fl_hasher_add(writer->hasher, pending->data, pending->size);
	FL_TRY(fl_write_all(writer->output.fd, writer->output.name, pending->data, pending->size,
			    err));
	fl_buffer_resize(pending, 0);
	return FL_OK;
}

enum fl_code fl_pack_writer_drain(struct fl_pack_writer *writer, struct fl_error *err)
{
	return writer->pending.size < FL_BLOCK_SIZE ? FL_OK : write_pending(writer, err);
}

/* A plane that zstd cannot shrink is stored, which its size tells. Differences seldom repeat, so
 * for them the least search for matches is both quicker and smaller. */
static enum fl_code write_plane(struct fl_pack_writer *writer, const unsigned char *plane,
				size_t count, bool of_differences, struct fl_error *err)
{
	ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_compressionLevel, 1);
	ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_minMatch, of_differences ? 7 : 0);
	ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_hashLog, of_differences ? 6 : 0);

	const size_t size =
		ZSTD_compress2(writer->zstd, writer->frame.packed, PACKED_MAX, plane, count);

	if (ZSTD_isError(size))
		fl_out_of_memory();
	fl_add_le(&writer->pending, FL_MIN(size, count), 4);
	fl_buffer_add(&writer->pending, size < count ? writer->frame.packed : plane,
		      FL_MIN(size, count));
	return fl_pack_writer_drain(writer, err);
}

enum fl_code fl_pack_write_bytes(struct fl_pack_writer *writer, size_t count, struct fl_error *err)
{
	return write_plane(writer, writer->frame.elements, count, false, err);
}

enum fl_code fl_pack_write_elements(struct fl_pack_writer *writer, size_t tensor,
				    enum fl_dtype dtype, uint64_t first, size_t count,
				    struct fl_error *err)
{
	const struct fl_frame *frame = &writer->frame;
	const size_t width = fl_dtype_size(dtype);

	FL_TRY(load_origin(frame, &writer->head, writer->base, tensor, dtype, first, count, err));
	fl_kernels()->split_planes(frame->planes, frame->elements, frame->origin, width, count);
	for (size_t i = 0; i < width; i++)
		FL_TRY(write_plane(writer, frame->planes + i * FL_FRAME, count, true, err));
	return FL_OK;
}

enum fl_code fl_pack_writer_commit(struct fl_pack_writer *writer, struct fl_error *err)
{
	FL_TRY(fl_model_verify(writer->base, err));
	FL_TRY(write_pending(writer, err));
	fl_add_le(&writer->pending, fl_hasher_value(writer->hasher), 8);
	FL_TRY(write_pending(writer, err));
	return fl_output_commit(&writer->output, err);
}

void fl_pack_writer_close(struct fl_pack_writer *writer)
{
	fl_output_close(&writer->output);
	fl_buffer_free(&writer->pending);
	fl_hasher_free(writer->hasher);
	free(writer->frame.elements);
	ZSTD_freeCCtx(writer->zstd);
}

static enum fl_code parse_head(struct fl_pack_head *head, struct fl_buffer *text,
			       struct fl_error *err)
{
	struct fl_record line;
	uint64_t bits = 0;

	FL_TRY(fl_parse_format(&line, text, &pack_format, err));
	FL_TRY(fl_field_count(&line, "bits", FL_REQUIRED, 4, &bits, err));
	FL_TRY(fl_field_checksum(&line, "base", FL_REQUIRED, &head->base, err));
	FL_TRY(fl_field_checksum(&line, "base_side", FL_OPTIONAL, &head->base_side, err));
	FL_TRY(fl_field_checksum(&line, "seed", FL_OPTIONAL, &head->seed, err));

	const char *extension = fl_record_get(&line, "extension");

	if (bits == 3 || (!bits && !(extension && fl_is_model_extension(extension))))
		return fl_fail(err, FL_EDATA, "its bits= or extension= is not known");
	snprintf(head->extension, sizeof(head->extension), "%s", bits ? "" : extension);
	head->bits = (unsigned)bits;
	head->deltas = fl_field_yes(&line, "deltas");
	return FL_OK;
}

static enum fl_code read_head(struct fl_pack_reader *reader, struct fl_error *err)
{
	struct fl_buffer text = { 0 };
	enum fl_code code = fl_file_read_into(reader->file, 0, FL_MIN(reader->file->size, HEAD_MAX),
					      &text, err);

	if (code == FL_OK && parse_head(&reader->head, &text, err) != FL_OK)
		code = fl_fail_at(err, "%s", reader->file->name);
	reader->offset = text.size + 1;
	fl_buffer_free(&text);
	return code;
}

enum fl_code fl_pack_reader_open(struct fl_pack_reader *reader, struct fl_error *err)
{
	const struct fl_file *file = reader->file;
	uint64_t stated = 0;

	FL_TRY(read_head(reader, err));
	reader->frame = new_frame();
	if (!(reader->zstd = ZSTD_createDCtx()))
		fl_out_of_memory();
	reader->end = file->size - sizeof(stated);
	FL_TRY(fl_file_read(file, reader->end, sizeof(stated), &stated, err));

	struct fl_hasher *hasher = fl_hasher_new(0);
	const enum fl_code code =
		fl_file_stream(file, 0, reader->end, fl_hasher_add_block, hasher, err);
	const bool is_whole = reader->offset <= reader->end && fl_hasher_value(hasher) == stated;

	fl_hasher_free(hasher);
	if (code == FL_OK && !is_whole)
		return fl_fail(err, FL_EDATA, "%s: truncated or damaged: it fails its checksum",
			       file->name);
	return code;
}

enum fl_code fl_pack_check_base(const struct fl_pack_reader *reader, struct fl_error *err)
{
	uint64_t checksum, side;

	FL_TRY(fl_model_checksums(reader->base, &checksum, &side, err));
	if (checksum != reader->head.base)
		return fl_fail(err, FL_EDATA,
			       "%s: it was packed against the model with xxh3 %016" PRIx64
			       ", but %s has %016" PRIx64,
			       reader->file->name, reader->head.base, fl_model_name(reader->base),
			       checksum);
	if (side != reader->head.base_side)
		return fl_fail(err, FL_EDATA,
			       "%s: it was packed against a folder with other side files than %s",
			       reader->file->name, fl_model_name(reader->base));
	return FL_OK;
}

enum fl_code fl_pack_malformed(const struct fl_pack_reader *reader, struct fl_error *err)
{
	return fl_fail(err, FL_EDATA, "%s: a malformed pack, before byte %" PRIu64,
		       reader->file->name, reader->offset);
}

enum fl_code fl_pack_read(struct fl_pack_reader *reader, void *bytes, uint64_t size,
			  struct fl_error *err)
{
	if (size > reader->end - reader->offset)
		return fl_pack_malformed(reader, err);
	reader->offset += size;
	return bytes ? fl_file_read(reader->file, reader->offset - size, size, bytes, err) : FL_OK;
}

enum fl_code fl_pack_read_number(struct fl_pack_reader *reader, size_t size, uint64_t end,
				 uint64_t *number, struct fl_error *err)
{
	*number = 0;
	FL_TRY(fl_pack_read(reader, number, size, err));
	return *number < end ? FL_OK : fl_pack_malformed(reader, err);
}

static enum fl_code read_plane(struct fl_pack_reader *reader, unsigned char *plane, size_t count,
			       struct fl_error *err)
{
	unsigned char *packed = reader->frame.packed;
	uint64_t size;

	FL_TRY(fl_pack_read_number(reader, 4, count + 1, &size, err));
	FL_TRY(fl_pack_read(reader, size == count ? plane : packed, size, err));
	if (size < count && ZSTD_decompressDCtx(reader->zstd, plane, count, packed, size) != count)
		return fl_pack_malformed(reader, err);
	return FL_OK;
}

enum fl_code fl_pack_read_bytes(struct fl_pack_reader *reader, size_t count, struct fl_error *err)
{
	return read_plane(reader, reader->frame.elements, count, err);
}

enum fl_code fl_pack_read_elements(struct fl_pack_reader *reader, size_t tensor,
				   enum fl_dtype dtype, uint64_t first, size_t count,
				   struct fl_error *err)
{
	const struct fl_frame *frame = &reader->frame;
	const size_t width = fl_dtype_size(dtype);

	for (size_t i = 0; i < width; i++)
		FL_TRY(read_plane(reader, frame->planes + i * FL_FRAME, count, err));
	FL_TRY(load_origin(frame, &reader->head, reader->base, tensor, dtype, first, count, err));
	fl_kernels()->join_planes(frame->elements, frame->planes, frame->origin, width, count);
	return FL_OK;
}

void fl_pack_reader_close(struct fl_pack_reader *reader)
{
	free(reader->frame.elements);
	ZSTD_freeDCtx(reader->zstd);
}
