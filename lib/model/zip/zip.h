/* Zip archives, read in place. NumPy and PyTorch store or deflate their members, so no other
 * method is read: some would take as much memory as the file asks for. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "model/file.h"

enum {
	FL_ZIP_LOCAL = 0x04034b50,
	FL_ZIP_ENTRY = 0x02014b50,
	FL_ZIP_END = 0x06054b50,
	FL_ZIP_END64 = 0x06064b50,
	FL_ZIP_LOCATOR = 0x07064b50,
	FL_ZIP_LOCAL_SIZE = 30,
	FL_ZIP_END_SIZE = 22,
	FL_ZIP64_FIELD = 1, /* The extra field that holds what 32 bits cannot. */
};

/* No real member expands by more than this factor: deflate's best is 1032 to 1. */
#define FL_EXPANSION_MAX 1100

struct fl_zip_member {
	char *name;
	uint64_t header, offset; /* Where its local header starts, and its data. */
	uint64_t size, packed_size;
	uint32_t crc;
	bool has_crc, is_compressed;
};

/* A zeroed zip may be closed. */
struct fl_zip {
	struct fl_zip_member *members; /* In the file's order. No two overlap or share a name. */
	struct fl_zip_member **by_name;
	size_t count, capacity;
};

bool fl_zip_starts(const void *head, size_t size);
enum fl_code fl_zip_open(struct fl_zip *zip, const struct fl_file *file,
			 struct fl_error *err) FL_MUST_USE;
void fl_zip_close(struct fl_zip *zip);
/* NULL if there is none. */
const struct fl_zip_member *fl_zip_find(const struct fl_zip *zip, const char *name);

/* Append a member's first `limit` bytes, under 4 GiB. If that is all of it, its CRC is checked. */
enum fl_code fl_zip_read(const struct fl_file *file, const struct fl_zip_member *member,
			 size_t limit, struct fl_buffer *bytes, struct fl_error *err) FL_MUST_USE;
/* Append a compressed member to a scratch file, checking its size and CRC. */
enum fl_code fl_zip_unpack(const struct fl_file *file, const struct fl_zip_member *member,
			   struct fl_file *scratch, struct fl_error *err) FL_MUST_USE;
