#include "verbs.h"

#include <stdio.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/cli.h"
#include "model/diff.h"
#include "model/element.h"

#define PRINT_BATCH 4096

static enum fl_code print_records(const struct fl_model_job *job, struct fl_buffer *lines,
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

static enum fl_code summarise(struct fl_model_job *job, struct fl_error *err)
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

enum fl_code fl_verb_info(struct fl_model_job *job, struct fl_error *err)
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

enum fl_code fl_verb_cat(struct fl_model_job *job, struct fl_error *err)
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

enum fl_code fl_verb_convert(struct fl_model_job *job, struct fl_error *err)
{
	const struct fl_model_output_options options = { .format = job->to,
							 .flags = job->no_sync ? FL_OUTPUT_NO_SYNC :
										 0,
							 .observer = &fl_cli_observer };

	job->reading.output = job->operands[1];
	job->conversion.choice = &job->choice;
	FL_TRY(fl_model_open(&job->models[0], job->operands[0], &job->reading, err));
	if (job->reading.has_dtype &&
	    !fl_layout_has_dtype(fl_model_layout(job->models[0]), job->reading.dtype))
		return fl_fail(err, FL_EUSAGE,
			       "--dtype: %s states its own types; to change them, use --cast",
			       fl_model_name(job->models[0]));
	fl_warn_of_shard(job->operands[0], &fl_cli_observer);
	FL_TRY(fl_choice_check(&job->choice, fl_model_layout(job->models[0]), err));
	return fl_model_convert(job->models[0], &job->conversion, job->operands[1], options, err);
}

enum fl_code fl_verb_diff(struct fl_model_job *job, struct fl_error *err)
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

/* The output must not replace the base, without which the pack cannot be read. */
enum fl_code fl_verb_pack(struct fl_model_job *job, struct fl_error *err)
{
	struct fl_packing *packing = &job->packing;

	FL_TRY(fl_model_open(&job->models[1], job->base, &job->reading, err));
	if (fl_model_is_at(job->models[1], job->output) && !fl_is_folder(job->output))
		return fl_fail(err, FL_EUSAGE, "%s is the base, which unpacking needs",
			       job->output);
	FL_TRY(fl_choice_check(&job->choice, fl_model_layout(job->models[1]), err));
	for (size_t i = 0; i < job->plain.count; i++)
		if (!fl_layout_has_match(fl_model_layout(job->models[1]), job->plain.globs[i]))
			fl_cli_say("--plain: no tensor matches \"%s\"", job->plain.globs[i]);
	job->reading.like = packing->bits ? job->models[1] : NULL;
	packing->choice = job->reading.needed = &job->choice;
	packing->plain = &job->plain;
	packing->flags = job->no_sync ? FL_OUTPUT_NO_SYNC : 0;
	FL_TRY(fl_model_open(&job->models[0], job->operands[0], &job->reading, err));
	if (packing->bits)
		FL_TRY(fl_model_checksum(job->models[0], &packing->seed, err));
	return fl_pack(job->models[0], job->models[1], packing, job->output ? job->output : "-",
		       err);
}

enum fl_code fl_verb_unpack(struct fl_model_job *job, struct fl_error *err)
{
	FL_TRY(fl_model_open(&job->models[1], job->base, &job->reading, err));
	return fl_unpack(job->operands[0], job->models[1], job->output ? job->output : "-",
			 job->no_sync ? FL_OUTPUT_NO_SYNC : 0, err);
}
