/* A Hugging Face folder: one file of weights, or shards and an index, among side files. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "model/format.h"
#include "model/json.h"

#define INDEX ".index.json"
#define SAFETENSORS ".safetensors"
#define USUAL_NAME "model" SAFETENSORS

/* The search for a folder's weights or index. The lowest rank wins, and a tie for it is refused. */
struct search {
	int rank;
	char *name, *tied;
};

bool fl_is_shard_name(const char *name)
{
	return strstr(name, "-of-0") != NULL;
}

static int rank_of(const char *name)
{
	static const char *const usual[] = { USUAL_NAME, USUAL_NAME INDEX };

	for (int i = 0; i < (int)FL_COUNT(usual); i++)
		if (fl_text_is(name, usual[i]))
			return 1 + i;
	if (fl_text_ends(name, SAFETENSORS INDEX))
		return 3;
	if (fl_text_ends(name, SAFETENSORS))
		return 4;
	if (fl_text_ends(name, "model.bin"))
		return 5;
	return fl_text_ends(name, "model.bin" INDEX) ? 6 : 0;
}

static enum fl_code consider(void *context, const char *name, const struct stat *status,
			     struct fl_error *err)
{
	struct search *search = context;
	const int rank = S_ISDIR(status->st_mode) || *name == '.' ? 0 : rank_of(name);

	if (rank && rank == search->rank && !search->tied) {
		search->tied = fl_strdup(name);
	} else if (rank && (!search->rank || rank < search->rank)) {
		free(search->name);
		free(search->tied);
		*search = (struct search){ rank, fl_strdup(name) };
	}
	return FL_NO;
}

static enum fl_code find_weights(const struct fl_model *model, char **name, struct fl_error *err)
{
	struct search search = { 0 };
	enum fl_code code = fl_folder_walk(model->folder, consider, &search, err);

	if (code == FL_OK && !search.name)
		code = fl_fail(err, FL_ENOINPUT, "%s: a folder without %s or %s", model->name,
			       USUAL_NAME, USUAL_NAME INDEX);
	else if (code == FL_OK && search.tied)
		code = fl_fail(err, FL_EDATA, "%s: it holds both %s and %s; name the one to read",
			       model->name, search.name, search.tied);
	else if (code == FL_OK && fl_is_shard_name(search.name))
		code = fl_fail(err, FL_EDATA, "%s: it holds the shard %s, but no index",
			       model->name, search.name);
	free(search.tied);
	*name = search.name;
	return code;
}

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
	char *path = fl_format("%s/%s", scan->model->folder, name);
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

