#include "base/temporary_folder.h"

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

/* The lock's file is closed before the folder goes, as NFS would keep it while it is open. */
static void remove_if_abandoned(const char *path)
{
	struct fl_folder_lock lock = FL_FOLDER_UNLOCKED;
	struct fl_error ignored;
	struct stat folder;

	if (lstat(path, &folder) == 0 && S_ISDIR(folder.st_mode) && folder.st_uid == geteuid() &&
	    fl_folder_lock(&lock, path, 0, &ignored) == FL_OK) {
		fl_close(&lock.file);
		(void)!fl_remove_tree(path, &ignored);
	}
	fl_folder_unlock(&lock);
}

static void remove_abandoned(const char *parent, const char *prefix)
{
	DIR *entries = opendir(parent);

	for (const struct dirent *entry; entries && (entry = readdir(entries));)
		if (fl_text_starts(entry->d_name, prefix) &&
		    strlen(entry->d_name) == strlen(prefix) + strlen("XXXXXX")) {
			char *path = fl_format("%s/%s", parent, entry->d_name);

			remove_if_abandoned(path);
			free(path);
		}
	if (entries)
		closedir(entries);
}

/* Retries, since another process that starts may remove the new folder before it is locked. */
enum fl_code fl_temporary_folder_open(struct fl_temporary_folder *folder, const char *prefix,
				      struct fl_error *err)
{
	const char *parent = fl_scratch_folder();

	*folder = (struct fl_temporary_folder){ .lock = FL_FOLDER_UNLOCKED };
	remove_abandoned(parent, prefix);
	for (int attempt = 0; attempt < 100; attempt++) {
		free(folder->path);
		folder->path = fl_format("%s/%sXXXXXX", parent, prefix);
		if (!mkdtemp(folder->path))
			return fl_fail_errno(err, "%s", parent);
		if (fl_folder_lock(&folder->lock, folder->path, 0, err) == FL_OK &&
		    fl_path_refers_to(folder->path, folder->lock.folder))
			return FL_OK;
		fl_folder_unlock(&folder->lock);
	}
	return fl_fail(err, FL_EIO, "%s: cannot lock a folder there", parent);
}

void fl_temporary_folder_close(struct fl_temporary_folder *folder)
{
	if (!folder->path)
		return;
	fl_folder_unlock(&folder->lock);
	remove_if_abandoned(folder->path);
	free(folder->path);
	folder->path = NULL;
}
