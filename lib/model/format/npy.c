/* .npy: a magic string, a version, the size of a Python dict literal, the literal, the data. */
#include "model/format/npy.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "model/bytes.h"

#define MAGIC "\x93NUMPY"
#define MAGIC_SIZE 6

static const char *const codes[FL_STORED_DTYPE_COUNT] = {
	[FL_F64] = "f8", [FL_F32] = "f4",  [FL_F16] = "f2", [FL_I64] = "i8", [FL_I32] = "i4",
	[FL_I16] = "i2", [FL_I8] = "i1",   [FL_U64] = "u8", [FL_U32] = "u4", [FL_U16] = "u2",
	[FL_U8] = "u1",	 [FL_BOOL] = "b1", [FL_C64] = "c8",
};

struct header {
	size_t size; /* In bytes, from the magic string to the data. */
	char descr[32];
	bool is_fortran, is_structured, is_too_deep;
	unsigned rank;
	uint64_t shape[FL_RANK_MAX];
};

const char *fl_npy_code(enum fl_dtype dtype)
{
	return codes[dtype];
}

static bool skip(const char **text, const char *token)
{
	*text += strspn(*text, " \t\n");
	if (!fl_text_starts(*text, token))
		return false;
	*text += strlen(token);
	return true;
}

static bool parse_string(const char **text, char *string, size_t room)
{
	if (!skip(text, "'") && !skip(text, "\""))
		return false;

	const char *end = strchr(*text, (*text)[-1]);

	if (!end || (size_t)(end - *text) >= room)
		return false;
	*(char *)mempcpy(string, *text, (size_t)(end - *text)) = '\0';
	*text = end + 1;
	return true;
}

static bool parse_shape(const char **text, struct header *header)
{
	if (!skip(text, "("))
		return false;
	for (header->rank = 0; !skip(text, ")");) {
		const size_t digits = strspn(*text, "0123456789");

		header->is_too_deep = header->rank == FL_RANK_MAX;
		if (digits == 0 || digits > 18 || header->is_too_deep)
			return false;
		header->shape[header->rank++] = strtoull(*text, NULL, 10);
		*text += digits;
		skip(text, "L"); /* Python 2's suffix for long integers. */
		if (!skip(text, ","))
			return skip(text, ")");
	}
	return true;
}

/* Parse one key and value. Returns 1 for descr, 2 for fortran_order, 4 for shape, or 0 if bad. */
static unsigned parse_item(const char **text, struct header *header)
{
	char key[16];

	if (!parse_string(text, key, sizeof(key)) || !skip(text, ":"))
		return 0;
	if (fl_text_is(key, "descr")) {
		header->is_structured = skip(text, "[");
		return !header->is_structured &&
		       parse_string(text, header->descr, sizeof(header->descr));
	}
	if (fl_text_is(key, "fortran_order")) {
		header->is_fortran = skip(text, "True");
		return header->is_fortran || skip(text, "False") ? 2 : 0;
	}
	return fl_text_is(key, "shape") && parse_shape(text, header) ? 4 : 0;
}

static bool parse_dict(const char *text, struct header *header)
{
	unsigned seen = 0;

	if (!skip(&text, "{"))
		return false;
	for (int i = 0; i < 3; i++) {
		const unsigned key = parse_item(&text, header);

		if (!key || (!skip(&text, ",") && i < 2))
			return false;
		seen |= key;
	}
	return seen == 7 && skip(&text, "}") && skip(&text, "") && !*text;
}

static enum fl_code parse_header(const struct fl_buffer *head, struct header *header,
				 struct fl_error *err)
{
	if (head->size < MAGIC_SIZE || memcmp(head->data, MAGIC, MAGIC_SIZE) != 0)
		return fl_fail(err, FL_EDATA, "not a NumPy array");
	if (head->size < 12)
		return fl_fail(err, FL_EDATA, "truncated: it ends inside its header");

	const int version = (unsigned char)head->data[MAGIC_SIZE];
	const int minor = (unsigned char)head->data[MAGIC_SIZE + 1];
	const size_t start = version == 1 ? 10 : 12;

	if (version < 1 || version > 3 || minor != 0)
		return fl_fail(err, FL_EDATA, ".npy version %d.%d is not supported", version,
			       minor);
	header->size = start + fl_get_le(head->data + 8, start - 8);

	char *text = fl_strndup(head->data + start, FL_MIN(header->size, head->size) - start);
	const bool is_valid = parse_dict(text, header) && start + strlen(text) == header->size;

	free(text);
	if (header->is_structured)
		return fl_fail(
			err, FL_EDATA,
			"a structured array; save its fields with np.savez(path, **{k: a[k] for k in a.dtype.names})");
	if (header->is_too_deep)
		return fl_fail(err, FL_EDATA, "its array has over %d dimensions", FL_RANK_MAX);
	if (header->size > head->size && head->size == FL_NPY_HEADER_MAX)
		return fl_fail(err, FL_EDATA, "its header claims %zu bytes, over the limit of %d",
			       header->size, FL_NPY_HEADER_MAX);
	if (header->size > head->size)
		return fl_fail(err, FL_EDATA, "truncated or damaged: its header claims %zu bytes",
			       header->size);
	return is_valid ? FL_OK : fl_fail(err, FL_EDATA, "its header is damaged");
}

