/* The JSON beside a folder's weights, as each of the files that flpipe looks into. It runs from the
 * top of the source tree. */
#include "model/settings.h"

#include "base/memory.h"
#include "models.h"
#include "reduce/lora/adapter.h"

#define FACTOR "base_model.model.x.q.lora_A.weight"

static char *folders[2];

static void write_settings(const char *folder, const void *json, size_t size)
{
	static const char *const names[] = { "adapter_config.json", "config.json",
					     "tokenizer.json" };

	for (size_t i = 0; i < FL_COUNT(names); i++) {
		char *path = fl_format("%s%s", folder, names[i]);

		overwrite(path, json, size);
		free(path);
	}
}

static void make_folders(void)
{
	static const char json[] =
		"{\"r\":2,\"lora_alpha\":4,\"id2label\":{\"0\":\"a\"},\"model\":{\"vocab\":{\"a\":0}}}";
	struct fl_model *model;

	expect_ok(fl_model_open(&model, "tests/data/models/sharded", NULL, &error));
	for (size_t i = 0; i < 2; i++) {
		folders[i] = scratch_path(i ? "fuzzed/" : "fixed/");
		expect_ok(fl_model_convert(model, &(struct fl_conversion){ 0 }, folders[i],
					   (struct fl_model_output_options){ 0 }, &error));
	}
	write_settings(folders[0], json, strlen(json));
	fl_model_close(model);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fl_model *models[2];
	struct fl_lora_config config = { 0 };
	double scale;

	if (!folders[0])
		make_folders();
	write_settings(folders[1], data, size);
	for (size_t i = 0; i < 2; i++)
		expect_ok(fl_model_open(&models[i], folders[i], NULL, &error));
	fl_warn_of_settings(models, 2, true, NULL);
	if (is_accepted(fl_lora_config_open(&config, models[1], "adapter_config.json", &error),
			"/") &&
	    is_accepted(fl_lora_scale(&config, FACTOR, 2, &scale, &error), "/")) {
		expect(scale >= 0);
		fl_lora_config_set_rank(&config, FACTOR, 3, true);
	}
	fl_lora_config_close(&config);
	fl_model_close(models[0]);
	fl_model_close(models[1]);
	return 0;
}
