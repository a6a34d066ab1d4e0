/* The side files of a model's folder, beside its weights: configuration, tokenizer, model card. */
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "model/format.h"

static bool is_weights_file(const char *path)
{
	static const char *const endings[] = { ".safetensors", ".index.json", ".bin", ".pt",
					       ".pth",	       ".ckpt",	      ".h5",  ".msgpack",
					       ".onnx",	       ".onnx_data",  ".ot",  ".gguf",
					       ".tflite" };

	for (size_t i = 0; i < FL_COUNT(endings); i++)
		if (fl_text_ends(path, endings[i]))
			return true;
	return false;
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

static enum fl_code copy_file(const char *from, const char *to, const char *to_name,
			      struct fl_error *err)
{
	char *parent = fl_path_parent(to);
	const enum fl_code code = fl_make_folders(parent, false, err);

	free(parent);
	return code == FL_OK ? fl_copy_file(from, to, to_name, err) : code;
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
		return copy_file(from, to, output->name, err);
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
	else if (!S_ISDIR(status->st_mode) && !fl_text_is(path, like->index_name) &&
		 !fl_model_is_at(like, from))
		code = copy_or_warn(output, from, to, S_ISLNK(status->st_mode), err);
	free(from);
	free(to);
	return code;
}

enum fl_code fl_copy_side_files(const struct fl_model_output *output, struct fl_error *err)
{
	return fl_folder_walk(output->like->folder, copy_entry, (void *)output, err);
}
