#include "reduce/inputs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "record/samples.h"
#include "reduce/rule/rule.h"

static void append(struct fl_reduce_inputs *inputs, struct fl_reduce_input input)
{
	inputs->items = fl_grow(inputs->items, &inputs->capacity, inputs->count + 1, sizeof(input));
	inputs->items[inputs->count++] = input;
}

void fl_reduce_inputs_add(struct fl_reduce_inputs *inputs, const char *path, double weight)
{
	append(inputs, (struct fl_reduce_input){ .path = fl_strdup(path), .weight = weight });
}

static enum fl_code read_weight(struct fl_reduce_input *input, const struct fl_record *record,
				struct fl_error *err)
{
	const char *key = fl_record_get(record, "weight") ? "weight" : "samples";
	const char *text = fl_record_get(record, key);

	input->has_weight = text != NULL;
	if (text && !fl_parse_real(text, &input->weight))
		return fl_fail(err, FL_EDATA, "%s: \"%s\" is not a number", key, text);
	if (input->weight < 0)
		return fl_fail(err, FL_EDATA, "%s: %s is negative", key, text);
	return FL_OK;
}

static enum fl_code read_checks(struct fl_reduce_input *input, const struct fl_record *record,
				struct fl_error *err)
{
	const char *checksum = fl_record_get(record, "xxh3"), *of = fl_record_get(record, "of");

	input->has_checksum = checksum != NULL;
	if (checksum && !fl_parse_checksum(checksum, &input->checksum))
		return fl_fail(err, FL_EDATA, "xxh3: \"%s\" is not 16 hexadecimal digits",
			       checksum);
	if (of && !fl_parse_count(of, &input->of))
		return fl_fail(err, FL_EDATA, "of: \"%s\" is not a whole number", of);
	return FL_OK;
}

static enum fl_code add_record(void *context, struct fl_record *record, struct fl_error *err)
{
	struct fl_reduce_inputs *inputs = context;
	const char *path = fl_record_get(record, "model"), *id = fl_record_get(record, "id");
	const char *status = fl_record_get(record, "status");
	struct fl_reduce_input input = { .weight = 1 };

	if (status && (strcasecmp(status, "failed") == 0 || strcasecmp(status, "late") == 0))
		return FL_OK;
	if (status && strcasecmp(status, "ok") != 0)
		return fl_fail(err, FL_EDATA, "status: \"%s\" is not ok, failed or late", status);
	if (!path)
		return id ? fl_fail(err, FL_EDATA, "client %s has no model=", id) :
			    fl_fail(err, FL_EDATA, "the record has no model=");
	if (inputs->count == FL_INPUTS_MAX)
		return fl_fail(err, FL_EDATA, "more than %d inputs", FL_INPUTS_MAX);
	if (!inputs->unweighted) {
		const char *ignored = fl_samples_settle(record);

		if (ignored && !inputs->ignored_key)
			inputs->ignored_key = fl_strdup(ignored);
		FL_TRY(read_weight(&input, record, err));
	}
	FL_TRY(read_checks(&input, record, err));
	input.path = fl_strdup(path);
	input.id = id ? fl_strdup(id) : NULL;
	append(inputs, input);
	return FL_OK;
}

static const char *label(const struct fl_reduce_input *input)
{
	return input->id ? input->id : input->path;
}

static int by_label(const void *a, const void *b)
{
	return fl_natural_compare(label(a), label(b));
}

/* Refuse a list shorter than its of= says. of= ends a record, so a cut line has lost that key or
 * some of its digits, and does not count. */
static enum fl_code check_complete(const struct fl_reduce_inputs *inputs, struct fl_error *err)
{
	uint64_t promised = 0, whole = 0;

	for (size_t i = 0; i < inputs->count; i++)
		promised = FL_MAX(promised, inputs->items[i].of);
	for (size_t i = 0; i < inputs->count; i++)
		whole += inputs->items[i].of == promised;
	if (whole < promised)
		return fl_fail(err, FL_EDATA, "only %" PRIu64 " of %" PRIu64 " records came", whole,
			       promised);
	return FL_OK;
}

