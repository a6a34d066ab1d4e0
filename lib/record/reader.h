/* Records from a command's operands, one at a time, in every form of flpipe-records(5). */
#pragma once
#include "record/input.h"
#include "record/record.h"

/* Whether the input is only regular files and fields, so that reading it cannot block. */
bool fl_input_never_blocks(const struct fl_input *input);

struct fl_reader;

/* Opens nothing yet: each file is opened when its turn comes. */
struct fl_reader *fl_reader_new(const struct fl_input *input);
/* *record is NULL at the end. Until the next call the caller may use it and change its fields.
 * Keys are valid and distinct; values are UTF-8 and never empty, as an empty one is absent.
 * A bare id comes as `id`. Whether there is an id, and a valid one, is the caller's to check. */
enum fl_code fl_reader_next(struct fl_reader *reader, struct fl_record **record,
			    struct fl_error *err) FL_MUST_USE;
/* Where the last record began, such as "clients.csv:7". Valid until the next call of either. */
const char *fl_reader_place(struct fl_reader *reader);
/* The same without the line. Records from one operand give the same pointer, which stays valid. */
const char *fl_reader_file(const struct fl_reader *reader);
void fl_reader_free(struct fl_reader *reader); /* Accepts NULL. */

/* Call `visit` for each record. If it fails, the record's place is put before its message. */
typedef enum fl_code fl_record_visitor(void *context, struct fl_record *record,
				       struct fl_error *err);
enum fl_code fl_read_records(const struct fl_input *input, fl_record_visitor *visit, void *context,
			     struct fl_error *err) FL_MUST_USE;
