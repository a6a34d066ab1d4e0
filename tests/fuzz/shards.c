/* The index of a sharded folder, beside real shards. It runs from the top of the source tree. */
#include "models.h"

static char *folder, *index_path;

static void make_folder(void)
{
	struct fl_model *model;

	folder = scratch_path("shards/");
	index_path = scratch_path("shards/model.safetensors.index.json");
	expect_ok(fl_model_open(&model, "tests/data/models/sharded", NULL, &error));
	expect_ok(fl_model_convert(model, &(struct fl_conversion){ 0 }, folder,
				   (struct fl_model_output_options){ 0 }, &error));
	fl_model_close(model);
	folder[strlen(folder) - 1] = '\0';
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!folder)
		make_folder();
	overwrite(index_path, data, size);
	check_model(folder, (struct fl_model_options){ 0 }, size);
	return 0;
}