static enum fl_code check_neighbours(const struct fl_reduce_input *a,
				     const struct fl_reduce_input *b, struct fl_error *err)
{
	if (by_label(a, b) == 0)
		return fl_fail(err, FL_EDATA, "%s %s is repeated", a->id ? "id" : "model",
			       label(a));
	if (a->has_weight != b->has_weight)
		return fl_fail(err, FL_EDATA, "%s has a weight or samples, but %s has neither",
			       label(a->has_weight ? a : b), label(a->has_weight ? b : a));
	return FL_OK;
}

static enum fl_code finish(struct fl_reduce_inputs *inputs, const char *where, struct fl_error *err)
{
	if (inputs->count == 0)
		return inputs->may_be_empty ?
			       FL_OK :
			       fl_fail(err, FL_ELATER, "%s: no models to reduce", where);
	inputs->from_records = true;
	qsort(inputs->items, inputs->count, sizeof(*inputs->items), by_label);

	enum fl_code code = check_complete(inputs, err);

	for (size_t i = 1; i < inputs->count && code == FL_OK; i++)
		code = check_neighbours(&inputs->items[i - 1], &inputs->items[i], err);
	return code == FL_OK ? FL_OK : fl_fail_at(err, "%s", where);
}

static int by_path(const void *left, const void *right)
{
	const struct fl_reduce_input *a = left, *b = right;
	const int order = strcmp(a->path, b->path);

	return order ? order : by_label(a, b);
}

/* If two ids have one path, one client's model has probably replaced the other's. */
static void warn_of_shared_path(const struct fl_reduce_inputs *inputs,
				const struct fl_observer *observer)
{
	struct fl_reduce_input *sorted = fl_alloc(inputs->count, sizeof(*sorted));
	size_t i = 1;

	memcpy(sorted, inputs->items, inputs->count * sizeof(*sorted));
	qsort(sorted, inputs->count, sizeof(*sorted), by_path);
	while (i < inputs->count && !fl_text_is(sorted[i - 1].path, sorted[i].path))
		i++;
	if (i < inputs->count)
		fl_warn(observer, "%s: both %s and %s name this model, so it counts for each",
			sorted[i].path, label(&sorted[i - 1]), label(&sorted[i]));
	free(sorted);
}

enum fl_code fl_reduce_inputs_read(struct fl_reduce_inputs *inputs, const char *path,
				   struct fl_input input, struct fl_error *err)
{
	static const struct fl_key keys[] = {
		{ "id", FL_ID_ALIASES },
		{ "samples", FL_SAMPLES_ALIASES, true },
		{ "weight", NULL, true },
		{ "model" },
		{ "xxh3", .has_fixed_form = true },
		{ "status", .has_fixed_form = true },
		{ "of", NULL, true },
		{ 0 },
	};
	char *const operands[] = { (char *)path };

	input.operands = operands;
	input.operand_count = 1;
	input.files_only = true;
	input.keys = keys;
	FL_TRY(fl_read_records(&input, add_record, inputs, err));
	FL_TRY(finish(inputs, fl_input_name(path), err));
	if (inputs->ignored_key)
		fl_warn(input.observer, "%s: " FL_NOT_THE_WEIGHT, fl_input_name(path),
			inputs->ignored_key);
	if (inputs->count)
		warn_of_shared_path(inputs, input.observer);
	return FL_OK;
}

enum fl_code fl_reduce_input_check(const struct fl_reduce_input *input, struct fl_model *model,
				   struct fl_error *err)
{
	char got[FL_CHECKSUM_SIZE], wanted[FL_CHECKSUM_SIZE];
	uint64_t checksum;

	if (!input->has_checksum || (input->survey && fl_model_expect_survey(model, input->survey)))
		return FL_OK;
	FL_TRY(fl_model_checksum(model, &checksum, err));
	if (checksum != input->checksum)
		return fl_fail(err, FL_EDATA, "%s: its xxh3 is %s, but its record says %s",
			       fl_model_name(model), fl_print_checksum(got, checksum),
			       fl_print_checksum(wanted, input->checksum));
	return FL_OK;
}

void fl_reduce_inputs_free(struct fl_reduce_inputs *inputs)
{
	for (size_t i = 0; i < inputs->count; i++) {
		free(inputs->items[i].path);
		free(inputs->items[i].id);
		free(inputs->items[i].base);
	}
	free(inputs->items);
	free(inputs->ignored_key);
	*inputs = (struct fl_reduce_inputs){ 0 };
}
