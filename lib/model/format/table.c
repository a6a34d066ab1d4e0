/* The table of formats, and deciding which one a file is in. */
#include <strings.h>

#include "base/text.h"
#include "model/format.h"

/* In the order in which they are asked to recognise a file. */
static const struct fl_format *const formats[] = {
	&fl_pack_format,	&fl_npy_format,	 &fl_torch_format,  &fl_npz_format,
	&fl_safetensors_format, &fl_text_format, &fl_folder_format, &fl_raw_format,
};

const struct fl_format *fl_format_named(const char *name)
{
	for (size_t i = 0; i < FL_COUNT(formats); i++)
		if (formats[i]->begin && fl_text_is(name, formats[i]->name))
			return formats[i];
	return NULL;
}

const struct fl_format *fl_format_of_path(const char *path, const char **extension)
{
	const size_t length = strlen(path);

	for (size_t i = 0; i < FL_COUNT(formats); i++)
		for (const char *const *known = formats[i]->extensions; *known; known++) {
			if (strlen(*known) > length ||
			    strcasecmp(path + length - strlen(*known), *known) != 0)
				continue;
			if (extension)
				*extension = *known;
			return formats[i];
		}
	return NULL;
}

static const struct fl_format *recognise(const struct fl_scan *scan)
{
	for (size_t i = 0; i < FL_COUNT(formats); i++)
		if (formats[i]->recognise && formats[i]->recognise(scan))
			return formats[i];
	return NULL;
}

enum fl_code fl_format_detect(const struct fl_scan *scan, const struct fl_format **format,
			      struct fl_error *err)
{
	const char *name = scan->file->name, *extension = NULL;
	const struct fl_format *named = fl_format_of_path(name, &extension);

	if (scan->file->size == 0)
		return fl_fail(err, FL_EDATA, "%s: the file is empty", name);
	if (fl_text_starts((const char *)scan->head, "version https://git-lfs"))
		return fl_fail(err, FL_EDATA,
			       "%s: a Git LFS pointer, not a model; run git lfs pull", name);
	if (fl_text_starts((const char *)scan->head, FL_BOX_MAGIC))
		return fl_fail(
			err, FL_EDATA,
			"%s: a box from fl-mask, not a model; boxes are summed with no other input",
			name);
	if (fl_text_is(extension, ".bin")) /* Too many formats use this extension. */
		named = NULL;
	*format = recognise(scan);
	/* Raw bytes may look like any model, so .raw with --dtype overrides the content. */
	if (named == &fl_raw_format && scan->options->has_dtype && *format != &fl_pack_format)
		*format = named;
	if (!*format) /* The scan of the extension's format can best say what is wrong. */
		*format = named;
	if (!*format && scan->options->has_dtype)
		*format = &fl_raw_format;
	if (!*format)
		return fl_fail(err, FL_EDATA,
			       "%s: not a model in a known format (raw numbers need --dtype)",
			       name);
	return FL_OK;
}
