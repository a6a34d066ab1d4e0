/* A stream of the native wire, through a pair of sockets. Each line goes to every parser of
 * lines, and what one accepts must print as a line that parses to the same. */
#include "net/wire.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "harness.h"
#include "net/call_lines.h"
#include "net/link.h"
#include "net/mail_item.h"

#define MOST_BYTES 16384 /* The sockets' buffers hold at least this much. */

/* Parse a line and its payload, and print both into `text`. */
typedef enum fl_code reprinter(struct fl_buffer *text, const struct fl_record *line, char *payload,
			       size_t size);

static enum fl_code reprint_call(struct fl_buffer *text, const struct fl_record *line,
				 char *payload, size_t size)
{
	struct fl_buffer tensors = { 0 };
	struct fl_layout layout = { 0 };
	struct fl_layout_hint hint;
	struct fl_call call;

	FL_TRY(fl_call_parse(&call, &hint, line, &error));
	if (hint.text_size > size)
		return fl_fail(&error, FL_EDATA, "the layout is cut short");

	enum fl_code code = fl_call_take_layout(&call, &layout, &hint, payload, &error);

	if (code == FL_OK && (code = fl_call_check(&call, &error)) == FL_OK) {
		expect(call.fetch || fl_call_compare(&call, &call, &error) == FL_OK);
		fl_put(text, "kind", fl_call_kinds[call.kind]);
		fl_call_put(text, &tensors, &call);
		fl_put_end(text);
		fl_buffer_add(text, tensors.data, tensors.size);
	}
	fl_buffer_free(&tensors);
	fl_layout_free(&layout);
	return code;
}

static enum fl_code reprint_head(struct fl_buffer *text, const struct fl_record *line,
				 char *payload, size_t size)
{
	struct fl_head head;
	uint64_t *lengths;
	const enum fl_code code = fl_head_parse(&head, &lengths, line, &error);

	if (code == FL_OK)
		fl_head_put(text, &head);
	free(lengths);
	return code;
}

static enum fl_code reprint_receipt(struct fl_buffer *text, const struct fl_record *line,
				    char *payload, size_t size)
{
	struct fl_receipt receipt;

	FL_TRY(fl_receipt_parse(&receipt, line, &error));
	fl_receipt_put(text, &receipt);
	return FL_OK;
}

static enum fl_code reprint_mail(struct fl_buffer *text, const struct fl_record *line,
				 char *payload, size_t size)
{
	struct fl_mail_item item;

	FL_TRY(fl_mail_item_parse(&item, line, &error));

	struct fl_mail_item *copy = fl_mail_item_copy(&item);
	char *file_name = fl_mail_file_name(item.run);

	expect(fl_mail_items_match(copy, &item));
	expect(*file_name && *file_name != '.' && !strchr(file_name, '/'));
	fl_mail_item_put(text, copy);
	free(file_name);
	free(copy);
	return FL_OK;
}

static void expect_stable(reprinter *reprint, const struct fl_buffer *once)
{
	char *rest = fl_strdup(once->data), *first = strsep(&rest, "\n");
	struct fl_buffer twice = { 0 };
	struct fl_record line;

	expect_ok(fl_record_parse(&line, first, FL_FIELDS_MAX, &error));
	expect_ok(reprint(&twice, &line, rest, rest ? strlen(rest) : 0));
	expect_same(&twice, once);
	fl_buffer_free(&twice);
	free(first);
}

static void check_line(struct fl_link *link, const struct fl_record *line)
{
	static reprinter *const reprinters[] = { reprint_call, reprint_head, reprint_receipt,
						 reprint_mail };
	char payload[512];
	size_t size = 0;

	is_accepted(fl_link_payload(link, payload, sizeof(payload), &size, &error), "");
	if (fl_wire_error(line, &error) != FL_OK)
		expect(!strchr(error.message, '\n'));
	for (size_t i = 0; i < FL_COUNT(reprinters); i++) {
		struct fl_buffer once = { 0 };

		if (is_accepted(reprinters[i](&once, line, payload, size), ""))
			expect_stable(reprinters[i], &once);
		fl_buffer_free(&once);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fl_record line;
	int ends[2];
	bool got;

	expect(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
	expect_ok(fl_write_all(ends[1], "socket", data, FL_MIN(size, MOST_BYTES), &error));
	close(ends[1]);

	struct fl_link link = { .fd = ends[0] };

	while (is_accepted(fl_link_line(&link, &line, &got, &error), ""))
		if (got)
			check_line(&link, &line);
	fl_link_close(&link);
	return 0;
}
