#include "reduce/moments.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "reduce/kernel/kernels.h"

#define VERSION_KEY "flpipe_moments"
#define MODEL_KEY "model_xxh3"

static char *moment_name(size_t kind, const char *tensor)
{
	return fl_format("%s.%s", kind == 0 ? "m" : "v", tensor);
}

static enum fl_code add_tensors(struct fl_moments *moments, const struct fl_tensor *tensor,
				struct fl_error *err)
{
	enum fl_code code = FL_OK;

	for (size_t kind = 0; kind < moments->kinds && code == FL_OK; kind++) {
		char *name = moment_name(kind, tensor->name);

		code = fl_layout_add(&moments->layout, name, FL_F64, tensor->rank, tensor->shape,
				     err);
		free(name);
	}
	return code;
}

static size_t place_of(const struct fl_moments *moments, size_t kind, const char *tensor)
{
	char *name = moment_name(kind, tensor);
	const struct fl_tensor *found = fl_layout_find(&moments->layout, name);

	free(name);
	return found ? (size_t)(found - moments->layout.tensors) : SIZE_MAX;
}

static enum fl_code lay_out(struct fl_moments *moments, const struct fl_layout *model,
			    struct fl_error *err)
{
	for (size_t i = 0; i < model->count; i++)
		if (fl_recipe_steps(moments->reduction->recipe, model->tensors[i].name,
				    model->tensors[i].dtype))
			FL_TRY(add_tensors(moments, &model->tensors[i], err));
	FL_TRY(fl_layout_finish(&moments->layout, err));
	moments->places = fl_alloc(model->count, sizeof(*moments->places));
	for (size_t i = 0; i < model->count; i++)
		for (size_t kind = 0; kind < moments->kinds; kind++)
			moments->places[i][kind] = place_of(moments, kind, model->tensors[i].name);
	return FL_OK;
}

static bool read_count(const struct fl_model *file, const char *key, uint64_t *value)
{
	const char *text = fl_model_metadata(file, key);

	return text && fl_parse_count(text, value) && *value > 0;
}

bool fl_moments_are_for(const char *path, uint64_t model, uint64_t steps)
{
	char checksum[FL_CHECKSUM_SIZE];
	struct fl_model *file;
	struct fl_error unused;
	uint64_t step;
	const bool fits =
		fl_model_open(&file, path, NULL, &unused) == FL_OK &&
		read_count(file, "step", &step) && step == steps &&
		fl_text_is(fl_model_metadata(file, MODEL_KEY), fl_print_checksum(checksum, model));

	fl_model_close(file);
	return fits;
}

static enum fl_code read_header(struct fl_moments *moments, uint64_t *model, struct fl_error *err)
{
	const char *name = fl_model_name(moments->in),
		   *wanted = moments->reduction->recipe->optimizer->name;
	const char *optimizer = fl_model_metadata(moments->in, "optimizer");
	const char *checksum = fl_model_metadata(moments->in, MODEL_KEY);
	uint64_t version, steps;

	if (!read_count(moments->in, VERSION_KEY, &version))
		return fl_fail(err, FL_EDATA, "%s: not a moments file", name);
	if (version > FL_MOMENTS_VERSION)
		return fl_fail(err, FL_EDATA,
			       "%s: moments of version %s, but this flpipe reads up to %d", name,
			       fl_model_metadata(moments->in, VERSION_KEY), FL_MOMENTS_VERSION);
	if (!optimizer || !read_count(moments->in, "step", &steps) || !checksum ||
	    !fl_parse_checksum(checksum, model))
		return fl_fail(err, FL_EDATA,
			       "%s: its optimizer, step or " MODEL_KEY " is missing or damaged",
			       name);
	if (!fl_text_is(optimizer, wanted))
		return fl_fail(err, FL_EDATA, "%s: these are moments of %s, not of %s", name,
			       optimizer, wanted);
	moments->step = steps + 1;
	return FL_OK;
}

static enum fl_code open_earlier(struct fl_moments *moments, struct fl_model *base,
				 struct fl_error *err)
{
	char texts[2][FL_CHECKSUM_SIZE];
	uint64_t owner, checksum;

