#include "flow/task/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"
#include "collective/deliver.h"
#include "model/model.h"

#define DIGITS (FL_CHECKSUM_SIZE - 1)

bool fl_label_parse(struct fl_label *label, const char *text)
{
	if (!text || strlen(text) >= FL_LABEL_SIZE || strspn(text, "0123456789abcdef") != DIGITS)
		return false;

	const char *extension = text + DIGITS;
	const size_t letters =
		*extension == '.' ? strspn(extension + 1, "abcdefghijklmnopqrstuvwxyz") : 0;

	if (!fl_text_is(extension, "/") && (!letters || extension[1 + letters]))
		return false;
	snprintf(label->text, sizeof(label->text), "%s", text);
	return true;
}

struct fl_label fl_label_of(uint64_t checksum, const char *extension)
{
	char digits[FL_CHECKSUM_SIZE];
	struct fl_label label;

	snprintf(label.text, sizeof(label.text), "%s%s", fl_print_checksum(digits, checksum),
		 extension);
	return label;
}

uint64_t fl_label_checksum(const struct fl_label *label)
{
	return strtoull(label->text, NULL, 16);
}

const char *fl_label_extension(const struct fl_label *label)
{
	return label->text + DIGITS;
}

char *fl_store_path(const struct fl_store *store, const struct fl_label *label)
{
	return fl_format("%s/%s", store->folder, label->text);
}

bool fl_store_has(const struct fl_store *store, const struct fl_label *label)
{
	char *path = fl_store_path(store, label);
	const bool has = *label->text && access(path, F_OK) == 0;

	free(path);
	return has;
}

/* fl_deliver would take a name that ends in a slash for a folder to copy into. */
static char *without_slash(char *path)
{
	if (fl_text_ends(path, "/"))
		path[strlen(path) - 1] = '\0';
	return path;
}

/* Check that the model at `from` has that label, and unless `to` is NULL copy it there. */
static enum fl_code copy(const struct fl_store *store, const char *from,
			 const struct fl_label *label, const char *to, struct fl_error *err)
{
	struct fl_delivery *delivery;
	enum fl_code code = FL_OK;

	FL_TRY(fl_delivery_open(&delivery, from, store->flags, err));
	if (fl_delivery_checksum(delivery) != fl_label_checksum(label))
		code = fl_fail(err, FL_EDATA, "%s: it has changed: its xxh3 was %.*s", from, DIGITS,
			       label->text);
	else if (to)
		code = fl_deliver(delivery, to, err);
	fl_delivery_close(delivery);
	return code;
}

enum fl_code fl_store_check(const struct fl_store *store, const struct fl_label *label,
			    struct fl_error *err)
{
	char *path = fl_store_path(store, label);
	const enum fl_code code = copy(store, path, label, NULL, err);

	free(path);
	return code;
}

enum fl_code fl_label_model(struct fl_label *label, const char *path, struct fl_error *err)
{
	/* A raw file's checksum does not depend on its type, so it is read as bytes. */
	const struct fl_model_options options = { .has_dtype = fl_text_ends(path, ".raw"),
						  .dtype = FL_U8,
						  .layout_only = true };
	struct fl_model *model;
	struct stat status;
	uint64_t checksum;

	if (stat(path, &status) != 0)
		return fl_fail_input(err, "%s", path);
	if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
		return fl_fail(err, FL_EUSAGE, "%s: a run's model must be a file or a folder",
			       path);
	FL_TRY(fl_model_open(&model, path, &options, err));

	const enum fl_code code = fl_model_checksum(model, &checksum, err);

	if (code == FL_OK)
		*label = fl_label_of(checksum, fl_model_extension(model));
	fl_model_close(model);
	return code;
}

enum fl_code fl_store_copy_in(const struct fl_store *store, const char *path,
			      const struct fl_label *label, struct fl_error *err)
{
	char *target = without_slash(fl_store_path(store, label));
	const enum fl_code code =
		fl_store_has(store, label) ? FL_OK : copy(store, path, label, target, err);

	free(target);
	return code;
}

