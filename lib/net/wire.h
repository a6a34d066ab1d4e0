/* What all lines on the wire share. Each has a kind=, and a request also has wire=VERSION. */
#pragma once
#include "record/field.h"

#define FL_WIRE_VERSION 1

/* Start a line at the end of `line`. Add fields with fl_put, then end it with fl_wire_end. */
void fl_wire_request(struct fl_buffer *line, const char *kind);
/* End a line that `payload_size` bytes will follow. */
void fl_wire_end(struct fl_buffer *line, uint64_t payload_size);
bool fl_wire_is(const struct fl_record *line, const char *kind);

/* Append a whole kind=error line, and turn one back into an error. Other lines give FL_OK. */
void fl_wire_put_error(struct fl_buffer *line, const struct fl_error *error);
enum fl_code fl_wire_error(const struct fl_record *line, struct fl_error *err) FL_MUST_USE;
