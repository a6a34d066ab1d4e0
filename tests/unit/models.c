#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/text.h"
#include "base/threads.h"
#include "model/scan/gather.h"
#include "models.h"

#define THREADS 4

static struct fl_model *open_model(const char *path, const struct fl_model *like)
{
	const struct fl_model_options options = { like, fl_text_ends(path, ".raw"), FL_F32 };
	struct fl_model *model;

	assert_ok(fl_model_open(&model, path, &options, &error), &error);
	return model;
}

static void check_values(struct fl_model *model, const struct fl_tensor *tensor, char *values)
{
	const size_t index = (size_t)(tensor - fl_model_layout(model)->tensors);
	char element[8];

	for (uint64_t i = 0; i < tensor->count; i++) {
		assert_ok(fl_model_read(model, index, i, 1, element, &error), &error);
		if (fl_dtype_is_float(tensor->dtype))
			assert_true(fl_dtype_load(tensor->dtype, element) ==
				    strtod(values, &values));
		else
			assert_int_equal(fl_dtype_load_integer(tensor->dtype, element),
					 strtoll(values, &values, 10));
	}
	assert_string_equal(values, "");
}

/* Returns the number of the model's tensors. */
static size_t check_line(const char *file, char *line)
{
	char *path = fl_format(FORMS "%s", file), shape[FL_SHAPE_SIZE];
	struct fl_model *model = open_model(path, NULL);
	const struct fl_tensor *tensor =
		fl_layout_find(fl_model_layout(model), strsep(&line, "\t"));
	const size_t count = fl_model_layout(model)->count;

	assert_non_null(tensor);
	assert_string_equal(fl_dtype_long_name(tensor->dtype), strsep(&line, "\t"));
	assert_string_equal(fl_print_shape(shape, tensor), strsep(&line, "\t"));
	check_values(model, tensor, line);
	assert_ok(fl_model_verify(model, &error), &error);
	fl_model_close(model);
	free(path);
	return count;
}

static void every_form_reads_as_its_library_reads_it(void **state)
{
	struct fl_buffer table = { 0 };
	size_t unseen = 0, files = 0;

	assert_ok(fl_read_file(FORMS "expected.tsv", 1 << 20, &table, &error), &error);
	for (char *rest = table.data, *line, *last = NULL; (line = strsep(&rest, "\n")) && *line;) {
		char *file = strsep(&line, "\t");
		const size_t count = check_line(file, line);

		if (!fl_text_is(file, last)) {
			assert_int_equal(unseen, 0);
			unseen = count;
			files++;
		}
		unseen--;
		last = file;
	}
	assert_int_equal(unseen, 0);
	assert_int_equal(files, 35);
	fl_buffer_free(&table);
}

static void a_layout_survives_the_wire(void **state)
{
	struct fl_model *model = open_model(FORMS "odd.pt", NULL);
	struct fl_buffer lines = { 0 };
	struct fl_layout copy = { 0 };
	struct fl_record record;

	fl_layout_put(&lines, fl_model_layout(model));
	for (char *rest = lines.data, *line; (line = strsep(&rest, "\n")) && *line;) {
		assert_ok(fl_record_parse(&record, line, FL_KEYS_MAX, &error), &error);
		assert_ok(fl_layout_add_record(&copy, &record, &error), &error);
	}
	assert_ok(fl_layout_finish(&copy, &error), &error);
	assert_ok(fl_layout_compare(&copy, "copy", fl_model_layout(model), "file", &error), &error);
	assert_int_equal(fl_layout_compare(&copy, "", fl_model_layout(model), "", &error), FL_OK);
	fl_layout_free(&copy);
	fl_buffer_free(&lines);
	fl_model_close(model);
}

static void a_bad_shape_on_the_wire_is_refused(void **state)
{
	static const char *const shapes[] = { "",
					      "[",
					      "[1,]",
					      "[,]",
					      "[-1]",
					      "4,3",
					      "[1]x",
					      "[4294967296,4294967296]",
					      "[0,999999999999,999999999999]" };
	struct fl_record record = { 3, { { "name", "w" }, { "dtype", "F32" }, { "shape" } } };
	struct fl_layout layout = { 0 };

	for (size_t i = 0; i < FL_COUNT(shapes); i++) {
		record.fields[2].value = shapes[i];
		assert_int_equal(fl_layout_add_record(&layout, &record, &error), FL_EDATA);
	}
}

