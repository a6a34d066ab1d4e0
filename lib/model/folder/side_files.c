/* The side files of a model's folder, beside its weights: configuration, tokenizer, model card. */
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "model/format.h"

static bool is_weights_file(const char *path)
{
	static const char *const endings[] = { ".safetensors", ".bin", ".pt",	   ".pth",
					       ".ckpt",	       ".h5",  ".msgpack", ".onnx",
					       ".onnx_data",   ".ot",  ".gguf",	   ".tflite" };

	for (size_t i = 0; i < FL_COUNT(endings); i++)
		if (fl_text_ends(path, endings[i]))
			return true;
	return fl_is_index_name(fl_path_name(path));
}

/* The part that the file at this path within the folder belongs to, or NULL. */
static const struct fl_folder_part *part_with(const struct fl_model *model, const char *path)
{
	for (const struct fl_folder_part *part = model->parts;
	     part < model->parts + model->part_count; part++) {
		if (fl_text_is(path, part->path))
			return part;
		for (uint32_t i = 0; i < part->file_count; i++)
			if (fl_text_is(path, model->files[part->first_file + i].name +
						     strlen(model->folder) + 1))
				return part;
	}
	return NULL;
}

/* Whether `path` is the folder base/relative, or lies in it, once links are resolved. */
static bool is_within(const char *path, const char *base, const char *relative)
{
	char *folder = fl_format("%s/%s", base, relative);
	const bool is_inside = fl_path_is_within(path, folder);

	free(folder);
	return is_inside;
}

/* Whether a link is safe to follow: a client's link must not pull this host's files into a model
 * that others receive. It must stay in the folder, or lead to ../../blobs as in the hub's cache. */
static bool is_own_link(const char *link, const char *folder)
{
	char target[PATH_MAX] = { 0 };

	if (is_within(link, folder, "."))
		return true;
	if (readlink(link, target, sizeof(target) - 1) < 0)
		return false;

	char *beside = fl_path_parent(link), *hop = fl_path_parent(target);
	char *store = fl_format("%s/%s", beside, hop);
	const bool is_blob = is_within(store, folder, "../../blobs") &&
			     is_within(folder, folder, "../../snapshots");

	free(beside);
	free(hop);
	free(store);
	return is_blob;
}

static enum fl_code copy_or_warn(const struct fl_model_output *output, const char *from,
				 const char *to, bool is_link, struct fl_error *err)
{
	struct stat target;

	if (is_weights_file(to))
		fl_warn(output->observer, "%s: left out, since its weights are not the result's",
			from);
	else if (stat(from, &target) != 0 || !S_ISREG(target.st_mode) ||
		 (is_link && !is_own_link(from, output->like->folder)))
		fl_warn(output->observer, "%s: left out, since it is not a file of that folder",
			from);
	else
		return fl_copy_file_with_folders(from, to, output->name, err);
	return FL_OK;
}

static enum fl_code copy_entry(void *context, const char *path, const struct stat *status,
			       struct fl_error *err)
{
	const struct fl_model_output *output = context;
	const struct fl_model *like = output->like;
	char *from = fl_format("%s/%s", like->folder, path);
	char *to = fl_format("%s/%s", output->folder.staging, path);
	enum fl_code code = FL_OK;

	/* Skip hidden folders (of version control or downloads) and any that holds the output. */
	if (S_ISDIR(status->st_mode) &&
	    (*fl_path_name(path) == '.' || is_within(output->folder.path, from, ".")))
		code = FL_NO;
	else if (!S_ISDIR(status->st_mode) && !part_with(like, path) && !fl_model_is_at(like, from))
		code = copy_or_warn(output, from, to, S_ISLNK(status->st_mode), err);
	free(from);
	free(to);
	return code;
}

enum fl_code fl_copy_side_files(const struct fl_model_output *output, struct fl_error *err)
{
	return fl_folder_walk(output->like->folder, copy_entry, (void *)output, err);
}

static bool are_in_same_place(const char *a, const char *b)
{
	const int length = fl_subfolder_length(a);

	return length == fl_subfolder_length(b) && strncmp(a, b, (size_t)length) == 0 &&
	       fl_is_adapter_name(a + length) == fl_is_adapter_name(b + length);
}

bool fl_model_has_weights_in(const struct fl_model *model, const char *path,
			     const struct fl_model *other)
{
	const struct fl_folder_part *part = part_with(model, path);

	for (size_t i = 0; part && other && i < other->part_count; i++)
		if (are_in_same_place(part->path, other->parts[i].path))
			return true;
	return part && part == model->main_part;
}

/* An adapter's weights are often named alone, though their settings lie beside them. */
char *fl_model_side_path(const struct fl_model *model, const char *name)
{
	const int length = fl_subfolder_length(model->name);
	char *path = NULL;
	struct stat status;

	if (model->folder)
		path = fl_format("%s/%s", model->folder, name);
	else if (fl_is_adapter_name(model->name + length))
		path = fl_format("%.*s%s", length, model->name, name);
	if (path && stat(path, &status) == 0 && S_ISREG(status.st_mode))
		return path;
	free(path);
	return NULL;
}

struct side_checksum {
	const struct fl_model *model;
	uint64_t value;
};

static enum fl_code add_to_checksum(void *context, const char *path, const struct stat *status,
				    struct fl_error *err)
{
	struct side_checksum *sum = context;

	if (S_ISDIR(status->st_mode))
		return *fl_path_name(path) == '.' ? FL_NO : FL_OK;
	if (fl_model_has_weights_in(sum->model, path, sum->model->main_part ? NULL : sum->model))
		return FL_OK;

	char *whole = fl_format("%s/%s", sum->model->folder, path);
	struct stat target;
	uint64_t contents = 0;
	int fd = -1;
	enum fl_code code = stat(whole, &target) == 0 && !S_ISREG(target.st_mode) ?
				    fl_fail(err, FL_EDATA, "%s: not a regular file", whole) :
				    fl_open_input(whole, &fd, err);

	if (code == FL_OK)
		code = fl_checksum_fd(fd, whole, &contents, err);
	sum->value = fl_checksum(path, strlen(path), sum->value + contents);
	fl_close(&fd);
	free(whole);
	return code;
}

enum fl_code fl_model_side_checksum(const struct fl_model *model, uint64_t *checksum,
				    struct fl_error *err)
{
	struct side_checksum sum = { model };

	if (model->folder)
		FL_TRY(fl_folder_walk(model->folder, add_to_checksum, &sum, err));
	*checksum = sum.value;
	return FL_OK;
}
