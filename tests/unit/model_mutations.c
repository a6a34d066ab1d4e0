/* Damaged copies of real files. Each is refused by name, or else can be read and written whole.
 * FL_MUTATIONS sets how many are tried of each file. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"
#include "model/diff.h"
#include "model/zip/writer.h"
#include "model/zip/zip.h"
#include "models.h"
#include "reduce/convert.h"

static unsigned rounds = 600;

static void mutate(struct fl_random *random, struct fl_buffer *bytes)
{
	static const char telling[] = "\0\1\x7f\x80\xff"
				      "09-,.([{}])\"'\nRQhqt";
	const size_t at = fl_random_below(random, bytes->size),
		     from = fl_random_below(random, bytes->size);
	const size_t length = fl_random_below(random, FL_MIN(bytes->size - FL_MAX(at, from), 24));

	switch (fl_random_below(random, 8)) {
	case 0:
		fl_buffer_resize(bytes, at + 1);
		break;
	case 1:
		memmove(bytes->data + at, bytes->data + from, length);
		break;
	case 2:
		memmove(bytes->data + at, bytes->data + at + length, bytes->size - at - length);
		fl_buffer_resize(bytes, bytes->size - length);
		break;
	case 3:
	case 4:
		bytes->data[at] = telling[fl_random_below(random, sizeof(telling) - 1)];
		break;
	default:
		bytes->data[at] = (char)(bytes->data[at] ^ 1 << fl_random_below(random, 8));
	}
}

/* Files in memory, which have a path but leave nothing behind. */
struct memory_file {
	int fd;
	char path[32];
};

static struct memory_file memory_file(const struct fl_buffer *bytes)
{
	struct memory_file file = { memfd_create("model", MFD_CLOEXEC) };

	snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
	assert_ok(fl_write_all(file.fd, file.path, bytes->data, bytes->size, &error), &error);
	return file;
}

static struct fl_model *open_model(const char *path)
{
	struct fl_model *model;

	assert_ok(fl_model_open(&model, path, NULL, &error), &error);
	return model;
}

static void assert_same(struct fl_model *a, struct fl_model *b)
{
	struct fl_buffer lines = { 0 };

	assert_ok(fl_models_diff(a, b, NULL, &lines, &error), &error);
	assert_string_equal(fl_buffer_text(&lines), "");
	fl_buffer_free(&lines);
}

/* `original` is given where CRCs cover everything, so that no damage may change a value. */
static bool is_accepted(const char *path, struct fl_model *original)
{
	const struct fl_model_output_options options = { .flags = FL_OUTPUT_NO_SYNC };
	struct fl_model *model;
	enum fl_code code = fl_model_open(&model, path, NULL, &error);

	if (code == FL_OK)
		code = fl_model_convert(model, &(struct fl_conversion){ 0 },
					scratch_path("copy.pt"), options, &error);
	if (code == FL_OK) {
		struct memory_file held = { .fd = -1 };

		/* A deleted file opens without waiting for the clock to tick. */
		assert_ok(fl_open_input(scratch_path("copy.pt"), &held.fd, &error), &error);
		assert_int_equal(unlink(scratch_path("copy.pt")), 0);
		snprintf(held.path, sizeof(held.path), "/proc/self/fd/%d", held.fd);

		struct fl_model *copy = open_model(held.path);

		assert_same(original ? original : model, copy);
		fl_model_close(copy);
		fl_close(&held.fd);
	} else if ((code != FL_EDATA && code != FL_ENOINPUT) ||
		   !fl_text_starts(error.message, path)) {
		fail_msg("status %d: %s", code, error.message);
	}
	fl_model_close(model);
	return code == FL_OK;
}

typedef bool trial(const struct fl_buffer *bytes, void *context);

static void try_mutations(const struct fl_buffer *whole, trial *try, void *context)
{
	struct fl_buffer bytes = { 0 };
	unsigned refused = 0;

	assert_true(try(whole, context));
	for (unsigned round = 0; round < rounds; round++) {
		struct fl_random random = fl_random_stream(whole->size, round);

		fl_buffer_resize(&bytes, 0);
		fl_buffer_add(&bytes, whole->data, whole->size);
		for (unsigned i = 0; i <= round % 3; i++)
			mutate(&random, &bytes);
		refused += !try(&bytes, context);
	}
	assert_true(refused > rounds / 4);
	fl_buffer_free(&bytes);
}

static bool try_file(const struct fl_buffer *bytes, void *original)
{
	struct memory_file file = memory_file(bytes);
	const bool accepted = is_accepted(file.path, original);

	fl_close(&file.fd);
	return accepted;
}

