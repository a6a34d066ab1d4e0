#include "reduce/pack/quantised.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/owner.h"
#include "model/bytes.h"
#include "reduce/hazards.h"
#include "reduce/kernel/kernels.h"
#include "reduce/pack/eden.h"

enum record_kind {
	ABSENT,
	EXACT,
	QUANTISED,
	TIED, /* To an earlier tensor. */
	RECORD_KINDS
};

/* What tied tensors share. */
struct storage {
	size_t first; /* One more than the index of the tensor that was written for it, or 0. */
	bool is_exact; /* One of its tensors must not be quantised. */
};

/* The state of writing. */
struct encoder {
	struct fl_pack_writer *writer;
	struct fl_model *model;
	const struct fl_packing *packing;
	struct fl_patterns statistics;
	struct storage *storages;
	uint64_t block; /* The next block's number, which chooses its random signs. */
};

/* values[i] += sign x the base's elements, or nothing if the update is a difference already. An
 * infinity that both have, as in an attention mask, differs by 0. */
static enum fl_code add_base(double *values, double sign, const struct fl_pack_head *head,
			     struct fl_model *base, size_t tensor, uint64_t first, size_t count,
			     struct fl_error *err)
{
	const enum fl_dtype dtype = fl_model_holding(base, tensor).dtype;
	double elements[FL_EDEN_BLOCK];

	if (head->deltas)
		return FL_OK;
	FL_TRY(fl_model_read(base, tensor, first, count, elements, err));
	for (size_t i = sign < 0 && !fl_kernels()->fit(values, count, FL_F64) ? 0 : count;
	     i < count; i++) {
		char *element = (char *)elements + i * fl_dtype_size(dtype);

		if (isinf(values[i]) && values[i] == fl_dtype_load(dtype, element))
			fl_dtype_store(dtype, element, values[i] = 0);
	}
	fl_kernels()->add_rows(values, (const void *[]){ elements }, &sign, 1, dtype, 0, count);
	return FL_OK;
}

/* Quantising adds error, which could make a variance negative or spoil a quantised layer's
 * scales. Floats of 8 bits stay exact too. */
static bool may_quantise(const struct encoder *encoder, const struct fl_tensor *tensor,
			 enum fl_dtype dtype)
{
	const struct fl_hazard *hazard = fl_hazard_of(tensor);

	return FL_MAX(dtype, tensor->dtype) <= FL_BF16 &&
	       !(hazard && hazard->traits & (FL_HAZARD_VARIANCE | FL_HAZARD_DIFFERS)) &&
	       !fl_patterns_match(&encoder->statistics, tensor->name) &&
	       !fl_patterns_match(encoder->packing->plain, tensor->name);
}

static enum fl_code write_exact(const struct encoder *encoder, size_t tensor,
				struct fl_holding held, struct fl_error *err)
{
	struct fl_pack_writer *writer = encoder->writer;

	for (uint64_t first = 0; first < held.count; first += FL_FRAME) {
		const size_t count = FL_MIN(held.count - first, FL_FRAME);

		FL_TRY(fl_model_read(encoder->model, tensor, first, count, writer->frame.elements,
				     err));
		FL_TRY(fl_pack_write_elements(writer, tensor, held.dtype, first, count, err));
	}
	return FL_OK;
}

static enum fl_code write_quantised(struct encoder *encoder, size_t tensor, struct fl_holding held,
				    struct fl_error *err)
{
	struct fl_pack_writer *writer = encoder->writer;
	const struct fl_pack_head *head = &writer->head;
	void *elements = writer->frame.elements;
	double values[FL_EDEN_BLOCK];
	uint64_t first = 0;

	for (size_t count; (count = fl_eden_block_size(held.count - first)); first += count) {
		FL_TRY(fl_model_read(encoder->model, tensor, first, count, elements, err));
		fl_kernels()->widen(values, elements, held.dtype, count);
		FL_TRY(add_base(values, -1, head, writer->base, tensor, first, count, err));
		if (!fl_eden_encode(elements, values, count, head->bits,
				    fl_random_stream(head->seed, encoder->block++)))
			return fl_fail(
				err, FL_EDATA,
				"%s: tensor %s: among elements %ju to %ju is a change that is NaN, infinite or too large to quantise",
				fl_model_name(encoder->model),
				fl_model_layout(encoder->model)->tensors[tensor].name,
				(uintmax_t)first, (uintmax_t)(first + count - 1));
		fl_buffer_add(&writer->pending, elements, FL_EDEN_BYTES(count, head->bits));
		FL_TRY(fl_pack_writer_drain(writer, err));
	}
	FL_TRY(fl_model_read(encoder->model, tensor, first, held.count - first, elements, err));
	fl_buffer_add(&writer->pending, elements, (held.count - first) * fl_dtype_size(held.dtype));
	return fl_pack_writer_drain(writer, err);
}

