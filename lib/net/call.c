#include "net/call.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/number.h"

const char *const fl_call_kinds[] = { "allreduce", "broadcast", "allgather", NULL };

uint64_t fl_call_payload(const struct fl_call *call)
{
	const bool only_receives = call->kind == FL_BROADCAST && call->rank != call->root;

	return call->fetch || only_receives ? 0 : call->length;
}

static enum fl_code check_reduction(const struct fl_call *call, struct fl_error *err)
{
	const struct fl_rule *rule = call->method.rule;

	if (rule->choose)
		return fl_fail(err, FL_EUSAGE,
			       "%s compares whole models, so it works on files and not live",
			       rule->name);
	if (rule->traits & FL_RULE_LORA)
		return fl_fail(err, FL_EUSAGE,
			       "lora needs whole layers, so it works on files and not live");
	FL_TRY(fl_method_check(&call->method, err));
	if (call->has_weight && !(call->weight >= 0 && call->weight <= DBL_MAX))
		return fl_fail(err, FL_EUSAGE, "the weight is not a finite number of 0 or more");
	if (call->layout->bytes != call->length)
		return fl_fail(err, FL_EDATA,
			       "the layout has %" PRIu64 " bytes, but the payload %" PRIu64,
			       call->layout->bytes, call->length);
	for (size_t i = 0; i < call->layout->count; i++)
		if (fl_rule_accepts(rule, call->layout->tensors[i].dtype, err) != FL_OK)
			return fl_fail_at(err, "tensor %s", call->layout->tensors[i].name);
	return FL_OK;
}

static enum fl_code check_rank(const char *what, uint32_t rank, uint32_t size, struct fl_error *err)
{
	if (rank < size)
		return FL_OK;
	return fl_fail(err, FL_EUSAGE, "%s %" PRIu32 " is not below the size, %" PRIu32, what, rank,
		       size);
}

enum fl_code fl_call_check(const struct fl_call *call, struct fl_error *err)
{
	if (call->has_seq && !call->group[0])
		return fl_fail(err, FL_EUSAGE, "a seq needs a named group");
	if (!call->has_seq && (call->fetch || call->quorum))
		return fl_fail(err, FL_EUSAGE, "a %s needs a seq",
			       call->fetch ? "fetch" : "quorum");
	if (call->fetch)
		return FL_OK;
	if (call->size == 0 || call->size > FL_GROUP_SIZE_MAX)
		return fl_fail(err, FL_EUSAGE, "the size is not from 1 to %d", FL_GROUP_SIZE_MAX);
	FL_TRY(check_rank("rank", call->rank, call->size, err));
	FL_TRY(check_rank("root", call->root, call->size, err));
	if (call->length > FL_PAYLOAD_MAX)
		return fl_fail(err, FL_EDATA, "the payload is over 128 TiB");
	if (call->quorum > call->size)
		return fl_fail(err, FL_EUSAGE, "the quorum is larger than the size");
	if (call->quorum && call->kind != FL_ALLREDUCE)
		return fl_fail(err, FL_EUSAGE, "only an allreduce takes a quorum");
	return call->kind == FL_ALLREDUCE ? check_reduction(call, err) : FL_OK;
}

struct pair {
	const struct fl_call *call, *other;
	struct fl_error *err;
};

static enum fl_code same_text(const struct pair *pair, const char *what, const char *own,
			      const char *others)
{
	if (fl_text_is(own, others))
		return FL_OK;
	if (pair->call->rank == pair->other->rank)
		return fl_fail(pair->err, FL_EDATA, "rank %" PRIu32 " has %s %s, but had %s before",
			       pair->call->rank, what, own, others);
	return fl_fail(pair->err, FL_EDATA,
		       "rank %" PRIu32 " has %s %s, but rank %" PRIu32 " has %s", pair->call->rank,
		       what, own, pair->other->rank, others);
}

static enum fl_code same_number(const struct pair *pair, const char *what, double own,
				double others)
{
	char own_text[FL_NUMBER_SIZE], others_text[FL_NUMBER_SIZE];

	return own == others ? FL_OK :
			       same_text(pair, what, fl_print_real(own_text, own),
					 fl_print_real(others_text, others));
}

static enum fl_code same_reduction(const struct pair *pair)
{
	const struct fl_call *call = pair->call, *other = pair->other;
	char who[FL_NUMBER_SIZE], other_who[FL_NUMBER_SIZE];

