#include "harness.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

struct fl_error error;
static char *scratch_folder;

void broken(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	abort();
}

void expect_ok(enum fl_code code)
{
	if (code != FL_OK)
		broken("status %d: %s", code, error.message);
}

void expect_same(const struct fl_buffer *got, const struct fl_buffer *wanted)
{
	if (got->size != wanted->size ||
	    memcmp(fl_buffer_text(got), fl_buffer_text(wanted), got->size) != 0)
		broken("wanted: %s\n   got: %s", fl_buffer_text(wanted), fl_buffer_text(got));
}

static bool is_printable(const char *text)
{
	char *copy = fl_strdup(text);

	fl_text_make_printable(copy);

	const bool is_unchanged = fl_text_is(copy, text);

	free(copy);
	return is_unchanged;
}

bool is_accepted(enum fl_code code, const char *place)
{
	if (code != FL_OK &&
	    (code == FL_EIO || code != error.code || !fl_text_starts(error.message, place) ||
	     strlen(error.message) == strlen(place) || !is_printable(error.message)))
		broken("not a clear refusal of %s: status %d: %s", place, code, error.message);
	return code == FL_OK;
}

struct memory_file memory_file(const void *bytes, size_t size)
{
	struct memory_file file = { memfd_create("input", MFD_CLOEXEC) };

	snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
	expect_ok(fl_write_all(file.fd, file.path, bytes, size, &error));
	return file;
}

static void remove_scratch_folder(void)
{
	expect_ok(fl_remove_tree(scratch_folder, &error));
}

char *scratch_path(const char *name)
{
	if (!scratch_folder) {
		const char *temporary = getenv("TMPDIR");

		scratch_folder = fl_format("%s/flpipe-fuzz-XXXXXX", temporary ? temporary : "/tmp");
		expect(mkdtemp(scratch_folder));
		atexit(remove_scratch_folder);
	}
	return fl_format("%s/%s", scratch_folder, name);
}

void overwrite(const char *path, const void *bytes, size_t size)
{
	unlink(path); /* To truncate instead would make ext4 wait for the disk. */

	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	expect_ok(fl_write_all(fd, path, bytes, size, &error));
	fl_close(&fd);
}
