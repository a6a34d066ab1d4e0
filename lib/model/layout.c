#include "model/layout.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"

/* An empty tensor's other dimensions are bounded too, so that no stride can overflow. */
static bool count_elements(unsigned rank, const uint64_t *shape, uint64_t *count)
{
	uint64_t bound = 1;

	*count = 1;
	for (unsigned i = 0; i < rank; i++) {
		if (__builtin_mul_overflow(bound, FL_MAX(shape[i], 1), &bound) ||
		    bound > FL_MODEL_BYTES_MAX)
			return false;
		*count *= shape[i];
	}
	return true;
}

static void append(struct fl_layout *layout, struct fl_tensor tensor, const char *name,
		   const uint64_t *shape)
{
	tensor.name = fl_strdup(name);
	tensor.shape = fl_alloc(tensor.rank, sizeof(*shape));
	for (unsigned i = 0; i < tensor.rank; i++)
		tensor.shape[i] = shape[i];
	layout->tensors =
		fl_grow(layout->tensors, &layout->capacity, layout->count + 1, sizeof(tensor));
	layout->tensors[layout->count++] = tensor;
	layout->elements += tensor.count;
	layout->bytes += fl_tensor_bytes(&tensor);
}

enum fl_code fl_layout_add(struct fl_layout *layout, const char *name, enum fl_dtype dtype,
			   unsigned rank, const uint64_t *shape, struct fl_error *err)
{
	struct fl_tensor tensor = { .dtype = dtype, .rank = rank, .added = layout->count };
	const size_t length = strlen(name), bits = fl_dtype_bits(dtype);

	if (layout->count == FL_TENSORS_MAX)
		return fl_fail(err, FL_EDATA, "more than %d tensors", FL_TENSORS_MAX);
	if (length > FL_TENSOR_NAME_MAX)
		return fl_fail(err, FL_EDATA, "tensor %.40s...: its name is over %d bytes", name,
			       FL_TENSOR_NAME_MAX);
	if (!fl_utf8_valid(name, length))
		return fl_fail(err, FL_EDATA, "tensor %s: its name is not UTF-8", name);
	if (rank > FL_RANK_MAX)
		return fl_fail(err, FL_EDATA, "tensor %s: over %d dimensions", name, FL_RANK_MAX);
	if (!count_elements(rank, shape, &tensor.count) ||
	    layout->bytes + fl_tensor_bytes(&tensor) > FL_MODEL_BYTES_MAX)
		return fl_fail(err, FL_EDATA, "tensor %s: its shape is impossibly large", name);
	if (tensor.count * bits % 8)
		return fl_fail(err, FL_EDATA, "tensor %s: its elements fill no whole bytes", name);
	if (bits < 8)
		tensor.count = tensor.count * bits / 8;
	append(layout, tensor, name, shape);
	return FL_OK;
}

static int by_name(const void *a, const void *b)
{
	return fl_natural_compare(((const struct fl_tensor *)a)->name,
				  ((const struct fl_tensor *)b)->name);
}

void fl_layout_recount(struct fl_layout *layout)
{
	layout->elements = layout->bytes = 0;
	for (size_t i = 0; i < layout->count; i++) {
		struct fl_tensor *tensor = &layout->tensors[i];

		tensor->offset = layout->bytes;
		layout->bytes += fl_tensor_bytes(tensor);
		layout->elements += fl_tensor_bytes(tensor) * 8 / fl_dtype_bits(tensor->dtype);
	}
}

enum fl_code fl_layout_finish(struct fl_layout *layout, struct fl_error *err)
{
	if (layout->count == 0)
		return FL_OK;
	qsort(layout->tensors, layout->count, sizeof(*layout->tensors), by_name);
	for (size_t i = 1; i < layout->count; i++)
		if (fl_text_is(layout->tensors[i].name, layout->tensors[i - 1].name))
			return fl_fail(err, FL_EDATA, "tensor %s appears twice",
				       layout->tensors[i].name);
	fl_layout_recount(layout);
	return FL_OK;
}

void fl_layout_copy(struct fl_layout *copy, const struct fl_layout *layout)
{
	*copy = (struct fl_layout){ 0 };
	for (size_t i = 0; i < layout->count; i++)
		append(copy, layout->tensors[i], layout->tensors[i].name, layout->tensors[i].shape);
}

void fl_layout_free(struct fl_layout *layout)
{
	for (size_t i = 0; i < layout->count; i++) {
		free(layout->tensors[i].name);
		free(layout->tensors[i].shape);
	}
	free(layout->tensors);
	*layout = (struct fl_layout){ 0 };
}

const struct fl_tensor *fl_layout_find(const struct fl_layout *layout, const char *name)
{
	const struct fl_tensor key = { .name = (char *)name };

	return layout->count ? bsearch(&key, layout->tensors, layout->count, sizeof(key), by_name) :
			       NULL;
}

bool fl_tensor_same_shape(const struct fl_tensor *a, const struct fl_tensor *b)
{
	return a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof(*a->shape)) == 0;
}

char *fl_print_shape(char text[FL_SHAPE_SIZE], const struct fl_tensor *tensor)
{
	char *end = stpcpy(text, "["), number[FL_NUMBER_SIZE];

	for (unsigned i = 0; i < tensor->rank; i++)
		end = stpcpy(stpcpy(end, i ? "," : ""), fl_print_u64(number, tensor->shape[i]));
	memcpy(end, "]", 2);
	return text;
}

enum fl_code fl_tensor_compare(const struct fl_tensor *got, const char *who,
			       const struct fl_tensor *wanted, const char *wanted_who,
			       struct fl_error *err)
{
	char shape[FL_SHAPE_SIZE], wanted_shape[FL_SHAPE_SIZE];

