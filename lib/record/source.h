/* A file as UTF-8 text with \n line ends, whatever it was saved as. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

enum fl_encoding {
	FL_ENCODING_UNSEEN,
	FL_ENCODING_ASCII, /* So far. The first other character decides between the next two. */
	FL_ENCODING_UTF8,
	FL_ENCODING_WINDOWS_1252,
	FL_ENCODING_UTF16LE,
	FL_ENCODING_UTF16BE,
};

/* Here and in the parsers above, FL_EDATA messages have no place: it is the line `place`. */
struct fl_source {
	int fd;
	const char *name;
	struct fl_buffer raw, text; /* Read, and decoded. */
	size_t taken; /* The bytes of `text` that are done with. */
	uint64_t line, place; /* The line that comes next, and the one last spoken of. */
	enum fl_encoding encoding;
	unsigned non_ascii_run; /* Characters beyond ASCII in a row. */
	bool after_return, has_ended;
};

/* A view into the source, without its newline, valid until the source reads again. */
struct fl_line {
	char *text; /* NULL at the end of the file. */
	size_t size;
};

enum fl_code fl_source_open(struct fl_source *source, const char *path,
			    struct fl_error *err) FL_MUST_USE;
/* The same for text in memory, which must be UTF-8. */
enum fl_code fl_source_open_text(struct fl_source *source, const struct fl_buffer *text,
				 struct fl_error *err) FL_MUST_USE;
void fl_source_close(struct fl_source *source);

/* The text not yet taken, which a NUL follows. */
static inline struct fl_line fl_source_rest(const struct fl_source *source)
{
	return (struct fl_line){ source->text.data + source->taken,
				 source->text.size - source->taken };
}

/* Read once more, adding to the rest or setting `has_ended`. */
enum fl_code fl_source_read(struct fl_source *source, struct fl_error *err) FL_MUST_USE;
/* Look at the line that starts *offset bytes into the rest, and move *offset past it. One that
 * is longer than FL_LINE_MAX may be cut short, but is still longer than that. */
enum fl_code fl_source_peek(struct fl_source *source, size_t *offset, struct fl_line *line,
			    struct fl_error *err) FL_MUST_USE;
/* Pass over `size` bytes of the rest. */
void fl_source_skip(struct fl_source *source, size_t size);
/* Take the next line, ending it with a NUL. The caller may write in it. */
enum fl_code fl_source_take(struct fl_source *source, struct fl_line *line,
			    struct fl_error *err) FL_MUST_USE;

/* FL_EDATA for a line longer than FL_LINE_MAX. */
enum fl_code fl_line_check(struct fl_line line, struct fl_error *err) FL_MUST_USE;
/* Without the padding at its ends: spaces, tabs and what looks like them or like nothing. */
struct fl_line fl_line_trim(struct fl_line line);
/* Whether it is blank, a comment or a Markdown code fence. */
bool fl_line_is_remark(struct fl_line line);
