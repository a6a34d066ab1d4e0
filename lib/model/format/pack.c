/* A pack: an update as a compressed difference from a base. reduce/pack/ decodes it, and is on a
 * higher row, so the caller passes that decoder in the options. */
#include "base/text.h"
#include "model/format.h"

static bool recognise(const struct fl_scan *scan)
{
	return fl_text_starts((const char *)scan->head, "format=flpipe-pack ");
}

static enum fl_code open_pack(struct fl_scan *scan, struct fl_model **model, struct fl_error *err)
{
	struct fl_file *file = scan->model->files;

	if (!scan->options->open_pack || !scan->options->like)
		return fl_fail(
			err, FL_EDATA,
			"%s: a packed update, not a model; fl-allreduce and fl-model unpack read it with --base",
			file->name);
	FL_TRY(fl_file_release_fd(file, err));
	return scan->options->open_pack(model, file, scan->options, err);
}

const struct fl_format fl_pack_format = {
	.name = "pack",
	.recognise = recognise,
	.open = open_pack,
};
