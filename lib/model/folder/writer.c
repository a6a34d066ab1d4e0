/* Writing a Hugging Face folder, with the parts and shards of the model that it is like. */
#include <fcntl.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "model/format.h"
#include "model/json.h"

#define SAFETENSORS ".safetensors"
#define USUAL_NAME "model" SAFETENSORS

/* Where a file of a part goes. Weights are always written as safetensors, so pytorch_model-X.bin
 * becomes model-X.safetensors. */
static char *written_path(const struct fl_folder_part *part, const char *name)
{
	const char *bin = strstr(name, SAFETENSORS) ? NULL : strstr(name, ".bin");
	const int length = fl_subfolder_length(part->path);

	if (!bin)
		return fl_format("%.*s%s", length, part->path, name);
	if (fl_text_starts(name, "pytorch_"))
		name += strlen("pytorch_");
	return fl_format("%.*s%.*s%s%s", length, part->path, (int)(bin - name), name, SAFETENSORS,
			 bin + strlen(".bin"));
}

/* `flags` is O_EXCL, or O_TRUNC to replace a file. */
static enum fl_code create_file(const struct fl_model_output *output, const char *path, int flags,
				struct fl_file *file, struct fl_error *err)
{
	char *staged = fl_format("%s/%s", output->folder.staging, path),
	     *parent = fl_path_parent(staged);
	enum fl_code code = fl_make_folders(parent, false, err);

	file->name =
		fl_format("%s%s%s", output->name, fl_text_ends(output->name, "/") ? "" : "/", path);
	file->fd = code == FL_OK ? open(staged, O_RDWR | O_CREAT | O_CLOEXEC | flags, 0666) : -1;
	if (code == FL_OK && file->fd < 0)
		code = fl_fail_errno(err, "%s", file->name);
	free(parent);
	free(staged);
	return code;
}

enum fl_code fl_model_output_put_side(struct fl_model_output *output, const char *name,
				      const struct fl_buffer *contents, struct fl_error *err)
{
	struct fl_file file = { 0 };
	enum fl_code code = output->format == &fl_folder_format ?
				    create_file(output, name, O_TRUNC, &file, err) :
				    FL_NO;

	if (code == FL_OK)
		code = fl_output_lay_out(&file, contents, contents->size, err);
	if (code == FL_OK)
		code = fl_flush(file.fd, file.name, false, err);
	fl_file_close(&file);
	return code;
}

static enum fl_code write_index(struct fl_model_output *output, const struct fl_folder_part *part,
				struct fl_error *err)
{
	json_t *map = json_object();
	struct fl_buffer text = { 0 };
	uint64_t size = 0;

	for (size_t i = 0; i < output->layout->count; i++) {
		const uint32_t file = output->places[i].file;

		if (file < part->first_file || file >= part->first_file + part->file_count)
			continue;
		json_object_set_new(map, fl_stored_name(output, i),
				    json_string(fl_path_name(output->files[file].name)));
		size += fl_tensor_bytes(&output->layout->tensors[i]);
	}

	json_t *root = json_pack("{s{sI}so}", "metadata", "total_size", (json_int_t)size,
				 "weight_map", map);

	fl_json_add(&text, root, JSON_INDENT(2) | JSON_SORT_KEYS);
	fl_buffer_add_byte(&text, '\n');

	const enum fl_code code = fl_model_output_put_side(output, part->path, &text, err);

	fl_buffer_free(&text);
	json_decref(root);
	return code;
}

static enum fl_code begin_file(struct fl_model_output *output, const char *path,
			       struct fl_error *err)
{
	const uint32_t file = (uint32_t)output->file_count++;

	FL_TRY(create_file(output, path, O_EXCL, &output->files[file], err));
	return fl_safetensors_begin_file(output, file, err);
}

/* Give the next file the tensors that come from like's file `source`. False if there are none. */
static bool claim_tensors(struct fl_model_output *output, const struct fl_folder_part *part,
			  uint32_t source)
{
	const size_t length = (size_t)fl_subfolder_length(part->path);
	bool has_any = false;

	for (size_t i = 0; i < output->layout->count; i++)
		if (output->like->shared->places[output->origins[i]].source_file == source) {
			output->places[i].file = (uint32_t)output->file_count;
			if (strncmp(output->layout->tensors[i].name, part->path, length) == 0)
				output->prefix_lengths[i] = length;
			has_any = true;
		}
	return has_any;
}

static enum fl_code begin_part(struct fl_model_output *output, const struct fl_folder_part *source,
			       struct fl_folder_part *part, struct fl_error *err)
{
	enum fl_code code = FL_OK;

	*part = (struct fl_folder_part){ written_path(source, fl_path_name(source->path)),
					 (uint32_t)output->file_count };
	for (uint32_t i = 0; code == FL_OK && i < source->file_count; i++) {
		const uint32_t file = source->first_file + i;
		char *path = written_path(source, fl_path_name(output->like->files[file].name));

		if (claim_tensors(output, source, file))
			code = begin_file(output, path, err);
		free(path);
	}
	part->file_count = (uint32_t)output->file_count - part->first_file;
	if (code == FL_OK && part->file_count && fl_is_index_name(fl_path_name(part->path)))
		code = write_index(output, part, err);
	return code;
}

static enum fl_code begin_parts(struct fl_model_output *output, struct fl_error *err)
{
	const struct fl_model *like = output->like;
	struct fl_folder_part *parts = fl_alloc(like->part_count, sizeof(*parts));
	enum fl_code code = FL_OK;
	size_t count = 0;

	output->prefix_lengths = fl_alloc(output->layout->count, sizeof(*output->prefix_lengths));
	for (size_t i = 0; i < output->layout->count; i++)
		output->places[i].file = FL_SCRATCH; /* No file has claimed it yet. */
	for (size_t i = 0; code == FL_OK && i < like->part_count; i++) {
		code = begin_part(output, &like->parts[i], &parts[count], err);
		if (parts[count].file_count)
			count++;
		else
			free(parts[count].path);
	}

	const struct fl_folder_part *main = fl_main_part(parts, count);

	output->first_summed = main ? main->first_file : 0;
	output->summed_count = main ? main->file_count : output->file_count;
	while (count > 0)
		free(parts[--count].path);
	free(parts);
	return code == FL_OK ? fl_copy_side_files(output, err) : code;
}

/* Whether a file holds an earlier result's weights, which may have been split differently. */
static bool is_old_shard(const struct fl_folder_output *output, const char *path)
{
	return fl_text_starts(path, "model") && !strchr(path, '/') &&
	       (fl_text_is(path, USUAL_NAME) || fl_is_index_name(path) ||
		(fl_is_shard_name(path) && fl_text_ends(path, SAFETENSORS)));
}

enum fl_code fl_folder_begin(struct fl_model_output *output, struct fl_error *err)
{
	const bool has_parts = output->origins && output->like->folder;

	output->files = fl_alloc(has_parts ? output->like->file_count : 1, sizeof(*output->files));
	FL_TRY(has_parts ? begin_parts(output, err) : begin_file(output, USUAL_NAME, err));
	output->folder.may_drop = is_old_shard;
	return fl_folder_output_check(&output->folder, err);
}
