/* safetensors: the size of a JSON header, the header, then data that the tensors tile exactly. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "model/bytes.h"
#include "model/format.h"
#include "model/json.h"

#define METADATA "__metadata__"
#define SIZE_FIELD 8

struct entry {
	char *name;
	enum fl_dtype dtype;
	unsigned rank;
	uint64_t *shape;
	uint64_t range[2]; /* From the start of the data. */
};

struct reading {
	struct fl_scan *scan;
	bool has_metadata;
	struct entry *entries;
	size_t count, capacity;
};

static bool recognise(const struct fl_scan *scan)
{
	const char *header = (const char *)scan->head + SIZE_FIELD;

	header += strspn(header, " \t\r\n");
	return fl_get_le(scan->head, SIZE_FIELD) <= FL_JSON_MAX && header[0] == '{' && header[1] &&
	       strchr("\"} \t\r\n", header[1]);
}

static bool read_sizes(const json_t *array, uint64_t *sizes)
{
	if (!json_is_array(array))
		return false;
	for (size_t i = 0; i < json_array_size(array); i++) {
		const json_t *size = json_array_get(array, i);

		if (!json_is_integer(size) || json_integer_value(size) < 0)
			return false;
		sizes[i] = (uint64_t)json_integer_value(size);
	}
	return true;
}

static enum fl_code refuse(const struct fl_scan *scan, const char *tensor, const char *fault,
			   struct fl_error *err)
{
	return fl_fail(err, FL_EDATA, "%s: tensor %s %s", scan->file->name, tensor, fault);
}

/* If several shards have a key, the first shard's value is kept. */
static enum fl_code read_metadata(struct fl_scan *scan, json_t *metadata, struct fl_error *err)
{
	bool is_valid = json_is_object(metadata) || json_is_null(metadata);
	const char *key;
	json_t *value;

	json_object_foreach(metadata, key, value) is_valid = is_valid && json_is_string(value);
	if (!is_valid)
		return fl_fail(err, FL_EDATA, "%s: %s must map names to strings", scan->file->name,
			       METADATA);
	if (scan->model->metadata)
		json_object_update_missing(scan->model->metadata, metadata);
	else if (json_is_object(metadata))
		scan->model->metadata = json_incref(metadata);
	return FL_OK;
}

/* Fill all of `entry` but its name. entry->shape must have room for FL_RANK_MAX sizes. */
static enum fl_code describe(const struct fl_scan *scan, const char *name, json_t *description,
			     struct entry *entry, struct fl_error *err)
{
	const char *type = json_string_value(json_object_get(description, "dtype"));
	const json_t *sizes = json_object_get(description, "shape");
	const json_t *range = json_object_get(description, "data_offsets");

	if (json_array_size(range) != 2 || !read_sizes(range, entry->range) ||
	    entry->range[0] > entry->range[1])
		return refuse(scan, name, "has no valid data_offsets", err);
	if (json_array_size(sizes) > FL_RANK_MAX)
		return fl_fail(err, FL_EDATA, "%s: tensor %s has over %d dimensions",
			       scan->file->name, name, FL_RANK_MAX);
	if (!type || !read_sizes(sizes, entry->shape))
		return refuse(scan, name, "has no valid dtype and shape", err);
	if (!fl_dtype_parse_stored(type, &entry->dtype))
		return fl_fail(err, FL_EDATA, "%s: tensor %s has type %s, which is not supported",
			       scan->file->name, name, type);
	entry->rank = (unsigned)json_array_size(sizes);
	return FL_OK;
}

static enum fl_code read_entry(void *context, const char *name, json_t *value, struct fl_error *err)
{
	struct reading *reading = context;
	const char *file = reading->scan->file->name;
	uint64_t shape[FL_RANK_MAX];
	struct entry entry = { .shape = shape };

