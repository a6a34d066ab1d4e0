/* Writing records as lines, tables or JSON. The reader can read back all that is written here. */
#pragma once
#include <stdio.h>

#include "base/error.h"
#include "record/record.h"

enum fl_output_format {
	FL_FORMAT_RECORDS,
	FL_FORMAT_TSV,
	FL_FORMAT_CSV,
	FL_FORMAT_JSONL
};

/* How to print records. Zeroed, it means whole records as lines. */
struct fl_listing {
	enum fl_output_format format;
	const char *fields; /* "a,b": only these keys, in this order. NULL: all. */
	bool is_chosen; /* The user gave a format or fields, so bare ids will not do. */
};

/* Call `check` on each key of `fields`, until it fails. */
enum fl_code fl_listing_check(const struct fl_listing *listing,
			      enum fl_code (*check)(void *context, const char *key,
						    struct fl_error *err),
			      void *context, struct fl_error *err) FL_MUST_USE;
/* FL_EUSAGE if `fields` names a key that is neither among `known`, which are separated by
 * spaces, nor in any of the record lines. */
enum fl_code fl_listing_check_lines(const struct fl_listing *listing, const char *known,
				    const char *lines, struct fl_error *err) FL_MUST_USE;

struct fl_writer;

/* A failed write shows in ferror(stream), not here. */
struct fl_writer *fl_writer_new(FILE *stream, const struct fl_listing *listing);
/* Name a column before the first record. A table with declared columns (or with `fields`) is
 * written as it comes, and has no others. Otherwise it is held until the end, when all of its
 * keys are known. Repeats are harmless. */
void fl_writer_declare(struct fl_writer *writer, const char *key);
/* FL_EUSAGE if columns were declared and `fields` names a key that is not among them. */
enum fl_code fl_writer_check_fields(const struct fl_writer *writer,
				    struct fl_error *err) FL_MUST_USE;
void fl_writer_put(struct fl_writer *writer, const struct fl_record *record);
/* The same for whole lines that fl_put and fl_put_end made. */
void fl_writer_put_lines(struct fl_writer *writer, const char *lines);
/* Write what is held, and free the writer. Accepts NULL. */
void fl_writer_close(struct fl_writer *writer);
/* As fl_writer_close if `code` is FL_OK. Otherwise free it and write nothing, not even a header. */
void fl_writer_end(struct fl_writer *writer, enum fl_code code);
