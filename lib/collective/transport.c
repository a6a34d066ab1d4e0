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
