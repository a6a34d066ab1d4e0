#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/records.h"
#include "model/convert.h"
#include "model/diff.h"
#include "model/element.h"

#define PRINT_BATCH 4096

enum {
	OPTION_SUMMARY = FL_FIRST_KEY,
	OPTION_TO,
	OPTION_TOLERANCE,
	OPTION_DTYPE
};

struct job {
	const struct verb *verb;
	const char *operands[2];
	struct fl_model *models[2];
	struct fl_model_options reading;
	struct fl_listing listing;
	const char *to;
	double tolerance;
	bool is_summary, has_tolerance, no_sync;
};

static enum fl_code print_records(const struct job *job, struct fl_buffer *lines,
				  const char *const *keys, struct fl_error *err)
{
	struct fl_writer *writer = fl_writer_new(stdout, &job->listing);

	for (; *keys; keys++)
		fl_writer_declare(writer, *keys);

	const enum fl_code code = fl_writer_check_fields(writer, err);

	if (code == FL_OK)
		fl_writer_put_lines(writer, fl_buffer_text(lines));
	fl_writer_end(writer, code);
	fl_buffer_free(lines);
	return code;
}

static enum fl_code summarise(struct job *job, struct fl_error *err)
{
	static const char *const keys[] = { "model", "format", "tensors", "elements",
					    "bytes", "xxh3",   NULL };
	struct fl_model *model = job->models[0];
	const struct fl_layout *layout = fl_model_layout(model);
	struct fl_buffer line = { 0 };
	uint64_t checksum;

	FL_TRY(fl_model_checksum(model, &checksum, err));
	FL_TRY(fl_model_verify(model, err));
	fl_put(&line, "model", job->operands[0]);
	fl_put(&line, "format", fl_model_format(model));
	fl_put_u64(&line, "tensors", layout->count);
	fl_put_u64(&line, "elements", layout->elements);
	fl_put_u64(&line, "bytes", layout->bytes);
	fl_put_checksum(&line, "xxh3", checksum);
	fl_put_end(&line);
	return print_records(job, &line, keys, err);
}

static enum fl_code info(struct job *job, struct fl_error *err)
{
	static const char *const keys[] = { "name", "dtype", "shape", NULL };
	struct fl_buffer lines = { 0 };

	job->reading.layout_only = !job->is_summary;
	FL_TRY(fl_model_open(&job->models[0], job->operands[0], &job->reading, err));
	if (job->is_summary)
		return summarise(job, err);
	fl_layout_put(&lines, fl_model_layout(job->models[0]));
	return print_records(job, &lines, keys, err);
}

static enum fl_code print_values(struct fl_model *model, size_t index, bool has_heading,
				 struct fl_error *err)
{
	const struct fl_tensor *tensor = &fl_model_layout(model)->tensors[index];
	struct fl_buffer text = { 0 };
	uint64_t elements[PRINT_BATCH];
	enum fl_code code = FL_OK;

	if (has_heading) {
		fl_tensor_put(&text, tensor);
		printf("# %s\n", text.data);
	}
	for (uint64_t at = 0; code == FL_OK && at < tensor->count && !ferror(stdout);
	     at += PRINT_BATCH) {
		const size_t count = FL_MIN(tensor->count - at, PRINT_BATCH);

		fl_buffer_resize(&text, 0);
		code = fl_model_read(model, index, at, count, elements, err);
		if (code == FL_OK)
			fl_rows_add(&text, fl_tensor_rows(tensor, ' '), tensor->dtype, at, count,
				    elements);
		fputs(fl_buffer_text(&text), stdout);
	}
	fl_buffer_free(&text);
	return code;
}

static enum fl_code cat(struct job *job, struct fl_error *err)
{
	FL_TRY(fl_model_open(&job->models[0], job->operands[0], &job->reading, err));

	struct fl_model *model = job->models[0];
	const struct fl_layout *layout = fl_model_layout(model);
	const char *name = job->operands[1];

	if (name && !fl_layout_find(layout, name))
		return fl_fail(err, FL_EDATA, "%s: no tensor %s; fl-model info lists them",
			       fl_model_name(model), name);
	FL_TRY(fl_model_verify(model, err)); /* Verify first too: output cannot be taken back. */
	for (size_t i = 0; i < layout->count; i++)
		if (!name || fl_text_is(name, layout->tensors[i].name))
			FL_TRY(print_values(model, i, !name && layout->count > 1, err));
	return fl_model_verify(model, err);
}

static enum fl_code convert(struct job *job, struct fl_error *err)
{
	const struct fl_model_output_options options = { .format = job->to,
							 .flags = job->no_sync ? FL_OUTPUT_NO_SYNC :
										 0,
							 .observer = &fl_cli_observer };

	FL_TRY(fl_model_open(&job->models[0], job->operands[0], &job->reading, err));
	if (job->reading.has_dtype &&
	    !fl_layout_has_dtype(fl_model_layout(job->models[0]), job->reading.dtype))
		return fl_fail(err, FL_EUSAGE,
			       "--dtype: %s states its own types, and convert casts nothing",
			       fl_model_name(job->models[0]));
	return fl_model_convert(job->models[0], job->operands[1], options, err);
}