	if (fl_text_is(name, METADATA)) {
		if (reading->has_metadata)
			return fl_fail(err, FL_EDATA, "%s: %s appears twice", file, METADATA);
		reading->has_metadata = true;
		return read_metadata(reading->scan, value, err);
	}
	if (reading->count == FL_TENSORS_MAX)
		return fl_fail(err, FL_EDATA, "%s: more than %d tensors", file, FL_TENSORS_MAX);
	FL_TRY(describe(reading->scan, name, value, &entry, err));
	entry.name = fl_strdup(name);
	entry.shape =
		memcpy(fl_alloc(entry.rank, sizeof(*shape)), shape, entry.rank * sizeof(*shape));
	reading->entries =
		fl_grow(reading->entries, &reading->capacity, reading->count + 1, sizeof(entry));
	reading->entries[reading->count++] = entry;
	return FL_OK;
}

static int by_range(const void *a, const void *b)
{
	const struct entry *x = a, *y = b;

	for (int i = 0; i < 2; i++)
		if (x->range[i] != y->range[i])
			return x->range[i] < y->range[i] ? -1 : 1;
	return strcmp(x->name, y->name);
}

static enum fl_code add_entry(struct fl_scan *scan, const struct entry *entry, uint64_t data,
			      struct fl_error *err)
{
	const uint64_t given = entry->range[1] - entry->range[0], before = scan->layout.bytes;

	FL_TRY(fl_scan_add(scan, entry->name, entry->dtype, entry->rank, entry->shape,
			   (struct fl_found_tensor){ .offset = data + entry->range[0] }, err));
	if (scan->layout.bytes - before == given)
		return FL_OK;
	return fl_fail(err, FL_EDATA, "%s: tensor %s has %ju bytes, but its shape needs %ju",
		       scan->file->name, entry->name, (uintmax_t)given,
		       (uintmax_t)(scan->layout.bytes - before));
}

static enum fl_code add_entries(struct fl_scan *scan, struct entry *entries, size_t count,
				uint64_t data, struct fl_error *err)
{
	uint64_t end = 0;

	if (count > 0)
		qsort(entries, count, sizeof(*entries), by_range);
	for (size_t i = 0; i < count; end = entries[i++].range[1]) {
		if (entries[i].range[0] != end)
			return refuse(scan, entries[i].name,
				      entries[i].range[0] < end ? "overlaps another" :
								  "follows a hole in the data",
				      err);
		FL_TRY(add_entry(scan, &entries[i], data, err));
	}
	if (data + end == scan->file->size)
		return FL_OK;
	return fl_fail(err, FL_EDATA, "%s: %ju stray bytes follow the last tensor",
		       scan->file->name, (uintmax_t)(scan->file->size - data - end));
}

static enum fl_code scan_file(struct fl_scan *scan, struct fl_error *err)
{
	const uint64_t header_size = fl_get_le(scan->head, SIZE_FIELD);
	struct reading reading = { scan };

	if (scan->head_size >= SIZE_FIELD + 1 && !strchr("{ \t\r\n", scan->head[SIZE_FIELD]))
		return fl_fail(err, FL_EDATA, "%s: not a safetensors file", scan->file->name);
	if (scan->head_size <= SIZE_FIELD)
		return fl_fail(err, FL_EDATA, "%s: truncated, or not a safetensors file",
			       scan->file->name);

	enum fl_code code = fl_json_read(scan->file, SIZE_FIELD, header_size, "header", read_entry,
					 &reading, err);

	if (code == FL_OK)
		code = add_entries(scan, reading.entries, reading.count, SIZE_FIELD + header_size,
				   err);
	for (size_t i = 0; i < reading.count; i++) {
		free(reading.entries[i].name);
		free(reading.entries[i].shape);
	}
	free(reading.entries);
	return code;
}

