/* Writing a model. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "model/format.h"
#include "model/zip/writer.h"

static bool may_become_folder(const char *path)
{
	struct stat status;

	return !fl_is_stdout(path) && (stat(path, &status) != 0 || S_ISDIR(status.st_mode));
}

static const struct fl_format *format_for(const char *path,
					  const struct fl_model_output_options *options)
{
	const struct fl_model *like = options->like;
	const struct fl_format *named = fl_format_of_path(path, NULL);
	const struct fl_format *usual =
		like ? like->format : fl_format_named(options->usual_format);

	/* .bin means PyTorch only by custom, so a raw or .bin input keeps its own format. */
	if (like && fl_text_ends(path, ".bin") &&
	    (like->format == &fl_raw_format || fl_text_ends(like->name, ".bin")))
		named = NULL;
	if (named)
		return named;
	if (usual && (usual != &fl_folder_format || may_become_folder(path)))
		return usual;
	return &fl_safetensors_format;
}

/* Refuse the extension of a format that flpipe cannot write, unless the input has it too. */
static enum fl_code check_name(const char *path, const struct fl_model *like, struct fl_error *err)
{
	static const char *const foreign[] = { ".onnx",	  ".h5",  ".hdf5", ".keras",  ".gguf",
					       ".tflite", ".pb",  ".pkl",  ".joblib", ".msgpack",
					       ".mat",	  ".zip", ".gz" };
	const char *extension = strrchr(path, '.');

	for (size_t i = 0; extension && i < FL_COUNT(foreign); i++)
		if (strcasecmp(extension, foreign[i]) == 0 &&
		    !(like && fl_text_ends(like->name, extension)))
			return fl_fail(
				err, FL_EUSAGE,
				"%s: flpipe writes no %s files; use .safetensors, .npz or .pt",
				path, extension);
	return FL_OK;
}

static enum fl_code choose_format(struct fl_model_output *output, const char *path,
				  const struct fl_model_output_options *options,
				  struct fl_error *err)
{
	const struct fl_format *format = output->format =
		options->format ? fl_format_named(options->format) : format_for(path, options);

	if (!format)
		return fl_fail(err, FL_EUSAGE, "%s: unknown format", options->format);
	if (!options->format)
		FL_TRY(check_name(path, options->like, err));
	if (format == &fl_folder_format && fl_is_stdout(path))
		return fl_fail(err, FL_EUSAGE, "standard output: a folder needs a name");
	if (!format->is_text && fl_is_stdout(path) && isatty(STDOUT_FILENO))
		return fl_fail(
			err, FL_EUSAGE,
			"standard output: a terminal cannot show a model in %s format; name a file",
			format->name);
	if (format->has_one_tensor && output->layout->count != 1)
		return fl_fail(
			err, FL_EUSAGE,
			"%s: %s format holds one tensor, and this model has %zu; use .safetensors, .npz or .pt",
			output->name, format->name, output->layout->count);
	if (format->is_text && fl_dtype_is_opaque(output->layout->tensors->dtype))
		return fl_fail(err, FL_EDATA, "%s: text cannot hold type %s; use .safetensors",
			       output->name, fl_dtype_name(output->layout->tensors->dtype));
	if (options->metadata_count && !format->has_metadata)
		return fl_fail(err, FL_EUSAGE, "%s: %s format has no metadata; use .safetensors",
			       output->name, format->name);
	return FL_OK;
}

static void collect_metadata(struct fl_model_output *output,
			     const struct fl_model_output_options *options)
{
	const struct fl_model *like = options->like;

	output->metadata = json_object();
	/* Some loaders of PyTorch models require format=pt in the metadata. */
	if (output->format == &fl_folder_format || (like && like->format == &fl_torch_format))
		json_object_set_new(output->metadata, "format", json_string("pt"));
	if (like)
		json_object_update(
			output->metadata,
			(options->metadata_like ? options->metadata_like : like)->metadata);
	for (size_t i = 0; i < options->metadata_count; i++)
		json_object_set_new(output->metadata, options->metadata[i].key,
				    json_string(options->metadata[i].value));
}

