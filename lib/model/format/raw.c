/* Raw: little-endian elements and nothing else, so the type has to be given. */
#include "model/format.h"

static enum fl_code scan_file(struct fl_scan *scan, struct fl_error *err)
{
	const struct fl_file *file = scan->file;
	const enum fl_dtype dtype = scan->options->dtype;
	const uint64_t count = file->size / fl_dtype_size(dtype);

	if (!scan->options->has_dtype)
		return fl_fail(err, FL_EDATA, "%s: raw numbers need --dtype", file->name);
	if (file->size % fl_dtype_size(dtype))
		return fl_fail(err, FL_EDATA, "%s: %ju bytes are not a whole number of %s elements",
			       file->name, (uintmax_t)file->size, fl_dtype_name(dtype));
	return fl_scan_add(scan, FL_UNNAMED, dtype, 1, &count, (struct fl_found_tensor){ 0 }, err);
}

static enum fl_code begin(struct fl_model_output *output, struct fl_error *err)
{
	return fl_output_lay_out(output->files, NULL, output->layout->bytes, err);
}

const struct fl_format fl_raw_format = {
	.name = "raw",
	.extensions = { ".raw" },
	.has_one_tensor = true,
	.scan = scan_file,
	.begin = begin,
};