static void add_description(struct fl_buffer *header, const char *name,
			    const struct fl_tensor *tensor, uint64_t offset)
{
	char shape[FL_SHAPE_SIZE];

	if (header->size > SIZE_FIELD + 1)
		fl_buffer_add_byte(header, ',');
	fl_put_quoted(header, name);
	fl_buffer_printf(header, ":{\"dtype\":\"%s\",\"shape\":%s,\"data_offsets\":[%ju,%ju]}",
			 fl_dtype_name(tensor->dtype), fl_print_shape(shape, tensor),
			 (uintmax_t)offset, (uintmax_t)(offset + fl_tensor_bytes(tensor)));
}

/* Wider types come first, which aligns every tensor without padding. Returns the data's size. */
static uint64_t build_header(struct fl_model_output *output, uint32_t file,
			     struct fl_buffer *header)
{
	const struct fl_layout *layout = output->layout;
	uint64_t size = 0;

	fl_add_le(header, 0, SIZE_FIELD);
	fl_buffer_add_byte(header, '{');
	if (json_object_size(output->metadata) > 0) {
		fl_buffer_add_text(header, "\"" METADATA "\":");
		fl_json_add(header, output->metadata, JSON_COMPACT | JSON_SORT_KEYS);
	}
	for (size_t width = 8; width > 0; width /= 2)
		for (size_t i = 0; i < layout->count; i++)
			if (output->places[i].file == file &&
			    fl_dtype_size(layout->tensors[i].dtype) == width) {
				add_description(header, fl_stored_name(output, i),
						&layout->tensors[i], size);
				output->places[i].offset = size;
				size += fl_tensor_bytes(&layout->tensors[i]);
			}
	fl_buffer_add_byte(header, '}');
	while (header->size % 8)
		fl_buffer_add_byte(header, ' ');
	memcpy(header->data, &(uint64_t){ header->size - SIZE_FIELD }, SIZE_FIELD);
	return size;
}

enum fl_code fl_safetensors_begin_file(struct fl_model_output *output, uint32_t file,
				       struct fl_error *err)
{
	struct fl_buffer header = { 0 };
	const uint64_t data_size = build_header(output, file, &header);
	enum fl_code code;

	for (size_t i = 0; i < output->layout->count; i++)
		if (output->places[i].file == file)
			output->places[i].offset += header.size;
	if (fl_layout_find(output->layout, METADATA))
		code = fl_fail(err, FL_EDATA, "%s: safetensors reserves the name of tensor %s",
			       output->name, METADATA);
	else if (header.size - SIZE_FIELD > FL_JSON_MAX)
		code = fl_fail(err, FL_EDATA, "%s: its header would be over %d bytes", output->name,
			       FL_JSON_MAX);
	else
		code = fl_output_lay_out(&output->files[file], &header, header.size + data_size,
					 err);
	fl_buffer_free(&header);
	return code;
}

static size_t json_size(const json_t *value)
{
	return json_dumpb(value, NULL, 0, JSON_ENCODE_ANY);
}

enum fl_code fl_model_output_amend(struct fl_model_output *output, const char *key,
				   const char *value, struct fl_error *err)
{
	json_t *old = json_object_get(output->metadata, key), *new = json_string(value);
	const bool fits =
		output->format->has_metadata && old && new &&json_size(old) == json_size(new);

	json_decref(new);
	if (!fits)
		return fl_fail(err, FL_EUSAGE, "%s: its metadata has no room for %s", output->name,
			       key);
	json_object_set_new(output->metadata, key, json_string(value));
	for (uint32_t file = 0; file < output->file_count; file++)
		FL_TRY(fl_safetensors_begin_file(output, file, err));
	return FL_OK;
}

static enum fl_code begin(struct fl_model_output *output, struct fl_error *err)
{
	return fl_safetensors_begin_file(output, 0, err);
}

const struct fl_format fl_safetensors_format = {
	.name = "safetensors",
	.extensions = { ".safetensors" },
	.has_metadata = true,
	.recognise = recognise,
	.scan = scan_file,
	.begin = begin,
};
