#include "model/file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

static atomic_ulong descriptors_held;

static struct {
	pthread_mutex_t lock;
	int fd;
	uint64_t size;
	size_t users;
} shared = { PTHREAD_MUTEX_INITIALIZER, -1 };

/* Modification times come from a clock that ticks every few milliseconds. Wait until the tick of
 * the file's last write is over, so that any later write changes its time. */
static void wait_for_tick(struct timespec stamp)
{
	struct timespec now;

	while (clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 && now.tv_sec == stamp.tv_sec &&
	       now.tv_nsec == stamp.tv_nsec)
		fl_sleep(0.0002);
}

size_t fl_files_held_max(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return limit.rlim_cur / 2;
}

static bool may_hold_descriptor(void)
{
	if (atomic_fetch_add(&descriptors_held, 1) < fl_files_held_max())
		return true;
	atomic_fetch_sub(&descriptors_held, 1);
	return false;
}

enum fl_code fl_file_open(struct fl_file *file, const char *path, struct fl_error *err)
{
	struct stat status;

	*file = (struct fl_file){ .name = fl_strdup(fl_input_name(path)), .fd = -1 };
	file->may_stay_open = may_hold_descriptor();
	FL_TRY(fl_open_seekable(path, &file->fd, &file->size, err));
	if (fstat(file->fd, &status) != 0)
		return fl_fail_errno(err, "%s", file->name);
	file->is_named = !fl_text_is(path, "-") && fl_path_refers_to(path, file->fd);
	file->device = status.st_dev;
	file->inode = status.st_ino;
	file->modified = status.st_mtim;
	if (status.st_nlink > 0)
		wait_for_tick(status.st_mtim);
	return FL_OK;
}

enum fl_code fl_file_create(struct fl_file *file, const char *name, struct fl_error *err)
{
	*file = (struct fl_file){ .name = fl_strdup(name), .is_scratch = true };
	file->may_stay_open = may_hold_descriptor();
	return fl_scratch_file(&file->fd, err);
}

static enum fl_code move_to_shared(struct fl_file *file, struct fl_error *err)
{
	FL_TRY(fl_file_check(file, err));
	if (shared.fd < 0)
		FL_TRY(fl_scratch_file(&shared.fd, err));
	if (lseek(file->fd, 0, SEEK_SET) < 0 || lseek(shared.fd, (off_t)shared.size, SEEK_SET) < 0)
		return fl_fail_errno(err, "%s", file->name);
	FL_TRY(fl_copy(file->fd, file->name, shared.fd, "scratch file", err));
	fl_close(&file->fd);
	file->fd = shared.fd;
	file->start = shared.size;
	file->is_shared = file->is_scratch = true;
	shared.size += file->size;
	shared.users++;
	return FL_OK;
}

enum fl_code fl_file_release_fd(struct fl_file *file, struct fl_error *err)
{
	if (file->may_stay_open)
		return FL_OK;
	if (file->is_named) {
		fl_close(&file->fd);
		return FL_OK;
	}
	pthread_mutex_lock(&shared.lock);

	const enum fl_code code = move_to_shared(file, err);

	pthread_mutex_unlock(&shared.lock);
	return code;
}

static void leave_shared(const struct fl_file *file)
{
	pthread_mutex_lock(&shared.lock);
	if (--shared.users == 0) {
		fl_close(&shared.fd);
		shared.size = 0;
	} else { /* If this fails, the space is freed when the last user closes. */
		fallocate(shared.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)file->start,
			  (off_t)file->size);
	}
	pthread_mutex_unlock(&shared.lock);
}

void fl_file_close(struct fl_file *file)
{
	if (!file->name)
		return;
	if (file->is_shared)
		leave_shared(file);
	else
		fl_close(&file->fd);
	if (file->may_stay_open)
		atomic_fetch_sub(&descriptors_held, 1);
	free(file->name);
	*file = (struct fl_file){ 0 };
}

static enum fl_code changed(const struct fl_file *file, struct fl_error *err)
{
	return fl_fail(err, FL_EDATA, "%s: it changed while it was being read", file->name);
}

