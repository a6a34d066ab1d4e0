/* What both kinds of pack are made of: a first line, numbers, frames and a closing checksum. */
#pragma once
#include <zstd.h>

#include "base/checksum.h"
#include "base/output.h"
#include "model/packed.h"
#include "reduce/kernel/kernels.h"

#define FL_PACK_EXTENSION_SIZE 16

struct fl_pack_head {
	unsigned bits;
	bool deltas;
	uint64_t base, base_side; /* The checksums in the base's label. */
	uint64_t seed;
	char extension[FL_PACK_EXTENSION_SIZE]; /* That of a lossless pack's model. */
};

/* Room for one frame. */
struct fl_frame {
	unsigned char *elements, *origin, *planes, *packed;
};

struct fl_pack_writer {
	struct fl_pack_head head;
	struct fl_model *base;
	struct fl_output output;
	struct fl_buffer pending; /* Append to it freely. */
	struct fl_hasher *hasher;
	struct fl_frame frame;
	ZSTD_CCtx *zstd;
};

/* The caller sets `head`, but for the base's checksums, and `base`. Close it, on failure too. */
enum fl_code fl_pack_writer_open(struct fl_pack_writer *writer, const char *path, unsigned flags,
				 struct fl_error *err) FL_MUST_USE;
/* Write out what is pending, once there is enough of it. */
enum fl_code fl_pack_writer_drain(struct fl_pack_writer *writer, struct fl_error *err) FL_MUST_USE;
/* Write frame.elements, which are `count` plain bytes, or elements from `first` on of a tensor that
 * has that type in the base. */
enum fl_code fl_pack_write_bytes(struct fl_pack_writer *writer, size_t count,
				 struct fl_error *err) FL_MUST_USE;
enum fl_code fl_pack_write_elements(struct fl_pack_writer *writer, size_t tensor,
				    enum fl_dtype dtype, uint64_t first, size_t count,
				    struct fl_error *err) FL_MUST_USE;
enum fl_code fl_pack_writer_commit(struct fl_pack_writer *writer, struct fl_error *err) FL_MUST_USE;
void fl_pack_writer_close(struct fl_pack_writer *writer);

struct fl_pack_reader {
	const struct fl_file *file;
	struct fl_model *base;
	struct fl_pack_head head;
	uint64_t offset, end; /* `end` is where the closing checksum begins. */
	struct fl_frame frame;
	ZSTD_DCtx *zstd;
};

/* The caller sets `file` and `base`. This checks the closing checksum. Close it, on failure too. */
enum fl_code fl_pack_reader_open(struct fl_pack_reader *reader, struct fl_error *err) FL_MUST_USE;
/* FL_EDATA unless the pack was made against the reader's base. */
enum fl_code fl_pack_check_base(const struct fl_pack_reader *reader,
				struct fl_error *err) FL_MUST_USE;
enum fl_code fl_pack_malformed(const struct fl_pack_reader *reader,
			       struct fl_error *err) FL_MUST_USE;
/* With NULL for `bytes`, it skips them. */
enum fl_code fl_pack_read(struct fl_pack_reader *reader, void *bytes, uint64_t size,
			  struct fl_error *err) FL_MUST_USE;
/* A number of `size` bytes, which must be below `end`. */
enum fl_code fl_pack_read_number(struct fl_pack_reader *reader, size_t size, uint64_t end,
				 uint64_t *number, struct fl_error *err) FL_MUST_USE;
/* The reverse of the two calls that write frames. */
enum fl_code fl_pack_read_bytes(struct fl_pack_reader *reader, size_t count,
				struct fl_error *err) FL_MUST_USE;
enum fl_code fl_pack_read_elements(struct fl_pack_reader *reader, size_t tensor,
				   enum fl_dtype dtype, uint64_t first, size_t count,
				   struct fl_error *err) FL_MUST_USE;
void fl_pack_reader_close(struct fl_pack_reader *reader);
