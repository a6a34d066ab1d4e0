/* Speak flpipe-mail(5) by hand, with the options of any caller.
 *
 * A line of stdin is sent as it is, and what follows a tab in it is its payload. "await KIND"
 * prints the server's lines and payloads up to one of that kind. `mail-probe --sum` prints stdin's
 * XXH3. */
#include <stdlib.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/endpoint.h"
#include "net/wire.h"

#define TIMEOUT 60.0

static enum fl_code print_sum(struct fl_error *err)
{
	struct fl_buffer bytes = { 0 };
	char digits[FL_CHECKSUM_SIZE];
	const enum fl_code code = fl_read_file("-", SIZE_MAX, &bytes, err);

	puts(fl_print_checksum(digits, fl_checksum(fl_buffer_text(&bytes), bytes.size, 0)));
	fl_buffer_free(&bytes);
	return code;
}

static enum fl_code await(struct fl_link *link, const char *kind, struct fl_buffer *text,
			  struct fl_error *err)
{
	struct fl_record line;

	do {
		FL_TRY(fl_link_receive(link, &line, TIMEOUT, err));
		if (fl_wire_is(&line, "beat"))
			continue;

		const size_t size = link->payload_left;

		fl_buffer_resize(text, 0);
		fl_put_record(text, &line);
		fl_buffer_add_text(text, size ? "\t" : "");
		FL_TRY(fl_link_receive_payload(link, fl_buffer_reserve(text, size), size, TIMEOUT,
					       err));
		fl_buffer_resize(text, text->size + size);
		puts(text->data);
		fflush(stdout);
	} while (!fl_wire_is(&line, kind));
	return FL_OK;
}

static enum fl_code obey(struct fl_link *link, char *step, struct fl_buffer *text,
			 struct fl_error *err)
{
	if (fl_text_starts(step, "await "))
		return await(link, step + strlen("await "), text, err);
	fl_buffer_resize(text, 0);
	fl_buffer_add_text(text, strsep(&step, "\t"));
	fl_wire_end(text, step ? strlen(step) : 0);
	return fl_link_send(link, text, step, step ? strlen(step) : 0, TIMEOUT, err);
}

static enum fl_code converse(const struct fl_dialer *dialer, struct fl_error *err)
{
	struct fl_buffer script = { 0 }, text = { 0 };
	struct fl_link link;

	FL_TRY(fl_dial(dialer, &link, err));

	enum fl_code code = fl_read_file("-", SIZE_MAX, &script, err);

	for (char *rest = script.data; code == FL_OK && rest && *rest;)
		code = obey(&link, strsep(&rest, "\n"), &text, err);
	fl_link_close(&link);
	fl_buffer_free(&script);
	fl_buffer_free(&text);
	return code;
}

int main(int argc, char **argv)
{
	struct fl_endpoint endpoint = { 0 };
	struct fl_dialer dialer;
	struct fl_error err;

	if (argc == 2 && fl_text_is(argv[1], "--sum"))
		return fl_cli_status(print_sum(&err), &err);
	fl_cli_parse(&fl_endpoint_argp, argv, &endpoint);
	fl_endpoint_choose_server(&endpoint);

	enum fl_code code = fl_dialer_open(&dialer, &endpoint, false, &err);

	if (code == FL_OK)
		code = converse(&dialer, &err);
	fl_dialer_close(&dialer);
	return fl_cli_status(code, &err);
}