static enum fl_code write_record(struct encoder *encoder, size_t index, struct fl_error *err)
{
	const struct fl_tensor *tensor = &fl_model_layout(encoder->model)->tensors[index];
	const struct fl_holding held = fl_model_holding(encoder->model, index);
	struct fl_buffer *pending = &encoder->writer->pending;

	if (!held.is_present || !fl_choice_takes(encoder->packing->choice, tensor->name)) {
		fl_add_le(pending, ABSENT, 1);
		return FL_OK;
	}

	struct storage *storage = &encoder->storages[held.storage];
	const bool quantises = !storage->is_exact;

	if (storage->first) {
		fl_add_le(pending, TIED, 1);
		fl_add_le(pending, storage->first - 1, 4);
		return FL_OK;
	}
	storage->first = index + 1;
	fl_add_le(pending, quantises ? QUANTISED : EXACT, 1);
	fl_add_le(pending, held.dtype, 1);
	return quantises ? write_quantised(encoder, index, held, err) :
			   write_exact(encoder, index, held, err);
}

enum fl_code fl_quantised_write(struct fl_pack_writer *writer, struct fl_model *model,
				const struct fl_packing *packing, struct fl_error *err)
{
	const size_t count = fl_model_layout(model)->count;
	struct encoder encoder = { writer, model, packing };
	enum fl_code code = FL_OK;
	size_t storages = 0;

	for (size_t i = 0; i < count; i++)
		storages = FL_MAX(storages, fl_model_holding(model, i).storage + 1);
	encoder.storages = fl_alloc(storages, sizeof(*encoder.storages));
	fl_default_plain(&encoder.statistics);
	for (size_t i = 0; i < count; i++) {
		const struct fl_holding held = fl_model_holding(model, i);

		if (held.is_present &&
		    !may_quantise(&encoder, &fl_model_layout(model)->tensors[i], held.dtype))
			encoder.storages[held.storage].is_exact = true;
	}
	for (size_t i = 0; i < count && code == FL_OK; i++)
		code = write_record(&encoder, i, err);
	free(encoder.storages);
	return code == FL_OK ? fl_model_verify(model, err) : code;
}

/* Where a tensor's values lie: in the pack, or if it is exact in the scratch file. */
struct record {
	enum record_kind kind;
	enum fl_dtype dtype;
	size_t tensor; /* Its own index, or that of the tensor which it is tied to. */
	uint64_t offset, block;
};

/* An open pack. */
struct decoder {
	struct fl_packed packed;
	struct fl_pack_head head;
	struct fl_model *base;
	struct record *records;
	struct fl_file scratch;
	uint64_t blocks;
};

/* A place among the blocks of a tensor. */
struct cursor {
	uint64_t first, offset, block;
};

static void step(struct cursor *at, size_t size, uint64_t blocks, unsigned bits)
{
	*at = (struct cursor){ at->first + blocks * size,
			       at->offset + blocks * FL_EDEN_BYTES(size, bits),
			       at->block + blocks };
}

/* The block that holds `element` of a tensor of `count`, or else the elements after the last. */
static struct cursor seek(const struct record *record, uint64_t count, uint64_t element,
			  unsigned bits)
{
	struct cursor at = { 0, record->offset, record->block };

	step(&at, FL_EDEN_BLOCK, element / FL_EDEN_BLOCK, bits);
	for (size_t size;
	     (size = fl_eden_block_size(count - at.first)) && at.first + size <= element;)
		step(&at, size, 1, bits);
	return at;
}

static enum fl_code read_quantised(const struct decoder *decoder, const struct record *record,
				   uint64_t first, size_t count, char *to, struct fl_error *err)
{
	const struct fl_pack_head *head = &decoder->head;
	const uint64_t total = fl_model_holding(decoder->base, record->tensor).count;
	unsigned char bytes[FL_EDEN_BYTES(FL_EDEN_BLOCK, 4)];
	double values[FL_EDEN_BLOCK];

	while (count > 0) {
		const struct cursor at = seek(record, total, first, head->bits);
		const size_t size = fl_eden_block_size(total - at.first);
		const size_t length = size ? size : total - at.first;
		const size_t part = FL_MIN(at.first + length - first, count);

		FL_TRY(fl_file_read(&decoder->packed.file, at.offset,
				    size ? FL_EDEN_BYTES(size, head->bits) :
					   length * fl_dtype_size(record->dtype),
				    bytes, err));
		if (size) {
			fl_eden_decode(values, bytes, size, head->bits,
				       fl_random_stream(head->seed, at.block));
			FL_TRY(add_base(values, 1, head, decoder->base, record->tensor, at.first,
					size, err));
		} else {
			fl_kernels()->widen(values, bytes, record->dtype, length);
		}
		to = mempcpy(to, values + (first - at.first), part * sizeof(*values));
		first += part;
		count -= part;
	}
	return FL_OK;
}

static enum fl_code read_values(struct fl_packed *packed, size_t tensor, uint64_t first,
				size_t count, void *elements, struct fl_error *err)
{
	const struct decoder *decoder = FL_OWNER(packed, struct decoder, packed);
	const struct record *record = &decoder->records[tensor];
	const size_t width = fl_dtype_size(record->dtype);

	if (record->kind == QUANTISED)
		return read_quantised(decoder, record, first, count, elements, err);
	return fl_file_read(&decoder->scratch, record->offset + first * width, count * width,
			    elements, err);
}

