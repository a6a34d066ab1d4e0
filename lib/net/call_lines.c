#include "net/call_lines.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "net/wire.h"

static void put_if(struct fl_buffer *line, const char *key, bool yes)
{
	if (yes)
		fl_put(line, key, "yes");
}

/* Most numbers here are whole, and an integer prints much faster than a double. */
static void put_number(struct fl_buffer *line, const char *key, double value)
{
	if (value < 1e15 && value == (double)(uint64_t)value)
		fl_put_u64(line, key, (uint64_t)value);
	else
		fl_put_real(line, key, value);
}

static void put_reduction(struct fl_buffer *line, struct fl_buffer *tensors,
			  const struct fl_call *call)
{
	const struct fl_layout *layout = call->layout;
	const size_t before = tensors->size;

	fl_put(line, "op", call->method.rule->name);
	if (call->method.rule->traits & FL_RULE_TAKES_TRIM)
		fl_put_real(line, "trim", call->method.trim);
	if (call->has_weight)
		put_number(line, "weight", call->weight);
	if (call->quorum) {
		fl_put_u64(line, "quorum", call->quorum);
		put_number(line, "grace", call->grace);
	}
	if (layout->count == 1 && layout->tensors->rank == 1 &&
	    fl_text_is(layout->tensors->name, FL_UNNAMED)) {
		fl_put(line, "dtype", fl_dtype_name(layout->tensors->dtype));
	} else {
		fl_layout_put(tensors, layout);
		fl_put_u64(line, "layout", tensors->size - before);
	}
}

void fl_call_put(struct fl_buffer *line, struct fl_buffer *tensors, const struct fl_call *call)
{
	if (call->group[0])
		fl_put(line, "group", call->group);
	if (call->has_seq)
		fl_put_u64(line, "seq", call->seq);
	if (call->timeout != FL_CALL_TIMEOUT)
		put_number(line, "timeout", call->timeout);
	put_if(line, "fetch", call->fetch);
	if (call->fetch)
		return;
	fl_put_u64(line, "rank", call->rank);
	fl_put_u64(line, "size", call->size);
	fl_put_u64(line, "length", call->length);
	put_if(line, "fixed", call->is_fixed);
	put_if(line, "mute", call->skips_result);
	put_if(line, "continues", call->continues);
	put_if(line, "folder", call->is_folder);
	if (call->kind == FL_BROADCAST)
		fl_put_u64(line, "root", call->root);
	if (call->kind == FL_ALLREDUCE)
		put_reduction(line, tensors, call);
}

void fl_call_put_whole(struct fl_buffer *text, const struct fl_call *call)
{
	struct fl_buffer tensors = { 0 };

	fl_put(text, "kind", fl_call_kinds[call->kind]);
	fl_call_put(text, &tensors, call);
	fl_put_end(text);
	fl_buffer_add(text, tensors.data, tensors.size);
	fl_buffer_free(&tensors);
}

static enum fl_code parse_u32(const struct fl_record *line, const char *key,
			      enum fl_presence presence, uint32_t *value, struct fl_error *err)
{
	uint64_t wide = *value;

	FL_TRY(fl_field_count(line, key, presence, UINT32_MAX, &wide, err));
	*value = (uint32_t)wide;
	return FL_OK;
}

static enum fl_code parse_reduction(struct fl_call *call, struct fl_layout_hint *hint,
				    const struct fl_record *line, struct fl_error *err)
{
	const char *op = fl_record_get(line, "op"), *dtype = fl_record_get(line, "dtype");

	call->method = (struct fl_method){ .rule = op ? fl_rule_named(op) : fl_rules,
					   .trim = FL_DEFAULT_TRIM };
	if (!call->method.rule)
		return fl_fail(err, FL_EDATA, "op=%.40s is not a rule", op);
	call->has_weight = fl_record_get(line, "weight") != NULL;
	FL_TRY(fl_field_real(line, "trim", FL_OPTIONAL, &call->method.trim, err));
	FL_TRY(fl_field_real(line, "weight", FL_OPTIONAL, &call->weight, err));
	FL_TRY(fl_field_real(line, "grace", FL_OPTIONAL, &call->grace, err));
	if (!dtype == !fl_record_get(line, "layout"))
		return fl_fail(err, FL_EDATA, "an allreduce needs either dtype= or layout=");
	if ((hint->has_dtype = dtype != NULL) && !fl_dtype_parse(dtype, &hint->dtype))
		return fl_fail(err, FL_EDATA, "dtype=%.40s is not a type", dtype);
	return fl_field_count(line, "layout", FL_OPTIONAL, FL_LAYOUT_TEXT_MAX, &hint->text_size,
			      err);
}

static enum fl_code parse_name(struct fl_call *call, const struct fl_record *line,
			       struct fl_error *err)
{
	const char *group = fl_record_get(line, "group");

	while (fl_call_kinds[call->kind] && !fl_wire_is(line, fl_call_kinds[call->kind]))
		call->kind++;
	if (!fl_call_kinds[call->kind])
		return fl_fail(err, FL_EDATA, "kind= is not a collective");
	if (group && fl_id_check(group, err) != FL_OK)
		return fl_fail_at(err, "group");
	if (group)
		memcpy(call->group, group, strlen(group) + 1);
	call->has_seq = fl_record_get(line, "seq") != NULL;
	return fl_field_count(line, "seq", FL_OPTIONAL, UINT64_MAX, &call->seq, err);
}

