#include "collective/transport.h"

enum fl_code fl_payload_read(struct fl_payload *payload, uint64_t offset, void *bytes, size_t size,
			     struct fl_error *err)
{
	if (size == 0)
		return FL_OK;
	if (!payload->bytes)
		return payload->read(payload, offset, bytes, size, err);
	memcpy(bytes, payload->bytes + offset, size);
	return FL_OK;
}

enum fl_code fl_sink_write(struct fl_sink *sink, uint64_t offset, const void *bytes, size_t size,
			   struct fl_error *err)
{
	if (size == 0)
		return FL_OK;
	if (!sink->bytes)
		return sink->write(sink, offset, bytes, size, err);
	memcpy(sink->bytes + offset, bytes, size);
	return FL_OK;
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
