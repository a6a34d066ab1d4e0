#include "base/checksum.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h> /* Renames the calls below to ones that choose AVX2 at run time. */
#endif

#include "base/file.h"
#include "base/memory.h"

uint64_t fl_checksum(const void *bytes, size_t size, uint64_t seed)
{
	return XXH3_64bits_withSeed(bytes, size, seed);
}

uint64_t fl_hash_text(const char *text)
{
	return text ? fl_checksum(text, strlen(text), 0) : 0;
}

struct fl_hasher *fl_hasher_new(uint64_t seed)
{
	XXH3_state_t *state = XXH3_createState();

	if (!state)
		fl_out_of_memory();
	XXH3_64bits_reset_withSeed(state, seed);
	return (struct fl_hasher *)state;
}

void fl_hasher_reset(struct fl_hasher *hasher, uint64_t seed)
{
	XXH3_64bits_reset_withSeed((XXH3_state_t *)hasher, seed);
}

void fl_hasher_add(struct fl_hasher *hasher, const void *bytes, size_t size)
{
	XXH3_64bits_update((XXH3_state_t *)hasher, bytes, size);
}

void fl_hasher_add_block(void *hasher, const void *bytes, size_t size)
{
	fl_hasher_add(hasher, bytes, size);
}

uint64_t fl_hasher_value(const struct fl_hasher *hasher)
{
	return XXH3_64bits_digest((const XXH3_state_t *)hasher);
}

void fl_hasher_free(struct fl_hasher *hasher)
{
	XXH3_freeState((XXH3_state_t *)hasher);
}

enum fl_code fl_checksum_fd(int fd, const char *name, uint64_t *checksum, struct fl_error *err)
{
	struct fl_hasher *hasher = fl_hasher_new(0);
	char *block = fl_alloc_pages(FL_BLOCK_SIZE);
	enum fl_code code = FL_OK;
	size_t got = FL_BLOCK_SIZE;

	for (uint64_t offset = 0; code == FL_OK && got == FL_BLOCK_SIZE; offset += got) {
		code = fl_pread_some(fd, name, block, FL_BLOCK_SIZE, offset, &got, err);
		fl_hasher_add(hasher, block, got);
	}
	*checksum = fl_hasher_value(hasher);
	free(block);
	fl_hasher_free(hasher);
	return code;
}

char *fl_print_checksum(char text[FL_CHECKSUM_SIZE], uint64_t checksum)
{
	snprintf(text, FL_CHECKSUM_SIZE, "%016" PRIx64, checksum);
	return text;
}

bool fl_parse_checksum(const char *text, uint64_t *checksum)
{
	if (strspn(text, "0123456789abcdefABCDEF") != 16 || text[16])
		return false;
	*checksum = strtoull(text, NULL, 16);
	return true;
}