static enum fl_code parse_descr(const char *descr, enum fl_dtype *dtype, struct fl_error *err)
{
	const char *code = *descr && strchr("<>|=", *descr) ? descr + 1 : descr;

	for (int i = 0; i < FL_STORED_DTYPE_COUNT; i++)
		if (fl_text_is(code, codes[i])) {
			*dtype = (enum fl_dtype)i;
			return FL_OK;
		}
	if (*code == 'O')
		return fl_fail(
			err, FL_EDATA,
			"an object array, which is a pickle; save the arrays in it with np.savez(path, *arrays)");
	return fl_fail(err, FL_EDATA,
		       "type %s is not supported; save it with np.save(path, a.astype(np.float32))",
		       descr);
}

enum fl_code fl_npy_scan(struct fl_scan *scan, const char *name, const struct fl_buffer *head,
			 const struct fl_zip_member *member, struct fl_error *err)
{
	const uint64_t size = member ? member->size : scan->file->size, before = scan->layout.bytes;
	struct header header = { 0 };
	uint64_t strides[FL_RANK_MAX];
	enum fl_dtype dtype;

	if (parse_header(head, &header, err) != FL_OK ||
	    parse_descr(header.descr, &dtype, err) != FL_OK)
		return fl_fail_at(err, "%s%s%s", scan->file->name, member ? ": member " : "",
				  member ? member->name : "");
	for (unsigned d = 0; d < header.rank; d++)
		strides[d] = d ? strides[d - 1] * header.shape[d - 1] : 1;

	const struct fl_found_tensor found = { .offset = header.size,
					       .member = member,
					       .strides = header.is_fortran ? strides : NULL,
					       .is_big_endian = header.descr[0] == '>' };

	FL_TRY(fl_scan_add(scan, name, dtype, header.rank, header.shape, found, err));

	const uint64_t stray = size - header.size - (scan->layout.bytes - before);

	if (stray == 0)
		return FL_OK;
	return fl_fail(err, FL_EDATA, "%s: %ju stray bytes follow tensor %s", scan->file->name,
		       (uintmax_t)stray, name);
}

enum fl_code fl_npy_header(const struct fl_model_output *output, const struct fl_tensor *tensor,
			   struct fl_buffer *header, struct fl_error *err)
{
	if (!codes[tensor->dtype])
		return fl_fail(
			err, FL_EDATA,
			"%s: tensor %s has type %s, which NumPy lacks; use .safetensors or .pt",
			output->name, tensor->name, fl_dtype_name(tensor->dtype));
	fl_buffer_add(header, MAGIC "\1\0\0\0", 10);
	fl_buffer_printf(header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
			 fl_dtype_size(tensor->dtype) == 1 ? '|' : '<', codes[tensor->dtype]);
	for (unsigned d = 0; d < tensor->rank; d++)
		fl_buffer_printf(header, "%s%ju", d ? ", " : "", (uintmax_t)tensor->shape[d]);
	fl_buffer_add_text(header, tensor->rank == 1 ? ",), }" : "), }");
	while ((header->size + 1) % 64)
		fl_buffer_add_byte(header, ' ');
	fl_buffer_add_byte(header, '\n');
	memcpy(header->data + 8, &(uint16_t){ (uint16_t)(header->size - 10) }, 2);
	return FL_OK;
}

static bool recognise(const struct fl_scan *scan)
{
	return memcmp(scan->head, MAGIC, MAGIC_SIZE) == 0;
}

static enum fl_code scan_file(struct fl_scan *scan, struct fl_error *err)
{
	char bytes[FL_NPY_HEADER_MAX];
	const struct fl_buffer head = { bytes, FL_MIN(scan->file->size, sizeof(bytes)) };

	FL_TRY(fl_file_read(scan->file, 0, head.size, bytes, err));
	return fl_npy_scan(scan, FL_UNNAMED, &head, NULL, err);
}

static enum fl_code begin(struct fl_model_output *output, struct fl_error *err)
{
	struct fl_buffer header = { 0 };
	enum fl_code code = fl_npy_header(output, output->layout->tensors, &header, err);

	output->places[0].offset = header.size;
	if (code == FL_OK)
		code = fl_output_lay_out(output->files, &header,
					 header.size + output->layout->bytes, err);
	fl_buffer_free(&header);
	return code;
}

const struct fl_format fl_npy_format = {
	.name = "npy",
	.extensions = { ".npy" },
	.has_one_tensor = true,
	.recognise = recognise,
	.scan = scan_file,
	.begin = begin,
};
