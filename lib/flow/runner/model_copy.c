#include "flow/runner/model_copy.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"

static enum fl_code add_to_stamp(void *stamp, const char *path, const struct stat *status,
				 struct fl_error *err)
{
	const int64_t facts[] = {
		(int64_t)fl_hash_text(path), (int64_t)status->st_ino, status->st_size,
		status->st_mtim.tv_sec,	     status->st_mtim.tv_nsec, status->st_ctim.tv_sec,
		status->st_ctim.tv_nsec
	};

	*(uint64_t *)stamp = fl_checksum(facts, sizeof(facts), *(uint64_t *)stamp);
	return FL_OK;
}

static enum fl_code backdate(void *folder, const char *name, const struct stat *status,
			     struct fl_error *err)
{
	char *path = fl_format("%s/%s", (const char *)folder, name);

	fl_backdate(path);
	free(path);
	return FL_OK;
}

static enum fl_code fill(struct fl_model_copy *copy, const struct fl_store *store,
			 struct fl_error *err)
{
	const struct fl_store unsynced = { store->folder, FL_OUTPUT_NO_SYNC };
	char *stem = fl_strndup(copy->path,
				strlen(copy->path) - strlen(fl_label_extension(&copy->label)));
	const enum fl_code code = fl_store_export(&unsynced, &copy->label, stem, err);

	free(stem);
	if (code == FL_EDATA) /* No trainer can reach the store, so damage there is the disk's. */
		return err->code = FL_EIO;
	FL_TRY(code);
	FL_TRY(fl_folder_walk(copy->folder, backdate, copy->folder, err));
	return fl_folder_walk(copy->folder, add_to_stamp, &copy->stamp, err);
}

enum fl_code fl_model_copy_make(struct fl_model_copy *copy, const struct fl_store *store,
				const struct fl_label *label, const char *stem,
				struct fl_error *err)
{
	if (fl_text_is(copy->label.text, label->text))
		return FL_OK;
	fl_model_copy_remove(copy);
	copy->folder = fl_format("%s-model", stem);
	copy->path = fl_format("%s/%s", copy->folder, label->text);
	copy->label = *label;
	if (fill(copy, store, err) == FL_OK)
		return FL_OK;
	fl_model_copy_remove(copy);
	return fl_failure(err);
}

enum fl_code fl_model_copy_check(struct fl_model_copy *copy, struct fl_error *err)
{
	uint64_t stamp = 0;

	if (!copy->folder || (fl_folder_walk(copy->folder, add_to_stamp, &stamp, err) == FL_OK &&
			      stamp == copy->stamp))
		return FL_OK;

	struct stat status;
	/* Opening a named pipe that took the model's place would wait for ever. */
	const bool is_same =
		stat(copy->path, &status) == 0 && !S_ISFIFO(status.st_mode) &&
		fl_store_check(&(struct fl_store){ copy->folder }, &copy->label, err) == FL_OK;

	fl_model_copy_remove(copy);
	return is_same ? FL_OK :
			 fl_fail(err, FL_EDATA, "FL_MODEL changed, but a trainer may only read it");
}

/* What cannot be removed is cleared when the next runner starts. */
void fl_model_copy_remove(struct fl_model_copy *copy)
{
	struct fl_error unused;

	if (copy->folder)
		(void)!fl_remove_tree(copy->folder, &unused);
	free(copy->folder);
	free(copy->path);
	*copy = (struct fl_model_copy){ 0 };
}
