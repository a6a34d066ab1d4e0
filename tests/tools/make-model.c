/* Make a model for a test, in the format that its name says.
 *
 *   make-model [--seed N] [--metadata KEY=VALUE] OUT NAME:DTYPE:SHAPE[=VALUE,...]...
 *
 * SHAPE is like 4x3 or 2M, or empty for a scalar. The values repeat until the tensor is full.
 * Without any they are random: from -1 to 1 for floats, and from 0 to 99 for integers. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/output.h"
#include "base/random.h"
#include "cli/cli.h"
#include "model/element.h"
#include "model/model.h"

#define BATCH 65536

struct job {
	const char *path;
	uint64_t seed;
	struct fl_field metadata;
	struct fl_layout layout;
	char **values; /* For each tensor as it was added, its list or NULL. */
};

static void add_tensor(struct job *job, char *spec)
{
	const char *name = strsep(&spec, ":"), *type = strsep(&spec, ":");
	char *sizes = strsep(&spec, "=");
	uint64_t shape[FL_RANK_MAX];
	struct fl_error error;
	enum fl_dtype dtype;
	unsigned rank = 0;

	if (!sizes || !fl_dtype_parse(type, &dtype))
		fl_cli_usage("%s: not NAME:DTYPE:SHAPE", name);
	while (sizes && *sizes && rank < FL_RANK_MAX)
		shape[rank++] = fl_cli_size(name, strsep(&sizes, "x"));
	job->values[job->layout.count] = spec;
	if (fl_layout_add(&job->layout, name, dtype, rank, shape, &error) != FL_OK)
		fl_cli_usage("%s", error.message);
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct job *job = state->input;

	if (key == 's') {
		job->seed = fl_cli_count("--seed", arg, 0, UINT32_MAX);
	} else if (key == 'm') {
		job->metadata.key = strsep(&arg, "=");
		job->metadata.value = arg;
	} else if (key == ARGP_KEY_ARG && !job->path) {
		job->path = arg;
	} else if (key == ARGP_KEY_ARG) {
		add_tensor(job, arg);
	} else {
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static struct fl_buffer parse_values(char *list, enum fl_dtype dtype)
{
	struct fl_buffer values = { 0 };
	char element[sizeof(uint64_t)];

	for (const char *text; (text = strsep(&list, ","));) {
		if (!fl_parse_element(text, dtype, element))
			fl_cli_usage("%s: not a value of type %s", text, fl_dtype_name(dtype));
		fl_buffer_add(&values, element, fl_dtype_size(dtype));
	}
	return values;
}

static double draw(struct fl_random *random, enum fl_dtype dtype)
{
	if (fl_dtype_is_float(dtype))
		return 2 * fl_random_unit(random) - 1;
	return (double)fl_random_below(random, dtype == FL_BOOL ? 2 : 100);
}

static enum fl_code fill(const struct job *job, struct fl_model_output *output, size_t index,
			 struct fl_error *err)
{
	static char block[BATCH * sizeof(uint64_t)];
	const struct fl_tensor *tensor = &job->layout.tensors[index];
	const size_t width = fl_dtype_size(tensor->dtype);
	struct fl_buffer values = parse_values(job->values[tensor->added], tensor->dtype);
	struct fl_random random = fl_random_stream(job->seed, index);
	enum fl_code code = FL_OK;

	for (uint64_t first = 0; code == FL_OK && first < tensor->count; first += BATCH) {
		const size_t count = FL_MIN(tensor->count - first, BATCH);

		for (size_t i = 0; i < count; i++)
			if (values.size)
				memcpy(block + i * width,
				       values.data + (first + i) * width % values.size, width);
			else
				fl_dtype_store(tensor->dtype, block + i * width,
					       draw(&random, tensor->dtype));
		code = fl_model_write(output, index, first, count, block, err);
	}
	fl_buffer_free(&values);
	return code;
}

int main(int argc, char **argv)
{
	static const struct argp_option flags[] = { { "seed", 's', "N" },
						    { "metadata", 'm', "KEY=VALUE" },
						    { 0 } };
	struct job job = { .values = fl_alloc((size_t)argc, sizeof(char *)) };
	struct fl_model_output *output = NULL;
	struct fl_error error;

	fl_cli_parse(&(struct argp){ flags, parse_option }, argv, &job);

	const struct fl_model_output_options options = { .metadata = &job.metadata,
							 .metadata_count =
								 job.metadata.value != NULL,
							 .flags = FL_OUTPUT_NO_SYNC };
	enum fl_code code = fl_layout_finish(&job.layout, &error);

	if (code == FL_OK)
		code = fl_model_create(&output, job.path, &job.layout, &options, &error);
	for (size_t i = 0; code == FL_OK && i < job.layout.count; i++)
		code = fill(&job, output, i, &error);
	if (code == FL_OK)
		code = fl_model_commit(output, &error);
	fl_model_output_close(output);
	fl_layout_free(&job.layout);
	free(job.values);
	return fl_cli_status(code, &error);
}