static enum fl_code diff(struct job *job, struct fl_error *err)
{
	struct fl_buffer lines = { 0 };

	for (int i = 0; i < 2; i++)
		FL_TRY(fl_model_open(&job->models[i], job->operands[i], &job->reading, err));

	const enum fl_code code =
		fl_models_diff(job->models[0], job->models[1],
			       job->has_tolerance ? &job->tolerance : NULL, &lines, err);

	if (code != FL_OK || lines.size == 0) {
		fl_buffer_free(&lines);
		return code;
	}
	FL_TRY(print_records(job, &lines, fl_diff_keys, err));
	return FL_NO;
}

static const struct verb {
	const char *name, *operands;
	unsigned least, most;
	enum fl_code (*run)(struct job *job, struct fl_error *err);
} verbs[] = {
	{ "info", "MODEL", 1, 1, info },
	{ "cat", "MODEL [NAME]", 1, 2, cat },
	{ "convert", "IN OUT", 2, 2, convert },
	{ "diff", "A B", 2, 2, diff },
};
#define VERB_NAMES "info, cat, convert, diff"

static void take_operand(struct job *job, unsigned position, const char *text)
{
	for (size_t i = 0; position == 0 && i < FL_COUNT(verbs); i++)
		if (fl_text_is(text, verbs[i].name))
			job->verb = &verbs[i];
	if (!job->verb)
		fl_cli_usage("\"%s\" is not one of " VERB_NAMES, text);
	if (position > job->verb->most)
		fl_cli_usage("%s: unexpected operand; %s takes %s", text, job->verb->name,
			     job->verb->operands);
	if (position > 0)
		job->operands[position - 1] = text;
}

static void check_flag(const struct job *job, bool is_misplaced, const char *flag)
{
	if (is_misplaced)
		fl_cli_usage("%s: not an option of %s", flag, job->verb->name);
}

static void check_usage(const struct job *job)
{
	if (!job->verb)
		fl_cli_usage("say what to do: " VERB_NAMES);
	if (!job->operands[job->verb->least - 1])
		fl_cli_usage("%s needs %s", job->verb->name, job->verb->operands);
	check_flag(job, job->is_summary && job->verb->run != info, "--summary");
	check_flag(job, job->to && job->verb->run != convert, "--to");
	check_flag(job, job->has_tolerance && job->verb->run != diff, "--tolerance");
	check_flag(job, job->listing.is_chosen && job->verb->run != info && job->verb->run != diff,
		   job->listing.fields ? "--fields" : "--format");
}

static void set_dtype(struct fl_model_options *reading, const char *text)
{
	const char *names[FL_DTYPE_COUNT + 1] = { 0 };

	for (int i = 0; i < FL_DTYPE_COUNT; i++)
		names[i] = fl_dtype_name((enum fl_dtype)i);
	if (!fl_dtype_parse(text, &reading->dtype))
		fl_cli_choice("--dtype", text, names); /* Exits, listing the names. */
	reading->has_dtype = true;
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	static const char *const formats[] = { "safetensors", "folder", "npy", "npz",
					       "torch",	      "text",	"raw", NULL };
	struct job *job = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &job->listing;
		state->child_inputs[1] = &job->no_sync;
		return 0;
	case OPTION_SUMMARY:
		job->is_summary = true;
		return 0;
	case OPTION_TO:
		job->to = formats[fl_cli_choice("--to", arg, formats)];
		return 0;
	case OPTION_TOLERANCE:
		job->tolerance = fl_cli_real("--tolerance", arg, 0, INFINITY);
		job->has_tolerance = true;
		return 0;
	case OPTION_DTYPE:
		set_dtype(&job->reading, arg);
		return 0;
	case ARGP_KEY_ARG:
		take_operand(job, state->arg_num, arg);
		return 0;
	case ARGP_KEY_END:
		check_usage(job);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_option options[] = {
	{ "summary", OPTION_SUMMARY, NULL, 0,
	  "info: check the whole model, and print one record for it" },
	{ "to", OPTION_TO, "FORMAT", 0,
	  "convert: write safetensors, folder, npy, npz, torch, text or raw, whatever OUT's name" },
	{ "tolerance", OPTION_TOLERANCE, "T", 0,
	  "diff: values at most T apart are equal, whatever their types" },
	{ "dtype", OPTION_DTYPE, "TYPE", 0,
	  "The type of raw and text numbers, such as F32 (default for text: F64)" },
	{ 0 },
};

int main(int argc, char **argv)
{
	const struct argp_child children[] = { { &fl_listing_argp }, { &fl_no_sync_argp }, { 0 } };
	const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "info MODEL\ncat MODEL [NAME]\nconvert IN OUT\ndiff A B",
		.doc = "List, print, convert and compare the tensors of models.\v"
		       "A model is a safetensors, .npy, .npz, PyTorch, text or raw file, a Hugging Face "
		       "folder, or - for standard input.",
		.children = children,
	};
	struct job job = { 0 };
	struct fl_error error;

	fl_cli_parse(&argp, argc, argv, &job);

	const enum fl_code code = job.verb->run(&job, &error);

	fl_model_close(job.models[0]);
	fl_model_close(job.models[1]);
	return code == FL_NO ? FL_NO : fl_cli_status(code, &error);
}
