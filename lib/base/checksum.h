/* XXH3 in 64 bits, written as the 16 hexadecimal digits that `xxhsum -H3` prints. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define FL_CHECKSUM_SIZE 17 /* With its NUL. */

/* Seed 0 gives the plain checksum; another checksum as the seed makes a chain. */
uint64_t fl_checksum(const void *bytes, size_t size, uint64_t seed);
/* The checksum of a string, for hash tables. 0 for NULL. */
uint64_t fl_hash_text(const char *text);

/* A hasher computes the same checksum from bytes that arrive in parts. */
struct fl_hasher;
struct fl_hasher *fl_hasher_new(uint64_t seed);
void fl_hasher_reset(struct fl_hasher *hasher, uint64_t seed);
void fl_hasher_add(struct fl_hasher *hasher, const void *bytes, size_t size);
/* fl_hasher_add as a callback, for a function that hands on each block that it reads. */
void fl_hasher_add_block(void *hasher, const void *bytes, size_t size);
uint64_t fl_hasher_value(const struct fl_hasher *hasher);
void fl_hasher_free(struct fl_hasher *hasher); /* Accepts NULL. */

/* The checksum of a whole regular file, whatever its offset. `name` is for messages. */
enum fl_code fl_checksum_fd(int fd, const char *name, uint64_t *checksum,
			    struct fl_error *err) FL_MUST_USE;

char *fl_print_checksum(char text[FL_CHECKSUM_SIZE], uint64_t checksum); /* Returns `text`. */
bool fl_parse_checksum(const char *text, uint64_t *checksum);
