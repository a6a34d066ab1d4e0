/* A checkpoint's pickle, zipped here so that its CRC is right. The storages that it names are
 * made to measure, so that the strides and the writer are reached. */
#include "base/memory.h"
#include "model/torch/checkpoint.h"
#include "model/zip/writer.h"
#include "models.h"

struct checkpoint {
	struct fl_zip_writer *zip;
	struct fl_buffer names; /* Of the storages so far. */
};

static void add_member(struct fl_zip_writer *zip, const char *name, const struct fl_buffer *bytes)
{
	uint64_t offset;

	fl_zip_writer_add(zip, name, bytes, 0, &offset);
}

static enum fl_code add_storage(void *context, const char *tensor,
				const struct fl_tensor_view *view, struct fl_error *err)
{
	struct checkpoint *checkpoint = context;
	const struct fl_py *key = view->storage.key;
	char *name = fl_format("m/data/%.*s", (int)key->size, key->bytes);
	struct fl_buffer bytes = { 0 };

	if (!memmem(fl_buffer_text(&checkpoint->names), checkpoint->names.size, name,
		    strlen(name) + 1)) {
		for (uint64_t i = 0; i < FL_MIN(view->storage.bytes, 4096); i++)
			fl_buffer_add_byte(&bytes, (int)(i % 2));
		add_member(checkpoint->zip, name, &bytes);
		fl_buffer_add(&checkpoint->names, name, strlen(name) + 1);
	}
	fl_buffer_free(&bytes);
	free(name);
	return FL_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct checkpoint checkpoint = { fl_zip_writer_new() };
	struct memory_file file = memory_file("", 0);
	struct fl_pickle pickle = { 0 };
	json_t *class_lists = NULL;

	add_member(checkpoint.zip, "m/data.pkl", &(struct fl_buffer){ (char *)data, size });
	if (is_accepted(fl_pickle_parse(&pickle, (const char *)data, size, &error), "") &&
	    is_accepted(fl_checkpoint_walk(&pickle, "m", &class_lists, add_storage, &checkpoint,
					   &error),
			"m")) {
		expect_ok(fl_zip_writer_finish(checkpoint.zip,
					       &(struct fl_file){ file.path, file.fd }, &error));
		check_model(file.path, (struct fl_model_options){ 0 }, size % 4);
	}
	json_decref(class_lists);
	fl_pickle_free(&pickle);
	fl_buffer_free(&checkpoint.names);
	fl_zip_writer_free(checkpoint.zip);
	fl_close(&file.fd);
	return 0;
}
