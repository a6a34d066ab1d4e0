/* Calls, heads and receipts as fields of flpipe-wire(5). Messages have no "where: " prefix. */
#pragma once
#include "net/call.h"

/* Append the fields that follow kind= and wire=. A layout that dtype= cannot describe is appended
 * to `tensors` as lines, which the caller must send at the start of the payload. */
void fl_call_put(struct fl_buffer *line, struct fl_buffer *tensors, const struct fl_call *call);
/* Append a whole line with kind= and those fields, and then the layout's lines. */
void fl_call_put_whole(struct fl_buffer *text, const struct fl_call *call);

/* What a call's line says about its layout. */
struct fl_layout_hint {
	bool has_dtype;
	enum fl_dtype dtype;
	uint64_t text_size;
};

/* Parse a call in two steps: its line, and then its layout, from `text`, the first hint->text_size
 * bytes of the payload. `text` is overwritten. The caller frees *layout, even after a failure. */
enum fl_code fl_call_parse(struct fl_call *call, struct fl_layout_hint *hint,
			   const struct fl_record *line, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_call_take_layout(struct fl_call *call, struct fl_layout *layout,
				 const struct fl_layout_hint *hint, char *text,
				 struct fl_error *err) FL_MUST_USE;
/* Parse the lines that fl_layout_put wrote. `text` is overwritten. */
enum fl_code fl_layout_parse(struct fl_layout *layout, char *text, size_t size,
			     struct fl_error *err) FL_MUST_USE;

/* Neither handles head->layout. The caller frees *lengths, to which head->lengths points. */
void fl_head_put(struct fl_buffer *line, const struct fl_head *head);
enum fl_code fl_head_parse(struct fl_head *head, uint64_t **lengths, const struct fl_record *line,
			   struct fl_error *err) FL_MUST_USE;

void fl_receipt_put(struct fl_buffer *line, const struct fl_receipt *receipt);
enum fl_code fl_receipt_parse(struct fl_receipt *receipt, const struct fl_record *line,
			      struct fl_error *err) FL_MUST_USE;
