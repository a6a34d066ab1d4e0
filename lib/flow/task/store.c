#include "flow/task/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/folder_output.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"
#include "collective/deliver.h"
#include "net/mail_item.h"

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

/* Open the model at `path`, and check its label. The caller closes it, on failure too. */
static enum fl_code open_checked(struct fl_delivery **delivery, const struct fl_store *store,
				 const char *path, const struct fl_label *label,
				 struct fl_error *err)
{
	uint64_t side = 0;

	FL_TRY(fl_delivery_open(delivery, path, store->flags, err));
	if (fl_delivery_checksum(*delivery) != fl_label_checksum(label))
		return fl_fail(err, FL_EDATA, "%s: it has changed: its xxh3 was %.*s", path,
			       FL_CHECKSUM_SIZE - 1, label->text);
	if (fl_label_side(label))
		FL_TRY(fl_delivery_side_checksum(*delivery, &side, err));
	return side == fl_label_side(label) ?
		       FL_OK :
		       fl_fail(err, FL_EDATA, "%s: its side files have changed", path);
}

/* The same for a model in the store. A damaged one is set aside, so that it is got anew. */
static enum fl_code open_stored(struct fl_delivery **delivery, const struct fl_store *store,
				const struct fl_label *label, struct fl_error *err)
{
	char *path = fl_store_path(store, label);
	char *aside = fl_format("%s/damaged-%s", store->folder, label->text);
	const enum fl_code code = open_checked(delivery, store, path, label, err);
	struct fl_error ignored;

	if ((code == FL_EDATA || code == FL_ENOINPUT) && fl_store_has(store, label) &&
	    fl_remove_tree(aside, &ignored) == FL_OK)
		rename(path, aside);
	free(path);
	free(aside);
	return code;
}

enum fl_code fl_store_check(const struct fl_store *store, const struct fl_label *label,
			    struct fl_error *err)
{
	struct fl_delivery *delivery;
	const enum fl_code code = open_stored(&delivery, store, label, err);

	fl_delivery_close(delivery);
	return code;
}

enum fl_code fl_store_copy_in(const struct fl_store *store, const char *path,
			      const struct fl_label *label, struct fl_error *err)
{
	if (fl_store_has(store, label))
		return FL_OK;

	char *target = without_slash(fl_store_path(store, label));
	struct fl_delivery *delivery;
	enum fl_code code = open_checked(&delivery, store, path, label, err);

	if (code == FL_OK)
		code = fl_deliver(delivery, target, err);
	fl_delivery_close(delivery);
	free(target);
	return code;
}

enum fl_code fl_store_import(const struct fl_store *store, const char *path, struct fl_label *label,
			     struct fl_error *err)
{
	FL_TRY(fl_label_model(label, path, err));
	return fl_store_copy_in(store, path, label, err);
}

/* True for a plain file with one name. Any other could be changed later through a link. */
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

static enum fl_code move_folder(const char *path, const char *target, bool sync,
				struct fl_error *err)
{
	if (sync)
		FL_TRY(fl_folder_sync(path, target, err));
	return rename(path, target) == 0 ? FL_OK : fl_fail_errno(err, "%s", target);
}

/* A copy leaves out hidden folders and follows links, so a folder with either cannot be moved. */
static enum fl_code check_own(void *unused, const char *path, const struct stat *status,
			      struct fl_error *err)
{
	const bool is_own =
		S_ISDIR(status->st_mode) ?
			*fl_path_name(path) != '.' && (status->st_mode & S_IRWXU) == S_IRWXU :
			S_ISREG(status->st_mode) && status->st_nlink == 1;

	return is_own ? FL_OK : FL_EDATA;
}

static bool is_own_folder(const char *path)
{
	struct fl_error unused;
	struct stat status;

	return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
	       check_own(NULL, "", &status, &unused) == FL_OK &&
	       fl_folder_walk(path, check_own, NULL, &unused) == FL_OK;
}

static enum fl_code adopt(const struct fl_store *store, const char *path,
			  const struct fl_label *label, bool is_ours, struct fl_error *err)
{
	char *source = without_slash(fl_strdup(path));
	char *target = without_slash(fl_store_path(store, label));
	const bool is_new = !fl_store_has(store, label), sync = !(store->flags & FL_OUTPUT_NO_SYNC);
	const bool is_folder = fl_text_ends(label->text, "/");
	enum fl_code code;

	if (is_new && is_folder && is_own_folder(source))
		code = move_folder(source, target, sync, err);
	else if (is_new && !is_folder && (is_ours || is_own_file(source)))
		code = move_file(source, target, sync, err);
	else if ((code = fl_store_copy_in(store, source, label, err)) == FL_OK)
		code = fl_remove_tree(source, err);
	free(source);
	free(target);
	return code;
}

enum fl_code fl_store_adopt(const struct fl_store *store, const char *path,
			    const struct fl_label *label, struct fl_error *err)
{
	return adopt(store, path, label, false, err);
}

enum fl_code fl_store_adopt_own(const struct fl_store *store, const char *path,
				const struct fl_label *label, struct fl_error *err)
{
	return adopt(store, path, label, true, err);
}