/* Draw permuted, padded and sometimes expanded strides. Returns the span in elements. */
static uint64_t draw_strides(struct fl_random *random, const struct fl_tensor *tensor,
			     uint64_t *strides)
{
	unsigned order[FL_RANK_MAX] = { 0 };
	uint64_t step = 1 + fl_random_below(random, 2);

	for (unsigned d = 0; d < tensor->rank; d++) {
		const uint64_t other = fl_random_below(random, d + 1);

		order[d] = order[other];
		order[other] = d;
	}
	for (unsigned d = 0; d < tensor->rank; d++) {
		strides[order[d]] = fl_random_below(random, 8) ? step : 0;
		step *= tensor->shape[order[d]] + fl_random_below(random, 2);
	}
	return step;
}

static void check_gather(struct fl_random *random, const struct fl_tensor *tensor)
{
	const size_t width = fl_dtype_size(tensor->dtype);
	uint64_t strides[FL_RANK_MAX] = { 0 };
	const size_t size = draw_strides(random, tensor, strides) * width;
	char *bytes = random_bytes(random, size), *got = fl_alloc(tensor->count, width);
	struct fl_file file;

	assert_ok(fl_file_create(&file, "strided", &error), &error);
	assert_ok(fl_pwrite_all(file.fd, file.name, bytes, size, 3, &error), &error);
	file.size = 3 + size;
	assert_ok(fl_gather(&file, 3, tensor, strides, &file, &error), &error);
	assert_ok(fl_file_read(&file, 3 + size, tensor->count * width, got, &error), &error);
	for (uint64_t i = 0; i < tensor->count; i++) {
		uint64_t at = 0, rest = i;

		for (unsigned d = tensor->rank; d-- > 0; rest /= tensor->shape[d])
			at += rest % tensor->shape[d] * strides[d];
		if (memcmp(got + i * width, bytes + at * width, width) != 0)
			fail_msg("element %ju is wrong", (uintmax_t)i);
	}
	fl_file_close(&file);
	free(bytes);
	free(got);
}

static void strided_tensors_come_out_in_c_order(void **state)
{
	static const uint64_t large[] = { 0, 700001, 901, 83, 29 }; /* Several tiles, by rank. */
	static const enum fl_dtype dtypes[] = { FL_F64, FL_F32, FL_F16, FL_U8 };
	struct fl_random random = fl_random_stream(1, 0);

	for (unsigned i = 0; i < 400; i++) {
		const bool is_large = i < 12;
		uint64_t shape[4];
		struct fl_tensor tensor = { .dtype = dtypes[is_large ? 0 : i / 4 % 4],
					    .rank = 1 + i % 4,
					    .shape = shape,
					    .count = 1 };

		for (unsigned d = 0; d < tensor.rank; d++) {
			shape[d] =
				is_large ? large[tensor.rank] + d : 1 + fl_random_below(&random, 9);
			tensor.count *= shape[d];
		}
		check_gather(&random, &tensor);
	}
}

/* Threads take the pieces of tensor 0 in a scattered order. */
struct transfer {
	struct fl_model_output *output;
	struct fl_model *model;
	char *bytes;
	uint64_t count, piece;
	enum fl_code codes[THREADS];
};

static void transfer_pieces(void *context, unsigned thread)
{
	struct transfer *transfer = context;
	const uint64_t pieces = (transfer->count + transfer->piece - 1) / transfer->piece;
	struct fl_error failure;

	for (uint64_t i = thread; i < pieces && transfer->codes[thread] == FL_OK; i += THREADS) {
		const uint64_t first = i * 1000003 % pieces * transfer->piece;
		const size_t count = FL_MIN(transfer->piece, transfer->count - first);
		char *at = transfer->bytes + first * sizeof(float);

		transfer->codes[thread] =
			transfer->output ?
				fl_model_write(transfer->output, 0, first, count, at, &failure) :
				fl_model_read(transfer->model, 0, first, count, at, &failure);
	}
}

