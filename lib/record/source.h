/* Reading a file as UTF-8 text with \n line ends, whatever its own encoding and line ends. */
#pragma once
#include <iconv.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

/* FL_EDATA messages from a source or its parsers have no place. The reader adds line `place`. */
struct fl_source {
	int fd;
	const char *name;
	const struct fl_observer *observer;
	const char *encoding; /* NULL while none is named and all has been ASCII. */
	iconv_t converter; /* NULL for UTF-8. */
	/* Bytes pass from `raw`, through `converted` if there is a converter, to `text`. */
	struct fl_buffer raw, converted, text;
	/* If set, it receives the text too, with its own line ends and byte order marks. */
	struct fl_buffer *verbatim;
	size_t taken; /* How many bytes of `text` have been consumed. */
	uint64_t line, place; /* The numbers of the next line, and of the one that messages name. */
	bool has_begun, after_return, has_ended;
};

/* A view into the source, without its newline, valid until the source reads again. */
struct fl_line {
	char *text; /* NULL at the end of the file. */
	size_t size;
};

/* Whether iconv reads the encoding of this name. */
bool fl_encoding_is_known(const char *name);

/* With a NULL `encoding`, the file is UTF-16 if it starts so. Otherwise its first character beyond
 * ASCII decides between UTF-8 and Windows-1252, and `observer` is warned of the latter. */
enum fl_code fl_source_open(struct fl_source *source, const char *path, const char *encoding,
			    const struct fl_observer *observer, struct fl_error *err) FL_MUST_USE;
/* The same for text in memory, which must be UTF-8. */
enum fl_code fl_source_open_text(struct fl_source *source, const struct fl_buffer *text,
				 struct fl_error *err) FL_MUST_USE;
void fl_source_close(struct fl_source *source);

/* "The rest": the decoded text that is not yet consumed. A NUL follows it. */
static inline struct fl_line fl_source_rest(const struct fl_source *source)
{
	return (struct fl_line){ source->text.data + source->taken,
				 source->text.size - source->taken };
}

/* Read once more, adding to the rest or setting `has_ended`. */
enum fl_code fl_source_read(struct fl_source *source, struct fl_error *err) FL_MUST_USE;
/* Look at the line that starts *offset bytes into the rest, and move *offset past it. A line over
 * FL_LINE_MAX may be cut short, but its size still exceeds FL_LINE_MAX. */
enum fl_code fl_source_peek(struct fl_source *source, size_t *offset, struct fl_line *line,
			    struct fl_error *err) FL_MUST_USE;
/* Pass over `size` bytes of the rest. */
void fl_source_skip(struct fl_source *source, size_t size);
/* Take the next line, ending it with a NUL. The caller may write in it. */
enum fl_code fl_source_take(struct fl_source *source, struct fl_line *line,
			    struct fl_error *err) FL_MUST_USE;

/* FL_EDATA for a line longer than FL_LINE_MAX. */
enum fl_code fl_line_check(struct fl_line line, struct fl_error *err) FL_MUST_USE;
/* The line less its padding: spaces, tabs, no-break and zero-width spaces, byte order marks. */
struct fl_line fl_line_trim(struct fl_line line);
/* Whether the line is a remark: blank, a comment or a Markdown code fence. */
bool fl_line_is_remark(struct fl_line line);