enum fl_code fl_store_import(const struct fl_store *store, const char *path, struct fl_label *label,
			     struct fl_error *err)
{
	FL_TRY(fl_label_model(label, path, err));
	return fl_store_copy_in(store, path, label, err);
}

/* Only a plain file with one name is ours. Anything else could be changed through a link. */
static bool is_own_file(const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1;
}

void fl_backdate(const char *path)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { time(NULL) - 1 } };

	if (is_own_file(path))
		utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW);
}

static enum fl_code move_file(const char *path, const char *target, bool sync, struct fl_error *err)
{
	fl_backdate(path);

	int fd = open(path, O_RDONLY | O_CLOEXEC);
	const enum fl_code code = fd < 0 ? fl_fail_errno(err, "%s", path) :
					   fl_sync_and_rename(fd, target, path, target, sync, err);

	fl_close(&fd);
	return code;
}

enum fl_code fl_store_adopt(const struct fl_store *store, const char *path,
			    const struct fl_label *label, struct fl_error *err)
{
	char *source = without_slash(fl_strdup(path)), *target = fl_store_path(store, label);
	enum fl_code code;

	if (!fl_store_has(store, label) && is_own_file(source))
		code = move_file(source, target, !(store->flags & FL_OUTPUT_NO_SYNC), err);
	else if ((code = fl_store_copy_in(store, source, label, err)) == FL_OK)
		code = fl_remove_tree(source, err);
	free(source);
	free(target);
	return code;
}

enum fl_code fl_store_sync(const struct fl_store *store, struct fl_error *err)
{
	char *any = fl_format("%s/model", store->folder);
	const enum fl_code code =
		store->flags & FL_OUTPUT_NO_SYNC ? FL_OK : fl_sync_parent(any, err);

	free(any);
	return code;
}

enum fl_code fl_store_export(const struct fl_store *store, const struct fl_label *label,
			     const char *stem, struct fl_error *err)
{
	char *path = fl_store_path(store, label);
	char *target = without_slash(fl_format("%s%s", stem, fl_label_extension(label)));
	const enum fl_code code = copy(store, path, label, target, err);

	free(path);
	free(target);
	return code;
}

/* A folder is renamed before it is removed, so that half of one is never taken for a model. */
static enum fl_code discard(const struct fl_store *store, const char *name, struct fl_error *err)
{
	char *path = fl_format("%s/%s", store->folder, name);
	char *renamed = fl_format("%s/.old.part", store->folder);
	enum fl_code code = FL_OK;

	if (unlink(path) != 0 && errno != ENOENT && (code = fl_remove_tree(renamed, err)) == FL_OK)
		code = rename(path, renamed) == 0 || errno == ENOENT ?
			       fl_remove_tree(renamed, err) :
			       fl_fail_errno(err, "%s", path);
	free(path);
	free(renamed);
	return code;
}

static bool is_unwanted(const char *name, const struct fl_label *kept, size_t count)
{
	struct fl_label label;
	char text[FL_LABEL_SIZE + 1];

	if (*name == '.')
		return fl_text_ends(name, ".part");
	snprintf(text, sizeof(text), "%.*s%s", FL_LABEL_SIZE - 1, name,
		 strchr(name, '.') ? "" : "/");
	for (size_t i = 0; i < count; i++)
		if (fl_text_is(text, kept[i].text))
			return false;
	return fl_label_parse(&label, text);
}

enum fl_code fl_store_prune(const struct fl_store *store, const struct fl_label *kept, size_t count,
			    struct fl_error *err)
{
	DIR *folder = opendir(store->folder);
	const struct dirent *entry;
	enum fl_code code = FL_OK;

	if (!folder)
		return fl_fail_errno(err, "%s", store->folder);
	while (code == FL_OK && (entry = readdir(folder)))
		if (is_unwanted(entry->d_name, kept, count))
			code = discard(store, entry->d_name, err);
	closedir(folder);
	return code;
}