	FL_TRY(same_text(pair, "op", call->method.rule->name, other->method.rule->name));
	if (call->method.rule->traits & FL_RULE_TAKES_TRIM)
		FL_TRY(same_number(pair, "trim", call->method.trim, other->method.trim));
	FL_TRY(same_text(pair, "overflow", call->method.wrap ? "wrapping" : "refused",
			 other->method.wrap ? "wrapping" : "refused"));
	FL_TRY(same_text(pair, "weight", call->has_weight ? "given" : "none",
			 other->has_weight ? "given" : "none"));
	FL_TRY(same_number(pair, "quorum", call->quorum ? call->quorum : call->size,
			   other->quorum ? other->quorum : other->size));
	snprintf(who, sizeof(who), "rank %" PRIu32, call->rank);
	snprintf(other_who, sizeof(other_who), "rank %" PRIu32, other->rank);
	return fl_layout_compare(call->layout, who, other->layout, other_who, pair->err);
}

enum fl_code fl_call_compare(const struct fl_call *call, const struct fl_call *other,
			     struct fl_error *err)
{
	const struct pair pair = { call, other, err };

	FL_TRY(same_text(&pair, "operation", fl_call_kinds[call->kind],
			 fl_call_kinds[other->kind]));
	FL_TRY(same_number(&pair, "size", call->size, other->size));
	return call->kind == FL_ALLREDUCE ? same_reduction(&pair) :
					    same_number(&pair, "root", call->root, other->root);
}

enum fl_code fl_call_compare_length(const struct fl_call *call, const struct fl_call *other,
				    struct fl_error *err)
{
	const struct pair pair = { call, other, err };

	if (!call->is_fixed || (call->kind == FL_BROADCAST && other->rank != other->root))
		return FL_OK;
	return same_number(&pair, "length", (double)call->length, (double)other->length);
}

enum fl_code fl_call_prefix_error(const struct fl_call *call, struct fl_error *err)
{
	if (call->has_seq && call->group[0])
		return fl_fail_at(err, "group %s, seq %" PRIu64, call->group, call->seq);
	return call->group[0] ? fl_fail_at(err, "group %s", call->group) : fl_failure(err);
}

enum fl_code fl_array_layout(struct fl_layout *layout, enum fl_dtype dtype, uint64_t length,
			     struct fl_error *err)
{
	const uint64_t count = length / fl_dtype_size(dtype);

	if (length % fl_dtype_size(dtype) != 0)
		return fl_fail(err, FL_EDATA, "%" PRIu64 " bytes are not whole elements of %s",
			       length, fl_dtype_name(dtype));
	FL_TRY(fl_layout_add(layout, FL_UNNAMED, dtype, 1, &count, err));
	return fl_layout_finish(layout, err);
}

const struct fl_tensor *fl_tensor_at(const struct fl_layout *layout, uint64_t offset)
{
	size_t low = 0, high = layout->count;

	while (high - low > 1) {
		const size_t middle = low + (high - low) / 2;

		*(layout->tensors[middle].offset <= offset ? &low : &high) = middle;
	}
	return &layout->tensors[low];
}

void fl_explain_fault(struct fl_error *err, const struct fl_layout *layout, uint64_t start,
		      const struct fl_fault *fault, uint32_t rank)
{
	const size_t element = fl_dtype_size(fl_tensor_at(layout, start)->dtype);
	const uint64_t offset = start + fault->element * element;
	const struct fl_tensor *tensor = fl_tensor_at(layout, offset);

	fl_error_set(err, FL_EDATA, "tensor %s: element %" PRIu64 " %s", tensor->name,
		     (offset - tensor->offset) / element, fl_fault_text(fault));
	if (fault->kind != FL_FAULT_OVERFLOW)
		fl_error_prefix(err, "rank %" PRIu32, rank);
}

void fl_put_ranks(struct fl_buffer *text, uint32_t size, bool (*test)(const void *, uint32_t),
		  const void *context, size_t limit)
{
	const size_t start = text->size;

	for (uint32_t first = 0; first < size; first++) {
		uint32_t last = first;

		if (!test(context, first))
			continue;
		while (last + 1 < size && test(context, last + 1))
			last++;
		if (text->size - start > limit) {
			fl_buffer_add_text(text, ",...");
			return;
		}
		fl_buffer_printf(text, "%s%" PRIu32, text->size > start ? "," : "", first);
		if (last > first)
			fl_buffer_printf(text, "-%" PRIu32, last);
		first = last;
	}
}
