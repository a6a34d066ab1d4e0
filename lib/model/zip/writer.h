/* Zip archives of stored members, whose contents threads write in place and in any order.
 * Contents are aligned to 64 bytes, and nothing depends on the time. */
#pragma once
#include "base/buffer.h"
#include "model/file.h"
#include "model/zip/crc.h"

struct fl_zip_writer;

struct fl_zip_writer *fl_zip_writer_new(void);
void fl_zip_writer_free(struct fl_zip_writer *zip); /* Accepts NULL. */
/* Plan a member that holds `head` (copied; may be NULL) and then `size` bytes, which the caller
 * writes at *offset. Returns the member's index. */
uint32_t fl_zip_writer_add(struct fl_zip_writer *zip, const char *name,
			   const struct fl_buffer *head, uint64_t size, uint64_t *offset);
/* The size of the members planned so far. */
uint64_t fl_zip_writer_size(const struct fl_zip_writer *zip);
/* A member's CRC, to which the caller reports its writes with fl_crc_note_write. */
struct fl_crc *fl_zip_writer_crc(struct fl_zip_writer *zip, uint32_t member);
/* Write the headers, the heads and the directory. */
enum fl_code fl_zip_writer_finish(struct fl_zip_writer *zip, struct fl_file *file,
				  struct fl_error *err) FL_MUST_USE;
