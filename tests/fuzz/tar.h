/* Repair the checksums of tar headers, so that mutated names and sizes reach the parser. */
#pragma once
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"

enum {
	TAR_BLOCK = 512,
	TAR_CHECKSUM = 148,
	TAR_MAGIC = 257
};

static inline void repair_tar_header(char *block)
{
	unsigned sum = 0;

	memset(block + TAR_CHECKSUM, ' ', 8);
	for (size_t i = 0; i < TAR_BLOCK; i++)
		sum += (unsigned char)block[i];
	snprintf(block + TAR_CHECKSUM, 8, "%06o", sum);
}

static inline void repair_tar(struct fl_buffer *bytes)
{
	for (size_t at = 0; at + TAR_BLOCK <= bytes->size; at += TAR_BLOCK)
		if (memcmp(bytes->data + at + TAR_MAGIC, "ustar", 5) == 0)
			repair_tar_header(bytes->data + at);
}