/* Check that the index lists exactly the shards' tensors. This empties `map`. */
static enum fl_code match_index(const struct fl_scan *scan, const char *index, json_t *map,
				struct fl_error *err)
{
	for (size_t i = 0; i < scan->layout.count; i++) {
		const char *tensor = scan->layout.tensors[i].name;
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

static enum fl_code scan_index(struct fl_scan *scan, struct fl_error *err)
{
	struct index index = { fl_format("%s/%s", scan->model->folder, scan->model->index_name) };
	enum fl_code code = read_index(&index, err);
	const char **shards = fl_alloc(json_object_size(index.map), sizeof(*shards));

	if (code == FL_OK)
		code = scan_shards(scan, index.path, index.map, shards, err);
	if (code == FL_OK)
		code = match_index(scan, index.path, index.map, err);
	free(shards);
	json_decref(index.map);
	free(index.path);
	return code;
}

static enum fl_code scan_folder(struct fl_scan *scan, struct fl_error *err)
{
	struct fl_model *model = scan->model;
	enum fl_code code = FL_OK;
	char *name;

	if (fl_text_ends(model->name, INDEX)) {
		model->folder = fl_path_parent(model->name);
		name = fl_strdup(fl_path_name(model->name));
	} else {
		model->folder = fl_strndup(model->name,
					   strlen(model->name) - fl_text_ends(model->name, "/"));
		code = find_weights(model, &name, err);
	}
	if (code == FL_OK && fl_text_ends(name, INDEX)) {
		model->index_name = name;
		return scan_index(scan, err);
	}
	if (code == FL_OK)
		code = scan_shard(scan, name, err);
	free(name);
	return code;
}

/* Shards are always written as safetensors: pytorch_model-X.bin becomes model-X.safetensors. */
static char *written_name(const char *name)
{
	const char *bin = strstr(name, SAFETENSORS) ? NULL : strstr(name, ".bin");

	if (!bin)
		return fl_strdup(name);
	if (fl_text_starts(name, "pytorch_"))
		name += strlen("pytorch_");
	return fl_format("%.*s%s%s", (int)(bin - name), name, SAFETENSORS, bin + strlen(".bin"));
}

static enum fl_code create_file(const struct fl_model_output *output, const char *like_name,
				struct fl_file *file, struct fl_error *err)
{
	char *name = written_name(fl_path_name(like_name));
	char *path = fl_format("%s/%s", output->folder.staging, name);

	file->name =
		fl_format("%s%s%s", output->name, fl_text_ends(output->name, "/") ? "" : "/", name);
	file->fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

	const enum fl_code code = file->fd < 0 ? fl_fail_errno(err, "%s", file->name) : FL_OK;

	free(path);
	free(name);
	return code;
}

static enum fl_code write_index(const struct fl_model_output *output, struct fl_error *err)
{
	const struct fl_layout *layout = output->layout;
	json_t *map = json_object();
	struct fl_buffer text = { 0 };
	struct fl_file file = { 0 };

	for (size_t i = 0; i < layout->count; i++)
		json_object_set_new(
			map, layout->tensors[i].name,
			json_string(fl_path_name(output->files[output->places[i].file].name)));

	json_t *root = json_pack("{s{sI}so}", "metadata", "total_size", (json_int_t)layout->bytes,
				 "weight_map", map);
	enum fl_code code = create_file(output, output->like->index_name, &file, err);

	fl_json_add(&text, root, JSON_INDENT(2));
	fl_buffer_add_byte(&text, '\n');
	if (code == FL_OK)
		code = fl_output_lay_out(&file, &text, text.size, err);
	if (code == FL_OK)
		code = fl_flush(file.fd, file.name, false, err);
	fl_file_close(&file);
	fl_buffer_free(&text);
	json_decref(root);
	return code;
}

/* Whether a file holds an earlier result's weights, which may have been split differently. */
static bool is_old_shard(const char *path)
{
	return fl_text_starts(path, "model") && !strchr(path, '/') &&
	       (fl_text_is(path, USUAL_NAME) || fl_text_is(path, USUAL_NAME INDEX) ||
		(fl_is_shard_name(path) && fl_text_ends(path, SAFETENSORS)));
}

static enum fl_code begin(struct fl_model_output *output, struct fl_error *err)
{
	const struct fl_model *like =
		output->has_like_layout && output->like->folder ? output->like : NULL;

	output->file_count = like ? like->file_count : 1;
	output->files = fl_alloc(output->file_count, sizeof(*output->files));
	for (size_t i = 0; like && i < output->layout->count; i++)
		output->places[i].file = like->shared->places[i].source_file;
	for (uint32_t i = 0; i < output->file_count; i++) {
		FL_TRY(create_file(output, like ? like->files[i].name : USUAL_NAME,
				   &output->files[i], err));
		FL_TRY(fl_safetensors_begin_file(output, i, err));
	}
	if (like && like->index_name)
		FL_TRY(write_index(output, err));
	if (like)
		FL_TRY(fl_copy_side_files(output, err));
	output->folder.may_drop = is_old_shard;
	return fl_folder_output_check(&output->folder, err);
}

const struct fl_format fl_folder_format = {
	.name = "folder",
	.extensions = { "/" },
	.has_metadata = true,
	.scan = scan_folder,
	.begin = begin,
};