enum fl_code fl_call_parse(struct fl_call *call, struct fl_layout_hint *hint,
			   const struct fl_record *line, struct fl_error *err)
{
	*call = (struct fl_call){ .timeout = FL_CALL_TIMEOUT,
				  .fetch = fl_field_yes(line, "fetch") };
	*hint = (struct fl_layout_hint){ 0 };
	FL_TRY(parse_name(call, line, err));
	FL_TRY(fl_field_real(line, "timeout", FL_OPTIONAL, &call->timeout, err));
	if (call->fetch)
		return FL_OK;
	call->is_fixed = fl_field_yes(line, "fixed");
	call->skips_result = fl_field_yes(line, "mute");
	call->continues = fl_field_yes(line, "continues");
	call->is_folder = fl_field_yes(line, "folder");
	FL_TRY(parse_u32(line, "rank", FL_REQUIRED, &call->rank, err));
	FL_TRY(parse_u32(line, "size", FL_REQUIRED, &call->size, err));
	FL_TRY(parse_u32(line, "quorum", FL_OPTIONAL, &call->quorum, err));
	FL_TRY(fl_field_count(line, "length", FL_OPTIONAL, FL_PAYLOAD_MAX, &call->length, err));
	if (call->kind == FL_BROADCAST)
		return parse_u32(line, "root", FL_REQUIRED, &call->root, err);
	return call->kind == FL_ALLREDUCE ? parse_reduction(call, hint, line, err) : FL_OK;
}

enum fl_code fl_layout_parse(struct fl_layout *layout, char *text, size_t size,
			     struct fl_error *err)
{
	struct fl_record record;

	for (size_t at = 0; at < size;) {
		char *end = memchr(text + at, '\n', size - at);

		if (!end)
			return fl_fail(err, FL_EDATA, "layout: its last line has no end");
		*end = '\0';
		if (fl_record_parse(&record, text + at, FL_KEYS_MAX, err) != FL_OK ||
		    fl_layout_add_record(layout, &record, err) != FL_OK)
			return fl_fail_at(err, "layout");
		at = (size_t)(end - text) + 1;
	}
	return fl_layout_finish(layout, err);
}

enum fl_code fl_call_take_layout(struct fl_call *call, struct fl_layout *layout,
				 const struct fl_layout_hint *hint, char *text,
				 struct fl_error *err)
{
	if (call->kind != FL_ALLREDUCE || call->fetch)
		return FL_OK;
	call->layout = layout;
	return hint->has_dtype ? fl_array_layout(layout, hint->dtype, call->length, err) :
				 fl_layout_parse(layout, text, hint->text_size, err);
}

void fl_head_put(struct fl_buffer *line, const struct fl_head *head)
{
	char number[FL_NUMBER_SIZE];

	fl_put_u64(line, "length", head->length);
	put_if(line, "folder", head->is_folder);
	if (!head->lengths)
		return;
	fl_put_u64(line, "lengths", head->lengths[0]);
	for (uint32_t rank = 1; rank < head->size; rank++) {
		fl_buffer_add_byte(line, ',');
		fl_buffer_add_text(line, fl_print_u64(number, head->lengths[rank]));
	}
}

static bool parse_lengths(struct fl_head *head, uint64_t **lengths, const char *text)
{
	uint64_t total = 0;
	size_t capacity = 0;

	for (char *end; head->size < FL_GROUP_SIZE_MAX && *text >= '0' && *text <= '9';
	     text = end + 1) {
		const uint64_t length = strtoull(text, &end, 10);

		if (length > FL_PAYLOAD_MAX)
			return false;
		head->lengths = *lengths =
			fl_grow(*lengths, &capacity, head->size + 1, sizeof(length));
		(*lengths)[head->size++] = length;
		total += length;
		if (*end != ',')
			return !*end && total == head->length;
	}
	return false;
}

enum fl_code fl_head_parse(struct fl_head *head, uint64_t **lengths, const struct fl_record *line,
			   struct fl_error *err)
{
	const char *list = fl_record_get(line, "lengths");

	*head = (struct fl_head){ .is_folder = fl_field_yes(line, "folder") };
	*lengths = NULL;
	FL_TRY(fl_field_count(line, "length", FL_REQUIRED, UINT64_MAX, &head->length, err));
	if (list && !parse_lengths(head, lengths, list))
		return fl_fail(err, FL_EDATA, "lengths= does not add up to length=");
	return FL_OK;
}

void fl_receipt_put(struct fl_buffer *line, const struct fl_receipt *receipt)
{
	fl_put_checksum(line, "xxh3", receipt->checksum);
	fl_put_u64(line, "ranks", receipt->ranks);
	put_number(line, "weight", receipt->weight);
	put_if(line, "late", receipt->is_late);
}

enum fl_code fl_receipt_parse(struct fl_receipt *receipt, const struct fl_record *line,
			      struct fl_error *err)
{
	*receipt = (struct fl_receipt){ .is_late = fl_field_yes(line, "late") };
	FL_TRY(fl_field_checksum(line, "xxh3", FL_REQUIRED, &receipt->checksum, err));
	FL_TRY(parse_u32(line, "ranks", FL_REQUIRED, &receipt->ranks, err));
	return fl_field_real(line, "weight", FL_REQUIRED, &receipt->weight, err);
}