static bool is_unchanged(const struct fl_file *file, const struct stat *now)
{
	return now->st_dev == file->device && now->st_ino == file->inode &&
	       (uint64_t)now->st_size == file->size &&
	       now->st_mtim.tv_sec == file->modified.tv_sec &&
	       now->st_mtim.tv_nsec == file->modified.tv_nsec;
}

enum fl_code fl_file_check(const struct fl_file *file, struct fl_error *err)
{
	struct stat now;

	if (file->is_scratch)
		return FL_OK;
	if ((file->fd >= 0 ? fstat(file->fd, &now) : stat(file->name, &now)) != 0)
		return errno == ENOENT ? changed(file, err) : fl_fail_errno(err, "%s", file->name);
	return is_unchanged(file, &now) ? FL_OK : changed(file, err);
}

/* On EMFILE, retry for 5 seconds: other threads close their descriptors after each read. */
static enum fl_code reopen(const struct fl_file *file, int *fd, struct fl_error *err)
{
	struct stat now;

	for (int tries = 0; tries < 5000; tries++) {
		*fd = open(file->name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
		if (*fd >= 0 || errno != EMFILE)
			break;
		fl_sleep(0.001);
		errno = EMFILE;
	}
	if (*fd < 0 ? errno != ENOENT : fstat(*fd, &now) != 0)
		return fl_fail_errno(err, "%s", file->name);
	return *fd >= 0 && is_unchanged(file, &now) ? FL_OK : changed(file, err);
}

enum fl_code fl_file_read(const struct fl_file *file, uint64_t offset, size_t size, void *bytes,
			  struct fl_error *err)
{
	int fd = file->fd;
	size_t got = 0;

	if (offset > file->size || size > file->size - offset)
		return fl_fail(err, FL_EDATA, "%s: truncated: it ends at byte %ju", file->name,
			       (uintmax_t)file->size);

	enum fl_code code = fd < 0 ? reopen(file, &fd, err) : FL_OK;

	if (code == FL_OK)
		code = fl_pread_some(fd, file->name, bytes, size, file->start + offset, &got, err);
	if (file->fd < 0)
		fl_close(&fd);
	return code == FL_OK && got < size ? changed(file, err) : code;
}

enum fl_code fl_file_read_into(const struct fl_file *file, uint64_t offset, size_t size,
			       struct fl_buffer *bytes, struct fl_error *err)
{
	const enum fl_code code =
		fl_file_read(file, offset, size, fl_buffer_reserve(bytes, size), err);

	fl_buffer_resize(bytes, bytes->size + (code == FL_OK ? size : 0));
	return code;
}

enum fl_code fl_file_append(struct fl_file *file, const void *bytes, size_t size,
			    struct fl_error *err)
{
	FL_TRY(fl_pwrite_all(file->fd, file->name, bytes, size, file->size, err));
	file->size += size;
	return FL_OK;
}

enum fl_code fl_file_stream(const struct fl_file *file, uint64_t offset, uint64_t size,
			    fl_block_taker *take, void *context, struct fl_error *err)
{
	char *block = fl_alloc_pages(FL_MIN(size, FL_BLOCK_SIZE));
	enum fl_code code = FL_OK;

	for (uint64_t done = 0; code == FL_OK && done < size; done += FL_BLOCK_SIZE) {
		const size_t part = FL_MIN(size - done, FL_BLOCK_SIZE);

		code = fl_file_read(file, offset + done, part, block, err);
		if (code == FL_OK)
			take(context, block, part);
	}
	free(block);
	return code;
}

enum fl_code fl_files_checksum(const struct fl_file *files, size_t count, uint64_t *checksum,
			       struct fl_error *err)
{
	struct fl_hasher *hasher = fl_hasher_new(0);
	enum fl_code code = FL_OK;

	for (size_t i = 0; code == FL_OK && i < count; i++)
		code = fl_file_stream(&files[i], 0, files[i].size, fl_hasher_add_block, hasher,
				      err);
	*checksum = fl_hasher_value(hasher);
	fl_hasher_free(hasher);
	return code;
}
