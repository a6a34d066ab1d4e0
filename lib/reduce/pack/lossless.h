/* Lossless packs. Each file of the model is cut into its tensors and the plain bytes between. */
#pragma once
#include "reduce/pack/stream.h"

enum fl_code fl_lossless_write(struct fl_pack_writer *writer, struct fl_model *model,
			       struct fl_error *err) FL_MUST_USE;
/* Put the file or the folder at `path`. `flags` are enum fl_output_flags. */
enum fl_code fl_lossless_read(struct fl_pack_reader *reader, const char *path, unsigned flags,
			      struct fl_error *err) FL_MUST_USE;