static enum fl_code open_target(struct fl_model_output *output, const char *path, unsigned flags,
				struct fl_error *err)
{
	if (output->format == &fl_folder_format)
		return fl_folder_output_open(&output->folder, path, flags, err);
	FL_TRY(fl_output_open(&output->file, path, flags, err));
	output->files = fl_alloc(1, sizeof(*output->files));
	output->files[output->file_count++] = (struct fl_file){
		.name = fl_strdup(output->name),
		.fd = fcntl(output->file.fd, F_DUPFD_CLOEXEC, 3),
	};
	return output->files[0].fd < 0 ? fl_fail_errno(err, "%s", output->name) : FL_OK;
}

static bool have_same_names(const struct fl_layout *a, const struct fl_layout *b)
{
	size_t i = 0;

	while (i < a->count && i < b->count && fl_text_is(a->tensors[i].name, b->tensors[i].name))
		i++;
	return i == a->count && i == b->count;
}

static void find_origins(struct fl_model_output *output, const size_t *given)
{
	output->has_like_names = have_same_names(output->layout, fl_model_layout(output->like));
	if (!given && !output->has_like_names)
		return;
	output->origins = fl_alloc(output->layout->count, sizeof(*output->origins));
	for (size_t i = 0; i < output->layout->count; i++)
		output->origins[i] = given ? given[i] : i;
}

/* Tie each tensor to the one before it that has the same storage in `like`, if it may stay so. */
static void keep_ties(struct fl_model_output *output, const struct fl_model_output_options *options)
{
	const struct fl_tensor *tensors = output->layout->tensors;
	const struct fl_tensor **latest =
		fl_alloc(fl_model_layout(output->like)->count, sizeof(void *));

	for (size_t i = 0; i < output->layout->count; i++) {
		const size_t storage = output->like->shared->places[output->origins[i]].storage;
		const struct fl_tensor *tied = latest[storage];

		if (tied && tied->dtype == tensors[i].dtype &&
		    fl_tensor_same_shape(tied, &tensors[i]) &&
		    options->stay_tied(options->context, (size_t)(tied - tensors), i)) {
			output->next_tied[tied - tensors] = (uint32_t)i;
			output->places[i].storage = output->places[tied - tensors].storage;
		}
		latest[storage] = &tensors[i];
	}
	free(latest);
}

static enum fl_code begin(struct fl_model_output *output, const char *path,
			  const struct fl_model_output_options *options, struct fl_error *err)
{
	const struct fl_model *like = options->like;

	output->name = fl_strdup(fl_is_stdout(path) ? "standard output" : path);
	output->like = like;
	output->summed_count = 1;
	output->observer = options->observer;
	output->places = fl_alloc(output->layout->count, sizeof(*output->places));
	for (size_t i = 0; i < output->layout->count; i++)
		output->places[i] =
			(struct fl_tensor_place){ .crc = FL_NO_CRC, .storage = (uint32_t)i };
	output->next_tied = fl_alloc(output->layout->count, sizeof(*output->next_tied));
	if (like)
		find_origins(output, options->origins);
	if (like && output->origins && options->stay_tied)
		keep_ties(output, options);
	FL_TRY(choose_format(output, path, options, err));
	collect_metadata(output, options);
	FL_TRY(open_target(output, path, options->flags, err));
	FL_TRY(output->format->begin(output, err));
	if (!output->zip)
		return FL_OK;
	return fl_output_lay_out(output->files, NULL, fl_zip_writer_size(output->zip), err);
}

enum fl_code fl_model_create(struct fl_model_output **output, const char *path,
			     const struct fl_layout *layout,
			     const struct fl_model_output_options *options, struct fl_error *err)
{
	static const struct fl_model_output_options defaults;

	*output = fl_alloc(1, sizeof(**output));
	(*output)->layout = layout;

	const enum fl_code code =
		begin(*output, path ? path : "-", options ? options : &defaults, err);

	if (code != FL_OK) {
		fl_model_output_close(*output);
		*output = NULL;
	}
	return code;
}

