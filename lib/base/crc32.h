/* The CRC-32 of zip and zlib. Unlike XXH3, it can be joined from the CRCs of a file's parts. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* `crc` is that of the bytes before these, or 0. */
uint32_t fl_crc32(uint32_t crc, const void *bytes, size_t size);
uint32_t fl_crc32_join(uint32_t first, uint32_t second, uint64_t second_size);
