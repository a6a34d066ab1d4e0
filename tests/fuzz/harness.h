/* What the fuzz targets share. A broken promise aborts, which libFuzzer takes as a finding. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

extern struct fl_error error;

_Noreturn void broken(const char *format, ...) FL_PRINTF(1, 2);
#define expect(truth) ((truth) ? (void)0 : broken("%s:%d: not so: %s", __FILE__, __LINE__, #truth))
void expect_ok(enum fl_code code);
void expect_same(const struct fl_buffer *got, const struct fl_buffer *wanted);
/* Whether `code` is FL_OK. Otherwise `error` must blame the input, in one printable line that
 * starts with `place`. */
bool is_accepted(enum fl_code code, const char *place);

/* A file in memory. As it has no name, a model in it opens without waiting for the clock. */
struct memory_file {
	int fd;
	char path[32];
};

struct memory_file memory_file(const void *bytes, size_t size);
/* In a folder that is removed at exit. The caller frees it. */
char *scratch_path(const char *name);
void overwrite(const char *path, const void *bytes, size_t size);