enum fl_code fl_store_import_moving(const struct fl_store *store, const char *path,
				    struct fl_label *label, struct fl_error *err)
{
	FL_TRY(fl_label_model(label, path, err));
	return fl_store_adopt(store, path, label, err);
}

enum fl_code fl_store_sync(const struct fl_store *store, struct fl_error *err)
{
	char *any = fl_format("%s/model", store->folder);
	const enum fl_code code =
		store->flags & FL_OUTPUT_NO_SYNC ? FL_OK : fl_sync_parent(any, err);

	free(any);
	return code;
}

/* Rename a folder to the first free name of FOLDER.1, FOLDER.2 and so on. */
static bool move_aside(const struct fl_store *store, const char *folder)
{
	char *aside = NULL;

	for (unsigned number = 1; !aside || access(aside, F_OK) == 0; number++) {
		free(aside);
		aside = fl_format("%s.%u", folder, number);
	}

	const bool is_moved = rename(folder, aside) == 0;

	if (is_moved)
		fl_warn(store->observer,
			"%s: it had files that the new model lacks, so it is kept as %s", folder,
			aside);
	free(aside);
	return is_moved;
}

enum fl_code fl_store_export(const struct fl_store *store, const struct fl_label *label,
			     const char *stem, struct fl_error *err)
{
	char *target = without_slash(fl_format("%s%s", stem, fl_label_extension(label)));
	struct fl_delivery *delivery;
	enum fl_code code = open_stored(&delivery, store, label, err);

	if (code == FL_OK && (code = fl_deliver(delivery, target, err)) == FL_EUSAGE &&
	    fl_text_is(target, stem) && fl_is_folder(target) && move_aside(store, target))
		code = fl_deliver(delivery, target, err);
	fl_delivery_close(delivery);
	free(target);
	return code;
}

/* A folder is renamed before it is removed, so that half of one is never taken for a model. */
static enum fl_code discard(const struct fl_store *store, const char *name, struct fl_error *err)
{
	char *path = fl_format("%s/%s", store->folder, name);
	char *renamed = fl_format("%s/.old.part", store->folder);
	enum fl_code code = FL_OK;

	if (fl_unlink_quickly(path) != 0 && errno != ENOENT &&
	    (code = fl_remove_tree(renamed, err)) == FL_OK)
		code = rename(path, renamed) == 0 || errno == ENOENT ?
			       fl_remove_tree(renamed, err) :
			       fl_fail_errno(err, "%s", path);
	free(path);
	free(renamed);
	return code;
}

static enum fl_code drop_if_damaged(void *store, const char *name, const struct stat *status,
				    struct fl_error *err)
{
	struct fl_delivery *delivery;
	struct fl_label label;

	if (!fl_store_entry_label(&label, name))
		return FL_NO;

	char *path = fl_store_path(store, &label);
	enum fl_code code = open_checked(&delivery, store, path, &label, err);

	fl_delivery_close(delivery);
	if (code == FL_EDATA || code == FL_ENOINPUT)
		code = discard(store, name, err);
	free(path);
	return code == FL_OK ? FL_NO : code;
}

enum fl_code fl_store_drop_damaged(const struct fl_store *store, struct fl_error *err)
{
	return fl_folder_walk(store->folder, drop_if_damaged, (void *)store, err);
}

bool fl_store_entry_label(struct fl_label *label, const char *name)
{
	char text[FL_LABEL_SIZE + 1];

	snprintf(text, sizeof(text), "%.*s%s", FL_LABEL_SIZE - 1, name,
		 strchr(name, '.') ? "" : "/");
	return fl_label_parse(label, text);
}

struct pruning {
	const struct fl_store *store;
	const struct fl_label *kept;
	size_t count;
};

static enum fl_code prune_entry(void *context, const char *name, const struct stat *status,
				struct fl_error *err)
{
	const struct pruning *pruning = context;
	struct fl_label label = { 0 };

	if (*name == '.' ? !fl_text_ends(name, ".part") : !fl_store_entry_label(&label, name))
		return FL_NO;
	for (const struct fl_label *kept = pruning->kept; kept < pruning->kept + pruning->count;
	     kept++)
		if (*label.text ?
			    fl_text_is(label.text, kept->text) :
			    *kept->text &&
				    memmem(name, strlen(name), kept->text, FL_CHECKSUM_SIZE - 1) &&
				    !fl_store_has(pruning->store, kept))
			return FL_NO;
	FL_TRY(discard(pruning->store, name, err));
	return FL_NO;
}

enum fl_code fl_store_prune(const struct fl_store *store, const struct fl_label *kept, size_t count,
			    struct fl_error *err)
{
	fl_store_drop_surveys(store);
	return fl_folder_walk(store->folder, prune_entry, &(struct pruning){ store, kept, count },
			      err);
}

bool fl_is_large_model(const char *path)
{
	struct fl_error unused;
	uint64_t bytes;

	return fl_path_bytes(path, &bytes, &unused) == FL_OK && bytes >= FL_LARGE_MODEL;
}
