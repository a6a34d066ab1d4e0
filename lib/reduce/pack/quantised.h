/* Quantised packs. They hold a record for each tensor of the base, and no more. */
#pragma once
#include "reduce/pack/packing.h"
#include "reduce/pack/stream.h"

enum fl_code fl_quantised_write(struct fl_pack_writer *writer, struct fl_model *model,
				const struct fl_packing *packing, struct fl_error *err) FL_MUST_USE;
/* Open a model that decodes its values as they are read. It takes over the reader's file, which is
 * `file`, unless it fails. */
enum fl_code fl_quantised_open(struct fl_model **model, struct fl_pack_reader *reader,
			       struct fl_file *file, const struct fl_model_options *options,
			       struct fl_error *err) FL_MUST_USE;
