/* Packs: updates as compressed differences from a base model, as flpipe-pack(5) describes them.
 *
 * A lossless pack holds the exact bytes of a model's files. A quantised one holds only its tensors,
 * with a few bits for each float. Memory does not grow with the model in either. */
#pragma once
#include "model/packed.h"
#include "reduce/pack/packing.h"

#define FL_PACK_EXTENSION ".pack"

/* To be quantised, the update must have been opened like the base. For a lossless pack it must not,
 * and may be any model. */
enum fl_code fl_pack(struct fl_model *update, struct fl_model *base,
		     const struct fl_packing *packing, const char *path,
		     struct fl_error *err) FL_MUST_USE;
/* Write the model that the pack at `path` holds. A quantised one takes the base's form. */
enum fl_code fl_unpack(const char *path, struct fl_model *base, const char *output, unsigned flags,
		       struct fl_error *err) FL_MUST_USE;
/* For struct fl_model_options. A quantised tensor is read as F64, which keeps changes that the
 * base's type would round away. */
fl_pack_opener fl_pack_open;