static int by_order_in_like(const void *a, const void *b, void *context)
{
	const struct fl_model_output *output = context;
	const struct fl_tensor_place *places = output->like->shared->places;

	return (int)places[output->origins[*(const size_t *)a]].order -
	       (int)places[output->origins[*(const size_t *)b]].order;
}

size_t *fl_output_order(const struct fl_model_output *output)
{
	size_t *order = fl_alloc(output->layout->count, sizeof(*order));

	for (size_t i = 0; i < output->layout->count; i++)
		order[i] = i;
	if (output->origins)
		qsort_r(order, output->layout->count, sizeof(*order), by_order_in_like,
			(void *)output);
	return order;
}

enum fl_code fl_output_lay_out(struct fl_file *file, const struct fl_buffer *head, uint64_t size,
			       struct fl_error *err)
{
	file->size = size;
	if (size > 0 && TEMP_FAILURE_RETRY(fallocate(file->fd, 0, 0, (off_t)size)) != 0 &&
	    (errno == ENOSPC || errno == EDQUOT || ftruncate(file->fd, (off_t)size) != 0))
		return fl_fail_errno(err, "%s", file->name);
	return head ? fl_pwrite_all(file->fd, file->name, head->data, head->size, 0, err) : FL_OK;
}

static enum fl_code write_range(struct fl_model_output *output, size_t tensor, uint64_t first,
				size_t count, const void *elements, struct fl_error *err)
{
	const struct fl_tensor_place *place = &output->places[tensor];
	const struct fl_file *file =
		place->file == FL_SCRATCH ? &output->scratch : &output->files[place->file];
	const size_t width = fl_dtype_size(output->layout->tensors[tensor].dtype);
	const uint64_t offset = place->offset + first * width;

	if (place->crc != FL_NO_CRC)
		fl_crc_note_write(fl_zip_writer_crc(output->zip, place->crc), offset, elements,
				  count * width);
	return fl_pwrite_all(file->fd, file->name, elements, count * width, offset, err);
}

enum fl_code fl_model_write(struct fl_model_output *output, size_t tensor, uint64_t first,
			    size_t count, const void *elements, struct fl_error *err)
{
	const struct fl_layout *layout = output->layout;

	FL_TRY(fl_range_check(tensor, tensor < layout->count ? layout->tensors[tensor].count : 0,
			      first, count, err));
	if (count == 0 || output->places[tensor].storage != tensor)
		return FL_OK;
	do
		FL_TRY(write_range(output, tensor, first, count, elements, err));
	while (!output->format->shares_storage && (tensor = output->next_tied[tensor]));
	return FL_OK;
}

static enum fl_code finish(struct fl_model_output *output, struct fl_error *err)
{
	if (output->is_finished)
		return FL_OK;
	if (output->format->finish)
		FL_TRY(output->format->finish(output, err));
	if (output->zip)
		FL_TRY(fl_zip_writer_finish(output->zip, output->files, err));
	output->is_finished = true;
	return FL_OK;
}

enum fl_code fl_model_output_checksum(struct fl_model_output *output, uint64_t *checksum,
				      struct fl_error *err)
{
	FL_TRY(finish(output, err));
	return fl_files_checksum(output->files + output->first_summed, output->summed_count,
				 checksum, err);
}

enum fl_code fl_model_commit(struct fl_model_output *output, struct fl_error *err)
{
	FL_TRY(finish(output, err));
	if (output->format != &fl_folder_format)
		return fl_output_commit(&output->file, err);
	for (size_t i = 0; i < output->file_count; i++)
		FL_TRY(fl_flush(output->files[i].fd, output->files[i].name, false, err));
	return fl_folder_output_commit(&output->folder, err);
}

void fl_model_output_close(struct fl_model_output *output)
{
	if (!output)
		return;
	for (size_t i = 0; i < output->file_count; i++)
		fl_file_close(&output->files[i]);
	fl_file_close(&output->scratch);
	fl_output_close(&output->file);
	fl_folder_output_close(&output->folder);
	fl_zip_writer_free(output->zip);
	json_decref(output->metadata);
	free(output->files);
	free(output->places);
	free(output->origins);
	free(output->next_tied);
	free(output->prefix_lengths);
	free(output->name);
	free(output);
}