static void transfer_all(struct transfer transfer)
{
	fl_parallel(THREADS, transfer_pieces, &transfer);
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(transfer.codes[i], FL_OK);
}

/* Write zeros first and then the values, to check that the zeros' CRCs are discarded. */
static uint64_t write_model(const char *path, char *bytes, uint64_t count, uint64_t piece)
{
	const struct fl_model_output_options options = { .flags = FL_OUTPUT_NO_SYNC };
	char *zeros = fl_alloc(count, sizeof(float));
	struct fl_layout layout = { 0 };
	struct fl_model_output *output;
	uint64_t checksum;

	assert_ok(fl_layout_add(&layout, FL_UNNAMED, FL_F32, 1, &count, &error), &error);
	assert_ok(fl_layout_finish(&layout, &error), &error);
	assert_ok(fl_model_create(&output, path, &layout, &options, &error), &error);
	transfer_all((struct transfer){ output, NULL, zeros, count / 2, 777 });
	transfer_all((struct transfer){ output, NULL, bytes, count, piece });
	assert_ok(fl_model_output_checksum(output, &checksum, &error), &error);
	assert_ok(fl_model_commit(output, &error), &error);
	fl_model_output_close(output);
	fl_layout_free(&layout);
	free(zeros);
	return checksum;
}

static void threads_write_and_read_any_ranges(void **state)
{
	static const char *const names[] = { "m.safetensors", "m/",   "m.npy",
					     "m.npz",	      "m.pt", "m.raw" };
	struct fl_random random = fl_random_stream(2, 0);
	const uint64_t count = 50021;
	char *bytes = random_bytes(&random, count * sizeof(float)),
	     *got = fl_alloc(count, sizeof(float));

	for (size_t i = 0; i < FL_COUNT(names); i++) {
		const char *path = scratch_path(names[i]);
		const uint64_t whole = write_model(path, bytes, count, count);
		uint64_t checksum;

		assert_int_equal(write_model(path, bytes, count, 7), whole);

		struct fl_model *model = open_model(path, NULL);

		transfer_all((struct transfer){ NULL, model, got, count / 3, 1001 });
		transfer_all((struct transfer){ NULL, model, got, count, 5 });
		assert_memory_equal(got, bytes, count * sizeof(float));
		assert_ok(fl_model_verify(model, &error), &error);
		assert_ok(fl_model_checksum(model, &checksum, &error), &error);
		assert_int_equal(checksum, whole);
		assert_true(fl_model_is_at(model, path));
		assert_int_equal(fl_model_read(model, 0, count, 1, got, &error), FL_EUSAGE);
		fl_model_close(model);
	}
	free(bytes);
	free(got);
}

static void overwrite(const char *path, off_t offset)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);

	assert_int_equal(pwrite(fd, "x", 1, offset), 1);
	fl_close(&fd);
}

static void a_flipped_bit_is_found_whether_or_not_it_was_read(void **state)
{
	static char zeros[4000], got[sizeof(zeros)];
	const char *path = scratch_path("flipped.npz");

	for (uint64_t count = 0; count <= 1000; count += 250) {
		write_model(path, zeros, 1000, 1000);
		overwrite(path, 2500);

		struct fl_model *model = open_model(path, NULL);

		transfer_all((struct transfer){ NULL, model, got, count, 10 });
		assert_int_equal(fl_model_verify(model, &error), FL_EDATA);
		assert_non_null(strstr(error.message, "CRC"));
		fl_model_close(model);
	}
}

static void a_write_just_after_opening_is_noticed(void **state)
{
	static char zeros[400];
	const char *path = scratch_path("changing.npy");

	for (int i = 0; i < 20; i++) {
		write_model(path, zeros, 100, 100);

		struct fl_model *model = open_model(path, NULL);

		overwrite(path, 200);
		assert_int_equal(fl_model_verify(model, &error), FL_EDATA);
		fl_model_close(model);
	}
}

