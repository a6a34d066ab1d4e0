/* Reading a Hugging Face folder. Its weights come in parts, each one file or shards and an index.
 * The tensors of a sub-folder have its path before their names, as in unet/conv_in.weight. */
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "model/format.h"
#include "model/json.h"

/* Opening a named pipe would wait for ever. */
static enum fl_code check_regular(const char *path, struct fl_error *err)
{
	struct stat status;

	if (stat(path, &status) != 0)
		return fl_fail_input(err, "%s", path);
	return S_ISREG(status.st_mode) ? FL_OK : fl_fail(err, FL_EDATA, "%s: not a file", path);
}

static enum fl_code scan_shard(struct fl_scan *scan, const char *name, struct fl_error *err)
{
	char *path = fl_format("%s/%s%s", scan->model->folder, scan->prefix, name);
	const struct fl_format *format;
	enum fl_code code = check_regular(path, err);

	if (code == FL_OK)
		code = fl_scan_open(scan, path, &format, err);
	if (code == FL_OK && format != &fl_safetensors_format && format != &fl_torch_format)
		code = fl_fail(err, FL_EDATA, "%s: neither safetensors nor a PyTorch checkpoint",
			       path);
	if (code == FL_OK)
		code = format->scan(scan, err);
	free(path);
	return code;
}

/* `shards` has room for a name for each tensor. */
static enum fl_code scan_shards(struct fl_scan *scan, const char *index, json_t *map,
				const char **shards, struct fl_error *err)
{
	const char *tensor;
	size_t count = 0;
	json_t *value;

	json_object_foreach(map, tensor, value)
	{
		const char *shard = shards[count++] = json_string_value(value);

		if (!shard || !*shard || *shard == '.' || strchr(shard, '/'))
			return fl_fail(
				err, FL_EDATA,
				"%s: tensor %s: \"%s\" is not the name of a file beside the index",
				index, tensor, shard ? shard : "");
	}
	qsort(shards, count, sizeof(*shards), fl_text_compare);
	for (size_t i = 0; i < count; i++)
		if (i == 0 || !fl_text_is(shards[i], shards[i - 1]))
			FL_TRY(scan_shard(scan, shards[i], err));
	return FL_OK;
}

/* Check that the index lists exactly the tensors from number `first` on. This empties `map`. */
static enum fl_code match_index(const struct fl_scan *scan, size_t first, const char *index,
				json_t *map, struct fl_error *err)
{
	for (size_t i = first; i < scan->layout.count; i++) {
		const char *tensor = scan->layout.tensors[i].name + strlen(scan->prefix);
		const char *shard = fl_path_name(scan->model->files[scan->found[i].file].name);

		if (!fl_text_is(json_string_value(json_object_get(map, tensor)), shard))
			return fl_fail(err, FL_EDATA, "%s: it does not list tensor %s of %s", index,
				       tensor, shard);
		json_object_del(map, tensor);
	}

	void *missing = json_object_iter(map);

	if (!missing)
		return FL_OK;
	return fl_fail(err, FL_EDATA, "%s: tensor %s is not in %s", index,
		       json_object_iter_key(missing),
		       json_string_value(json_object_iter_value(missing)));
}

struct index {
	char *path;
	json_t *map;
};

static enum fl_code take_map(void *context, const char *key, json_t *value, struct fl_error *err)
{
	struct index *index = context;

	if (!fl_text_is(key, "weight_map"))
		return FL_OK;
	if (index->map)
		return fl_fail(err, FL_EDATA, "%s: weight_map appears twice", index->path);
	index->map = json_incref(value);
	return FL_OK;
}

static enum fl_code read_index(struct index *index, struct fl_error *err)
{
	struct fl_file file = { 0 };
	enum fl_code code = check_regular(index->path, err);

	if (code == FL_OK)
		code = fl_file_open(&file, index->path, err);
	if (code == FL_OK)
		code = fl_json_read(&file, 0, file.size, "index", take_map, index, err);
	if (code == FL_OK && !json_is_object(index->map))
		code = fl_fail(err, FL_EDATA, "%s: the index has no weight_map", index->path);
	fl_file_close(&file);
	return code;
}

static enum fl_code scan_index(struct fl_scan *scan, const char *path, struct fl_error *err)
{
	const size_t first = scan->layout.count;
	struct index index = { fl_format("%s/%s", scan->model->folder, path) };
	enum fl_code code = read_index(&index, err);
	const char **shards = fl_alloc(json_object_size(index.map), sizeof(*shards));

	if (code == FL_OK)
		code = scan_shards(scan, index.path, index.map, shards, err);
	if (code == FL_OK)
		code = match_index(scan, first, index.path, index.map, err);
	free(shards);
	json_decref(index.map);
	free(index.path);
	return code;
}

static enum fl_code scan_part(struct fl_scan *scan, struct fl_folder_part *part,
			      struct fl_error *err)
{
	const struct fl_model *model = scan->model;
	const char *name = fl_path_name(part->path);
	char *prefix = fl_strndup(part->path, (size_t)fl_subfolder_length(part->path));

	scan->prefix = prefix;
	scan->is_optional = model->main_part && part != model->main_part;
	part->first_file = (uint32_t)model->file_count;

	const enum fl_code code = fl_is_index_name(name) ? scan_index(scan, part->path, err) :
							   scan_shard(scan, name, err);

	part->file_count = (uint32_t)model->file_count - part->first_file;
	scan->prefix = NULL;
	free(prefix);
	return code;
}

static enum fl_code scan_folder(struct fl_scan *scan, struct fl_error *err)
{
	FL_TRY(fl_find_folder_parts(scan, err));
	for (size_t i = 0; i < scan->model->part_count; i++)
		FL_TRY(scan_part(scan, &scan->model->parts[i], err));
	return FL_OK;
}

const struct fl_format fl_folder_format = {
	.name = "folder",
	.extensions = { "/" },
	.has_metadata = true,
	.scan = scan_folder,
	.begin = fl_folder_begin,
};