static void mutate_file(const char *path, trial *try, void *context)
{
	struct fl_buffer whole = { 0 };

	assert_ok(fl_read_file(path, 1 << 20, &whole, &error), &error);
	try_mutations(&whole, try, context);
	fl_buffer_free(&whole);
}

static void damaged_headers_and_text_do_no_harm(void **state)
{
	static const char *const paths[] = { FORMS "odd.safetensors", FORMS "tied.safetensors",
					     FORMS "w_fortran.npy",   FORMS "w_v3.npy",
					     FORMS "w.csv",	      FORMS "legacy.pt" };

	for (size_t i = 0; i < FL_COUNT(paths); i++)
		mutate_file(paths[i], try_file, NULL);
}

static void a_damaged_zip_never_gives_other_values(void **state)
{
	static const char *const paths[] = { FORMS "savez.npz", FORMS "savez_compressed.npz",
					     FORMS "noncontiguous.pt" };

	for (size_t i = 0; i < FL_COUNT(paths); i++) {
		struct fl_model *original = open_model(paths[i]);

		mutate_file(paths[i], try_file, original);
		fl_model_close(original);
	}
}

struct checkpoint {
	struct fl_file file;
	struct fl_zip zip; /* Its first member is the pickle. */
};

/* Zip it anew, so that the CRC is right and the pickle's parser sees the damage. */
static bool try_pickle(const struct fl_buffer *pickle, void *context)
{
	const struct checkpoint *checkpoint = context;
	struct memory_file file = memory_file(&(struct fl_buffer){ 0 });
	struct fl_zip_writer *writer = fl_zip_writer_new();
	uint64_t offset;

	for (size_t i = 0; i < checkpoint->zip.count; i++) {
		const struct fl_zip_member *member = &checkpoint->zip.members[i];
		struct fl_buffer bytes = { 0 };

		assert_ok(fl_zip_read(&checkpoint->file, member, SIZE_MAX, &bytes, &error), &error);
		fl_zip_writer_add(writer, member->name, i ? &bytes : pickle, 0, &offset);
		fl_buffer_free(&bytes);
	}
	assert_ok(fl_zip_writer_finish(writer, &(struct fl_file){ file.path, file.fd }, &error),
		  &error);
	fl_zip_writer_free(writer);

	const bool accepted = is_accepted(file.path, NULL);

	fl_close(&file.fd);
	return accepted;
}

static void damaged_pickles_do_no_harm(void **state)
{
	static const char *const paths[] = { FORMS "nested_optimizer.pt", FORMS "protocol4.pt",
					     FORMS "noncontiguous.pt", FORMS "parameters.pt",
					     FORMS "f8_e4m3.pt" };

	for (size_t i = 0; i < FL_COUNT(paths); i++) {
		struct checkpoint checkpoint = { 0 };
		struct fl_buffer pickle = { 0 };

		assert_ok(fl_file_open(&checkpoint.file, paths[i], &error), &error);
		assert_ok(fl_zip_open(&checkpoint.zip, &checkpoint.file, &error), &error);
		assert_ok(fl_zip_read(&checkpoint.file, checkpoint.zip.members, SIZE_MAX, &pickle,
				      &error),
			  &error);
		try_mutations(&pickle, try_pickle, &checkpoint);
		fl_buffer_free(&pickle);
		fl_zip_close(&checkpoint.zip);
		fl_file_close(&checkpoint.file);
	}
}

static bool try_index(const struct fl_buffer *bytes, void *original)
{
	char *folder = fl_strdup(scratch_path("shards"));
	const char *index = scratch_path("shards/model.safetensors.index.json");
	struct memory_file file = memory_file(bytes);

	assert_int_equal(unlink(index), 0);
	assert_int_equal(symlink(file.path, index), 0);

	const bool accepted = is_accepted(folder, original);

	fl_close(&file.fd);
	free(folder);
	return accepted;
}

static void a_damaged_index_never_gives_other_values(void **state)
{
	struct fl_model *original = open_model(FORMS "sharded");

	assert_ok(fl_model_convert(original, &(struct fl_conversion){ 0 }, scratch_path("shards/"),
				   (struct fl_model_output_options){ 0 }, &error),
		  &error);
	mutate_file(FORMS "sharded/model.safetensors.index.json", try_index, original);
	fl_model_close(original);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(damaged_headers_and_text_do_no_harm),
		cmocka_unit_test(a_damaged_zip_never_gives_other_values),
		cmocka_unit_test(damaged_pickles_do_no_harm),
		cmocka_unit_test(a_damaged_index_never_gives_other_values),
	};
	const char *wanted = getenv("FL_MUTATIONS");

	if (wanted)
		rounds = (unsigned)strtoul(wanted, NULL, 10);
	return cmocka_run_group_tests(tests, make_scratch_folder, remove_scratch_folder);
}
