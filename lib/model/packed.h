/* What reduce/pack/ needs of models: where their bytes lie, and models that come out of a pack. */
#pragma once
#include "model/file.h"
#include "model/model.h"

const char *fl_model_folder(const struct fl_model *model); /* NULL if it is one file. */
const struct fl_file *fl_model_first_file(const struct fl_model *model);
/* The file that has the tensor at *offset just as it is read, or NULL if none does. */
const struct fl_file *fl_model_tensor_file(const struct fl_model *model, size_t tensor,
					   uint64_t *offset);
/* fl_model_checksum and fl_model_side_checksum, which are computed only once. */
enum fl_code fl_model_checksums(struct fl_model *model, uint64_t *checksum, uint64_t *side,
				struct fl_error *err) FL_MUST_USE;
bool fl_is_model_extension(const char *extension);
/* Whether the path's name says that it is in another format than that of the extension. */
bool fl_names_other_format(const char *path, const char *extension);

/* Make a model without files, which has the layout of options->like and these holdings. */
enum fl_code fl_model_derive(struct fl_model **model, const char *name,
			     const struct fl_holding *holdings,
			     const struct fl_model_options *options,
			     struct fl_error *err) FL_MUST_USE;
/* The model takes over both, and from then on has the file's name and checksum. */
void fl_model_set_packed(struct fl_model *model, struct fl_packed *packed, struct fl_file *file);