static void close_decoder(struct fl_packed *packed)
{
	struct decoder *decoder = FL_OWNER(packed, struct decoder, packed);

	fl_file_close(&decoder->scratch);
	free(decoder->records);
	free(decoder);
}

static enum fl_code unpack_exact(struct decoder *decoder, struct fl_pack_reader *reader,
				 struct record *record, uint64_t total, struct fl_error *err)
{
	struct fl_file *scratch = &decoder->scratch;

	if (!scratch->name)
		FL_TRY(fl_file_create(scratch, "scratch file", err));
	record->offset = scratch->size;
	for (uint64_t first = 0; first < total; first += FL_FRAME) {
		const size_t count = FL_MIN(total - first, FL_FRAME);

		FL_TRY(fl_pack_read_elements(reader, record->tensor, record->dtype, first, count,
					     err));
		FL_TRY(fl_file_append(scratch, reader->frame.elements,
				      count * fl_dtype_size(record->dtype), err));
	}
	return FL_OK;
}

static enum fl_code read_tie(struct decoder *decoder, struct fl_pack_reader *reader, size_t index,
			     struct fl_error *err)
{
	const struct fl_holding own = fl_model_holding(decoder->base, index);
	uint64_t earlier;

	FL_TRY(fl_pack_read_number(reader, 4, index, &earlier, err));
	decoder->records[index] = decoder->records[earlier];

	const struct fl_holding other = fl_model_holding(decoder->base, earlier);

	if (own.count != other.count ||
	    (own.dtype != other.dtype && !fl_dtype_is_float(FL_MAX(own.dtype, other.dtype))))
		return fl_pack_malformed(reader, err);
	return FL_OK;
}

static enum fl_code read_record(struct decoder *decoder, struct fl_pack_reader *reader,
				size_t index, struct fl_error *err)
{
	const struct fl_holding base = fl_model_holding(decoder->base, index);
	struct record *record = &decoder->records[index];
	uint64_t kind, dtype;

	FL_TRY(fl_pack_read_number(reader, 1, RECORD_KINDS, &kind, err));
	if (kind == ABSENT || kind == TIED)
		return kind == TIED ? read_tie(decoder, reader, index, err) : FL_OK;
	FL_TRY(fl_pack_read_number(reader, 1, FL_STORED_DTYPE_COUNT, &dtype, err));
	*record = (struct record){ kind, dtype, index, reader->offset, decoder->blocks };
	if ((kind == QUANTISED || record->dtype != base.dtype) &&
	    !fl_dtype_is_float(FL_MAX(record->dtype, base.dtype)))
		return fl_pack_malformed(reader, err);
	if (kind == EXACT)
		return unpack_exact(decoder, reader, record, base.count, err);

	const struct cursor end = seek(record, base.count, base.count, decoder->head.bits);

	decoder->blocks = end.block;
	return fl_pack_read(reader, NULL,
			    end.offset - record->offset +
				    (base.count - end.first) * fl_dtype_size(record->dtype),
			    err);
}

static enum fl_code read_records(struct decoder *decoder, struct fl_pack_reader *reader,
				 struct fl_holding *holdings, struct fl_error *err)
{
	FL_TRY(fl_pack_check_base(reader, err));
	for (size_t i = 0; i < fl_model_layout(decoder->base)->count; i++) {
		const struct record *record = &decoder->records[i];

		FL_TRY(read_record(decoder, reader, i, err));
		if (record->kind != ABSENT)
			holdings[i] = (struct fl_holding){
				true, record->kind == EXACT ? record->dtype : FL_F64,
				fl_model_holding(decoder->base, i).count, record->tensor
			};
	}
	if (reader->offset != reader->end)
		return fl_pack_malformed(reader, err);
	return decoder->scratch.name ? fl_file_release_fd(&decoder->scratch, err) : FL_OK;
}

enum fl_code fl_quantised_open(struct fl_model **model, struct fl_pack_reader *reader,
			       struct fl_file *file, const struct fl_model_options *options,
			       struct fl_error *err)
{
	const size_t count = fl_model_layout(reader->base)->count;
	struct fl_holding *holdings = fl_alloc(count, sizeof(*holdings));
	struct decoder *decoder = fl_alloc(1, sizeof(*decoder));

	*decoder = (struct decoder){ { .read = read_values, .close = close_decoder },
				     reader->head,
				     reader->base,
				     fl_alloc(count, sizeof(*decoder->records)) };

	enum fl_code code = read_records(decoder, reader, holdings, err);

	if (code == FL_OK)
		code = fl_model_derive(model, file->name, holdings, options, err);
	if (code == FL_OK)
		fl_model_set_packed(*model, &decoder->packed, file);
	else
		close_decoder(&decoder->packed);
	free(holdings);
	return code;
}