	if (!fl_tensor_same_shape(got, wanted))
		return fl_fail(err, FL_EDATA, "%s: tensor %s has shape %s, but %s in %s", who,
			       got->name, fl_print_shape(shape, got),
			       fl_print_shape(wanted_shape, wanted), wanted_who);
	if (got->dtype != wanted->dtype)
		return fl_fail(err, FL_EDATA, "%s: tensor %s has type %s, but %s in %s", who,
			       got->name, fl_dtype_name(got->dtype), fl_dtype_name(wanted->dtype),
			       wanted_who);
	return FL_OK;
}

/* If one name is the other with a prefix such as "module." before one of its dotted parts, where
 * that prefix starts in the longer name. Otherwise NULL. */
static const char *find_prefix(const char *a, const char *b, int *length)
{
	const char *longer = strlen(a) > strlen(b) ? a : b, *shorter = longer == a ? b : a;

	*length = (int)(strlen(longer) - strlen(shorter));
	for (size_t at = 0; *length > 0 && shorter[at]; at++) {
		if ((at == 0 || shorter[at - 1] == '.') && longer[at + *length - 1] == '.' &&
		    fl_text_is(shorter + at, longer + at + *length))
			return longer + at;
		if (shorter[at] != longer[at])
			break;
	}
	return NULL;
}

enum fl_code fl_layout_refuse_missing(const struct fl_layout *layout, const char *who,
				      const struct fl_layout *wanted, const char *wanted_who,
				      const char *name, struct fl_error *err)
{
	for (size_t i = 0; i < layout->count; i++) {
		const char *own = layout->tensors[i].name;
		int length;
		const char *prefix = find_prefix(own, name, &length);

		if (prefix && !fl_layout_find(wanted, own))
			return fl_fail(
				err, FL_EDATA,
				"%s: tensor %s is missing, but is in %s; %s differs by the prefix \"%.*s\", so see fl-model convert --strip-prefix",
				who, name, wanted_who, own, length, prefix);
	}
	return fl_fail(err, FL_EDATA, "%s: tensor %s is missing, but is in %s", who, name,
		       wanted_who);
}

enum fl_code fl_layout_compare(const struct fl_layout *layout, const char *who,
			       const struct fl_layout *wanted, const char *wanted_who,
			       struct fl_error *err)
{
	size_t i = 0;

	for (; i < FL_MIN(layout->count, wanted->count); i++) {
		if (!fl_text_is(layout->tensors[i].name, wanted->tensors[i].name))
			break;
		FL_TRY(fl_tensor_compare(&layout->tensors[i], who, &wanted->tensors[i], wanted_who,
					 err));
	}
	for (size_t k = i; k < wanted->count; k++)
		if (!fl_layout_find(layout, wanted->tensors[k].name))
			return fl_layout_refuse_missing(layout, who, wanted, wanted_who,
							wanted->tensors[k].name, err);
	for (size_t k = i; k < layout->count; k++)
		if (!fl_layout_find(wanted, layout->tensors[k].name))
			return fl_fail(err, FL_EDATA, "%s: tensor %s is not in %s", who,
				       layout->tensors[k].name, wanted_who);
	return FL_OK;
}

void fl_tensor_put(struct fl_buffer *line, const struct fl_tensor *tensor)
{
	char shape[FL_SHAPE_SIZE];

	fl_put(line, "name", tensor->name);
	fl_put(line, "dtype", fl_dtype_name(tensor->dtype));
	fl_put(line, "shape", fl_print_shape(shape, tensor));
}

bool fl_layout_has_dtype(const struct fl_layout *layout, enum fl_dtype dtype)
{
	for (size_t i = 0; i < layout->count; i++)
		if (layout->tensors[i].dtype == dtype)
			return true;
	return false;
}

void fl_layout_put(struct fl_buffer *lines, const struct fl_layout *layout)
{
	for (size_t i = 0; i < layout->count; i++) {
		fl_tensor_put(lines, &layout->tensors[i]);
		fl_put_end(lines);
	}
}

static bool parse_shape(const char *text, unsigned *rank, uint64_t shape[FL_RANK_MAX])
{
	*rank = 0;
	if (fl_text_is(text, "[]"))
		return true;
	for (char lead = '['; *text == lead; lead = ',') {
		const size_t digits = strspn(++text, "0123456789");

		if (digits == 0 || digits > 18 || *rank == FL_RANK_MAX)
			return false;
		shape[(*rank)++] = strtoull(text, NULL, 10);
		text += digits;
	}
	return *rank > 0 && fl_text_is(text, "]");
}

enum fl_code fl_layout_add_record(struct fl_layout *layout, const struct fl_record *record,
				  struct fl_error *err)
{
	const char *name = fl_record_get(record, "name"), *type = fl_record_get(record, "dtype");
	const char *sizes = fl_record_get(record, "shape");
	uint64_t shape[FL_RANK_MAX];
	enum fl_dtype dtype;
	unsigned rank;

	if (!name || !type || !sizes)
		return fl_fail(err, FL_EDATA, "a tensor needs name=, dtype= and shape=");
	if (!fl_dtype_parse(type, &dtype))
		return fl_fail(err, FL_EDATA, "tensor %s: unknown type %s", name, type);
	if (!parse_shape(sizes, &rank, shape))
		return fl_fail(err, FL_EDATA, "tensor %s: %s is not a shape such as [4,3]", name,
			       sizes);
	return fl_layout_add(layout, name, dtype, rank, shape, err);
}
