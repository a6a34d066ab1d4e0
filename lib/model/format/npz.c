/* .npz: a zip with a member NAME.npy for each tensor. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "model/format/npy.h"
#include "model/zip/writer.h"

#define SUFFIX ".npy"

static bool recognise(const struct fl_scan *scan)
{
	return fl_zip_starts(scan->head, scan->head_size);
}

static enum fl_code scan_member(struct fl_scan *scan, const struct fl_zip_member *member,
				struct fl_error *err)
{
	if (fl_text_ends(member->name, "/") && member->size == 0)
		return FL_OK;
	if (!fl_text_ends(member->name, SUFFIX))
		return fl_fail(err, FL_EDATA,
			       "%s: a zip, but neither NumPy's nor PyTorch's: it holds %s",
			       scan->file->name, member->name);

	char *name = fl_strndup(member->name, strlen(member->name) - strlen(SUFFIX));
	struct fl_buffer head = { 0 };
	enum fl_code code = fl_zip_read(scan->file, member, FL_NPY_HEADER_MAX, &head, err);

	if (code == FL_OK)
		code = fl_npy_scan(scan, name, &head, member, err);
	fl_buffer_free(&head);
	free(name);
	return code;
}

static enum fl_code scan_file(struct fl_scan *scan, struct fl_error *err)
{
	if (!recognise(scan))
		return fl_fail(err, FL_EDATA, "%s: not a .npz file", scan->file->name);
	for (size_t i = 0; i < scan->zip->count; i++)
		FL_TRY(scan_member(scan, &scan->zip->members[i], err));
	return FL_OK;
}

static enum fl_code add_member(struct fl_model_output *output, size_t index, struct fl_error *err)
{
	const struct fl_tensor *tensor = &output->layout->tensors[index];
	struct fl_tensor_place *place = &output->places[index];
	struct fl_buffer header = { 0 };

	FL_TRY(fl_npy_header(output, tensor, &header, err));

	char *name = fl_format("%s" SUFFIX, tensor->name);

	place->crc = fl_zip_writer_add(output->zip, name, &header, fl_tensor_bytes(tensor),
				       &place->offset);
	fl_buffer_free(&header);
	free(name);
	return FL_OK;
}

/* The order is kept, because programs take np.load(path).values() as a list of layers. */
static enum fl_code begin(struct fl_model_output *output, struct fl_error *err)
{
	size_t *order = fl_output_order(output);
	enum fl_code code = FL_OK;

	output->zip = fl_zip_writer_new();
	for (size_t i = 0; code == FL_OK && i < output->layout->count; i++)
		code = add_member(output, order[i], err);
	free(order);
	return code;
}

const struct fl_format fl_npz_format = {
	.name = "npz",
	.extensions = { ".npz" },
	.recognise = recognise,
	.scan = scan_file,
	.begin = begin,
};
