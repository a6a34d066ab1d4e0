#include "collective/deliver.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/folder_output.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"
#include "model/model.h"

struct fl_delivery {
	char *path; /* Without a slash at its end. */
	const char *name; /* For messages. */
	unsigned flags;
	uint64_t checksum;
	int fd; /* A file stays open, so that all get the same one even if it is replaced. */
	struct stat opened;
	struct fl_model *folder;
};

/* Refuse a truncated model here, once, rather than have every trainer fail on it. */
static enum fl_code check_model(const char *path, struct fl_error *err)
{
	const struct fl_model_options options = { .layout_only = true };
	struct fl_model *model;

	/* Checkpoints are left alone: they may hold objects that only their trainer can read. */
	if (!fl_text_ends(path, ".safetensors"))
		return FL_OK;
	FL_TRY(fl_model_open(&model, path, &options, err));
	fl_model_close(model);
	return FL_OK;
}

static enum fl_code open_file(struct fl_delivery *delivery, struct fl_error *err)
{
	uint64_t size;

	FL_TRY(fl_open_seekable(delivery->path, &delivery->fd, &size, err));
	if (fstat(delivery->fd, &delivery->opened) != 0)
		return fl_fail_errno(err, "%s", delivery->name);
	if (size == 0)
		return fl_fail(err, FL_EDATA, "%s: the file is empty", delivery->name);
	if (fl_path_refers_to(delivery->path, delivery->fd))
		FL_TRY(check_model(delivery->path, err));
	return fl_checksum_fd(delivery->fd, delivery->name, &delivery->checksum, err);
}

static enum fl_code open_folder(struct fl_delivery *delivery, struct fl_error *err)
{
	const struct fl_model_options options = { .layout_only = true };

	FL_TRY(fl_model_open(&delivery->folder, delivery->path, &options, err));
	return fl_model_checksum(delivery->folder, &delivery->checksum, err);
}

enum fl_code fl_delivery_open(struct fl_delivery **delivery, const char *path, unsigned flags,
			      struct fl_error *err)
{
	struct fl_delivery *made = fl_alloc(1, sizeof(*made));
	size_t length = strlen(path);

	while (length > 1 && path[length - 1] == '/')
		length--;
	*made = (struct fl_delivery){ .path = fl_strndup(path, length), .flags = flags, .fd = -1 };
	made->name = fl_input_name(made->path);

	const enum fl_code code =
		fl_is_folder(path) ? open_folder(made, err) : open_file(made, err);

	*delivery = code == FL_OK ? made : NULL;
	if (code != FL_OK)
		fl_delivery_close(made);
	return code;
}

uint64_t fl_delivery_checksum(const struct fl_delivery *delivery)
{
	return delivery->checksum;
}

enum fl_code fl_delivery_side_checksum(const struct fl_delivery *delivery, uint64_t *checksum,
				       struct fl_error *err)
{
	*checksum = 0;
	return delivery->folder ? fl_model_side_checksum(delivery->folder, checksum, err) : FL_OK;
}

char *fl_delivery_target(const struct fl_delivery *delivery, const char *pattern, const char *id)
{
	char *expanded = fl_path_expand(pattern, "{id}", id);
	const bool has_slash = fl_text_ends(expanded, "/");

	/* A folder's earlier copy is a folder too, and is replaced rather than entered. */
	if (!has_slash && (delivery->folder || !fl_is_folder(expanded)))
		return expanded;

	char *target =
		fl_format("%s%s%s", expanded, has_slash ? "" : "/", fl_path_name(delivery->path));

	free(expanded);
	return target;
}

/* Whether the last 4 KiB are equal. Two versions of a model seldom are, which saves a checksum. */
static bool ends_alike(const struct fl_delivery *delivery, int fd)
{
	char own[4096], other[sizeof(own)];
	const off_t from = FL_MAX(delivery->opened.st_size - (off_t)sizeof(own), 0);
	const ssize_t got = pread(delivery->fd, own, sizeof(own), from);

	return got > 0 && pread(fd, other, sizeof(other), from) == got &&
	       memcmp(own, other, (size_t)got) == 0;
}

/* True if `target` is a right copy already. It then keeps its time, so that rsync does not send it
 * again. It is still synced, since whoever put it there may not have waited for the disk. */
static bool keep_copy(const struct fl_delivery *delivery, const char *target)
{
	struct fl_error ignored;
	struct stat status;
	uint64_t checksum;

	if (lstat(target, &status) != 0 || !S_ISREG(status.st_mode) || status.st_nlink > 1 ||
	    status.st_size != delivery->opened.st_size)
		return false;

	int fd = open(target, O_RDONLY | O_CLOEXEC);
	const bool is_kept = fd >= 0 && ends_alike(delivery, fd) &&
			     fl_checksum_fd(fd, target, &checksum, &ignored) == FL_OK &&
			     checksum == delivery->checksum &&
			     (delivery->flags & FL_OUTPUT_NO_SYNC ||
			      (fsync(fd) == 0 && fl_sync_parent(target, &ignored) == FL_OK));

	fl_close(&fd);
	return is_kept;
}

static enum fl_code deliver_file(struct fl_delivery *delivery, const char *target,
				 struct fl_error *err)
{
	struct fl_output output;

	if (keep_copy(delivery, target))
		return FL_OK;
	FL_TRY(fl_output_open(&output, target, delivery->flags, err));

	enum fl_code code = fl_copy_whole(delivery->fd, delivery->name, output.fd, target, err);

	if (code == FL_OK)
		code = fl_check_unchanged(delivery->fd, delivery->name, &delivery->opened, err);
	if (code == FL_OK)
		code = fl_output_commit(&output, err);
	fl_output_close(&output);
	return code;
}

static enum fl_code deliver_folder(struct fl_delivery *delivery, const char *target,
				   struct fl_error *err)
{
	struct fl_folder_output output;

	FL_TRY(fl_folder_output_open(&output, target, delivery->flags, err));

	/* .git and .cache are no part of a model, and .git holds it a second time. */
	enum fl_code code = fl_folder_copy(delivery->path, output.staging, output.name, true, err);

	if (code == FL_OK)
		code = fl_model_verify(delivery->folder, err);
	if (code == FL_OK)
		code = fl_folder_output_commit(&output, err);
	fl_folder_output_close(&output);
	return code;
}

enum fl_code fl_deliver(struct fl_delivery *delivery, const char *target, struct fl_error *err)
{
	char *parent = fl_path_parent(target);
	enum fl_code code = fl_make_folders(parent, !(delivery->flags & FL_OUTPUT_NO_SYNC), err);

	/* A copy inside the folder that is copied would grow without end. */
	if (code == FL_OK && delivery->folder && fl_path_is_within(parent, delivery->path))
		code = fl_fail(err, FL_EUSAGE, "%s: this is inside %s", parent, delivery->path);
	free(parent);
	if (code != FL_OK)
		return code;
	return delivery->folder ? deliver_folder(delivery, target, err) :
				  deliver_file(delivery, target, err);
}

void fl_delivery_close(struct fl_delivery *delivery)
{
	if (!delivery)
		return;
	fl_model_close(delivery->folder);
	fl_close(&delivery->fd);
	free(delivery->path);
	free(delivery);
}
