#include "model/packed.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "model/format.h"

const char *fl_model_folder(const struct fl_model *model)
{
	return model->folder;
}

const struct fl_file *fl_model_first_file(const struct fl_model *model)
{
	return model->files;
}

const struct fl_file *fl_model_tensor_file(const struct fl_model *model, size_t tensor,
					   uint64_t *offset)
{
	const struct fl_tensor_place *place = &model->shared->places[tensor];

	*offset = place->offset + model->shift;
	return place->file == FL_SCRATCH || place->is_big_endian || !place->count ?
		       NULL :
		       &model->files[place->file];
}

enum fl_code fl_model_checksums(struct fl_model *model, uint64_t *checksum, uint64_t *side,
				struct fl_error *err)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	enum fl_code code = FL_OK;

	pthread_mutex_lock(&lock);
	if (!model->checksum &&
	    (code = fl_model_side_checksum(model, &model->side, err)) == FL_OK &&
	    (code = fl_model_checksum(model, &model->checksum, err)) != FL_OK)
		model->checksum = 0;
	*checksum = model->checksum;
	*side = model->side;
	pthread_mutex_unlock(&lock);
	return code;
}

bool fl_is_model_extension(const char *extension)
{
	const char *known;

	return fl_format_of_path(extension, &known) && fl_text_is(known, extension);
}

bool fl_names_other_format(const char *path, const char *extension)
{
	const struct fl_format *named = fl_format_of_path(path, NULL);

	return named && named != fl_format_of_path(extension, NULL) && !fl_text_ends(path, ".bin");
}

enum fl_code fl_model_derive(struct fl_model **model, const char *name,
			     const struct fl_holding *holdings,
			     const struct fl_model_options *options, struct fl_error *err)
{
	const struct fl_model *like = options->like;
	const struct fl_layout *layout = fl_model_layout(like);

	for (size_t i = 0; i < layout->count; i++)
		if (!holdings[i].is_present && !like->shared->places[i].is_optional &&
		    fl_choice_takes(options->needed, layout->tensors[i].name))
			return fl_fail(err, FL_EDATA, "%s: it lacks tensor %s of %s", name,
				       layout->tensors[i].name, like->name);

	struct fl_tensor_place *places = fl_alloc(layout->count, sizeof(*places));

	for (size_t i = 0; i < layout->count; i++)
		places[i] = (struct fl_tensor_place){ .count = holdings[i].count,
						      .storage = (uint32_t)holdings[i].storage,
						      .dtype = (uint8_t)holdings[i].dtype,
						      .is_present = holdings[i].is_present };
	*model = fl_alloc(1, sizeof(**model));
	**model = (struct fl_model){ .format = like->format,
				     .extension = like->extension,
				     .shared = fl_borrow_layout(like, places),
				     .metadata = json_incref(like->metadata),
				     .is_inexact = true };
	return FL_OK;
}

void fl_model_set_packed(struct fl_model *model, struct fl_packed *packed, struct fl_file *file)
{
	free(model->name);
	model->name = fl_strdup(file->name);
	model->packed = packed;
	packed->file = *file;
	*file = (struct fl_file){ 0 };
}
