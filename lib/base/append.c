#include "base/append.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

static enum fl_code append(int fd, const char *path, const struct fl_buffer *lines, bool sync,
			   struct fl_error *err)
{
	const off_t size = lseek(fd, 0, SEEK_END);
	off_t end = size;

	for (char last; end > 0 && pread(fd, &last, 1, end - 1) == 1 && last != '\n';)
		end--;
	if (end < size && ftruncate(fd, end) != 0)
		return fl_fail_errno(err, "%s", path);
	FL_TRY(fl_write_all(fd, path, lines->data, lines->size, err));
	FL_TRY(fl_flush(fd, path, sync, err));
	return sync && !end ? fl_sync_parent(path, err) : FL_OK;
}

enum fl_code fl_append_lines(const char *path, const struct fl_buffer *lines, bool sync,
			     struct fl_error *err)
{
	char *folder = fl_path_parent(path);
	enum fl_code code = fl_is_folder(folder) ? FL_OK : fl_make_folders(folder, sync, err);
	int fd = code == FL_OK ? open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666) : -1;

	if (code == FL_OK)
		code = fd < 0 ? fl_fail_errno(err, "%s", path) : append(fd, path, lines, sync, err);
	fl_close(&fd);
	free(folder);
	return code;
}
