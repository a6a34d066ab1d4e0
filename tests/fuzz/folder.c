/* A folder as fl-broadcast receives it. Only plain files and folders may appear, all inside it,
 * and with no more bytes than the archive has. */
#include "base/folder.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "collective/tar.h"
#include "harness.h"
#include "tar.h"

static enum fl_code check_entry(void *context, const char *path, const struct stat *status,
				struct fl_error *err)
{
	size_t *room = context;

	expect(fl_text_is(path, "inner") || fl_text_starts(path, "inner/"));
	expect(!(status->st_mode & (S_ISUID | S_ISVTX)));
	if (!S_ISDIR(status->st_mode)) {
		expect(S_ISREG(status->st_mode) && status->st_nlink == 1);
		expect((size_t)status->st_size <= *room);
		*room -= (size_t)status->st_size;
	}
	return FL_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *outer = scratch_path("outer"), *inner = scratch_path("outer/inner");
	struct fl_buffer bytes = { 0 };

	fl_buffer_add(&bytes, data, size);
	repair_tar(&bytes);

	struct memory_file file = memory_file(bytes.data, size);

	expect_ok(fl_make_folders(inner, false, &error));
	is_accepted(fl_tar_unpack(file.fd, inner, "received", &error), "received");
	expect_ok(fl_folder_walk(outer, check_entry, &size, &error));
	expect_ok(fl_remove_tree(outer, &error));
	fl_close(&file.fd);
	fl_buffer_free(&bytes);
	free(outer);
	free(inner);
	return 0;
}