	FL_TRY(fl_model_open(&moments->in, moments->reduction->moments, NULL, err));
	FL_TRY(read_header(moments, &owner, err));
	FL_TRY(fl_model_checksum(base, &checksum, err));
	if (owner != checksum)
		return fl_fail(err, FL_EDATA,
			       "%s: these moments belong to the model with xxh3 %s, but %s has %s",
			       fl_model_name(moments->in), fl_print_checksum(texts[0], owner),
			       fl_model_name(base), fl_print_checksum(texts[1], checksum));
	return fl_layout_compare(fl_model_layout(moments->in), fl_model_name(moments->in),
				 &moments->layout,
				 "those that --plain and --only leave to the optimiser", err);
}

enum fl_code fl_moments_open(struct fl_moments *moments, const struct fl_reduction *reduction,
			     struct fl_model *base, struct fl_error *err)
{
	*moments = (struct fl_moments){
		.reduction = reduction,
		.step = 1,
		.kinds = reduction->recipe->optimizer->next_second ? 2 : 1,
	};
	FL_TRY(lay_out(moments, fl_model_layout(base), err));
	return reduction->moments ? open_earlier(moments, base, err) : FL_OK;
}

void fl_moments_close(struct fl_moments *moments)
{
	fl_model_output_close(moments->out);
	fl_model_close(moments->in);
	fl_layout_free(&moments->layout);
	free(moments->places);
	*moments = (struct fl_moments){ 0 };
}

enum fl_code fl_moments_begin(struct fl_moments *moments, struct fl_error *err)
{
	if (!moments->reduction || !moments->reduction->moments_out)
		return FL_OK;

	char version[FL_NUMBER_SIZE], step[FL_NUMBER_SIZE], unknown[FL_CHECKSUM_SIZE];
	const struct fl_field metadata[] = {
		{ VERSION_KEY, fl_print_u64(version, FL_MOMENTS_VERSION) },
		{ "optimizer", moments->reduction->recipe->optimizer->name },
		{ "step", fl_print_u64(step, moments->step) },
		{ MODEL_KEY, fl_print_checksum(unknown, 0) },
	};
	const struct fl_model_output_options options = {
		.format = "safetensors",
		.metadata = metadata,
		.metadata_count = FL_COUNT(metadata),
		.flags = moments->reduction->output_flags,
	};

	fl_model_output_close(moments->out);
	return fl_model_create(&moments->out, moments->reduction->moments_out, &moments->layout,
			       &options, err);
}

/* Refuse a moment that is not finite: it would spoil every later step, yet may not show in this. */
static enum fl_code check_values(const struct fl_moments *moments, size_t place, const char *file,
				 const double *values, size_t count, struct fl_error *err)
{
	if (fl_kernels()->fit(values, count, FL_F64))
		return FL_OK;
	return fl_fail(err, FL_EDATA, "%s: tensor %s has a value that is not finite", file,
		       moments->layout.tensors[place].name);
}

enum fl_code fl_moments_read(const struct fl_moments *moments, size_t tensor, uint64_t first,
			     size_t count, double *const values[2], struct fl_error *err)
{
	for (size_t kind = 0; kind < moments->kinds; kind++) {
		const size_t place = moments->places[tensor][kind];

		if (!moments->in) {
			memset(values[kind], 0, count * sizeof(double));
			continue;
		}
		FL_TRY(fl_model_read(moments->in, place, first, count, values[kind], err));
		FL_TRY(check_values(moments, place, fl_model_name(moments->in), values[kind], count,
				    err));
	}
	return FL_OK;
}

enum fl_code fl_moments_write(const struct fl_moments *moments, size_t tensor, uint64_t first,
			      size_t count, double *const values[2], struct fl_error *err)
{
	for (size_t kind = 0; moments->out && kind < moments->kinds; kind++) {
		const size_t place = moments->places[tensor][kind];

		FL_TRY(check_values(moments, place, moments->reduction->moments_out, values[kind],
				    count, err));
		FL_TRY(fl_model_write(moments->out, place, first, count, values[kind], err));
	}
	return FL_OK;
}

enum fl_code fl_moments_commit(struct fl_moments *moments, uint64_t model, struct fl_error *err)
{
	char checksum[FL_CHECKSUM_SIZE];

	if (moments->in)
		FL_TRY(fl_model_verify(moments->in, err));
	if (!moments->out)
		return FL_OK;
	FL_TRY(fl_model_output_amend(moments->out, MODEL_KEY, fl_print_checksum(checksum, model),
				     err));
	return fl_model_commit(moments->out, err);
}