static void limit_descriptors(rlim_t count, struct rlimit *old)
{
	assert_int_equal(getrlimit(RLIMIT_NOFILE, old), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ count, old->rlim_max }), 0);
}

static void more_models_than_descriptors_can_be_open(void **state)
{
	static const char *const paths[] = { FORMS "f32.safetensors", FORMS "savez_compressed.npz",
					     FORMS "state_dict.pt", FORMS "sharded",
					     FORMS "legacy.pt" };
	struct fl_model *models[200] = { 0 };
	float first[12], got[12];
	struct rlimit old;

	limit_descriptors(32, &old);
	for (size_t i = 0; i < FL_COUNT(models); i++)
		models[i] = open_model(paths[i % FL_COUNT(paths)], i ? models[i / 2] : NULL);
	assert_string_equal(fl_model_layout(models[0])->tensors[6].name, "fc.weight");
	for (size_t i = 0; i < FL_COUNT(models); i++) {
		assert_ok(fl_model_read(models[i], 6, 0, 12, i ? got : first, &error), &error);
		assert_memory_equal(i ? got : first, first, sizeof(first));
		assert_ok(fl_model_verify(models[i], &error), &error);
		fl_model_close(models[i]);
	}
	assert_true(first[0] == 0.37851018F);
	setrlimit(RLIMIT_NOFILE, &old);
}

static void a_flipped_bit_is_found_without_a_descriptor_too(void **state)
{
	static char zeros[8000];
	struct fl_model *models[20], *damaged;
	struct rlimit old;

	write_model(scratch_path("late.npz"), zeros, 2000, 2000);
	overwrite(scratch_path("late.npz"), 6000);
	limit_descriptors(32, &old);
	for (size_t i = 0; i < FL_COUNT(models); i++)
		models[i] = open_model(FORMS "w_v1.npy", NULL);
	assert_int_equal(fl_model_open(&damaged, scratch_path("late.npz"), NULL, &error), FL_EDATA);
	assert_non_null(strstr(error.message, "CRC"));
	for (size_t i = 0; i < FL_COUNT(models); i++)
		fl_model_close(models[i]);
	setrlimit(RLIMIT_NOFILE, &old);
}

static void a_file_replaced_between_reads_is_not_mixed_up(void **state)
{
	static char zeros[400];
	const char *path = scratch_path("replaced.npy");
	struct fl_model *models[40];
	struct rlimit old;

	write_model(path, zeros, 100, 100);
	limit_descriptors(32, &old);
	for (size_t i = 0; i < FL_COUNT(models); i++)
		models[i] = open_model(path, NULL);
	write_model(path, zeros, 100, 100);
	/* The first model keeps the old file open. The last had to close its descriptor. */
	assert_ok(fl_model_read(models[0], 0, 0, 100, zeros, &error), &error);
	assert_ok(fl_model_verify(models[0], &error), &error);
	assert_int_equal(fl_model_read(models[39], 0, 0, 100, zeros, &error), FL_EDATA);
	assert_int_equal(fl_model_verify(models[39], &error), FL_EDATA);
	for (size_t i = 0; i < FL_COUNT(models); i++)
		fl_model_close(models[i]);
	setrlimit(RLIMIT_NOFILE, &old);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_form_reads_as_its_library_reads_it),
		cmocka_unit_test(a_layout_survives_the_wire),
		cmocka_unit_test(a_bad_shape_on_the_wire_is_refused),
		cmocka_unit_test(strided_tensors_come_out_in_c_order),
		cmocka_unit_test(threads_write_and_read_any_ranges),
		cmocka_unit_test(a_flipped_bit_is_found_whether_or_not_it_was_read),
		cmocka_unit_test(a_write_just_after_opening_is_noticed),
		cmocka_unit_test(more_models_than_descriptors_can_be_open),
		cmocka_unit_test(a_flipped_bit_is_found_without_a_descriptor_too),
		cmocka_unit_test(a_file_replaced_between_reads_is_not_mixed_up),
	};

	return cmocka_run_group_tests(tests, make_scratch_folder, remove_scratch_folder);
}
