/* Change a signed history as a forger would.
 *
 * `forge STATE` writes the lines on stdin as a state with right checksums. `forge --sign KIT` signs
 * the entry or receipt on stdin anew, and prints its line after the note of the kit's certificate.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "audit/history.h"
#include "base/file.h"
#include "cli/cli.h"
#include "state/log.h"

static enum fl_code write_state(const char *path, char *rest, struct fl_error *err)
{
	struct fl_log log = { path, -1 };

	unlink(path);

	enum fl_code code = fl_log_open(&log, FL_LOG_CREATE, err);

	for (size_t size; code == FL_OK && (size = strcspn(rest, "\n")); rest += size + 1)
		if (fl_text_starts(rest, "@=commit "))
			code = fl_log_commit(&log, false, err);
		else if (!fl_text_starts(rest, "@=state "))
			code = fl_log_append(&log, rest, size + 1, err);
	fl_log_close(&log);
	return code;
}

static enum fl_code sign(const struct fl_kit *kit, char *text, struct fl_error *err)
{
	const struct fl_stored_format *format =
		strstr(text, fl_entry_format.name) ? &fl_entry_format : &fl_receipt_format;
	char *receipts = strstr(text, " receipts=");
	struct fl_buffer line = { 0 };

	fl_buffer_add(&line, text, (size_t)(strstr(text, " certificate=") - text));

	const enum fl_code code = fl_statement_sign(&line, format, kit, err);

	if (code == FL_OK) {
		char *card = strstr(line.data, " card=");

		printf("@=note name=\"certificate %.64s\"%s\n",
		       strstr(line.data, " certificate=") + strlen(" certificate="), card);
		printf("%.*s%s", (int)(card - line.data), line.data, receipts ? receipts : "\n");
	}
	fl_buffer_free(&line);
	return code;
}

int main(int argc, char **argv)
{
	struct fl_buffer text = { 0 };
	struct fl_kit kit = { 0 };
	struct fl_error err;
	enum fl_code code = fl_read_file("-", SIZE_MAX, &text, &err);

	if (code == FL_OK && argc == 2)
		code = write_state(argv[1], text.data, &err);
	else if (code == FL_OK && argc == 3 && (code = fl_kit_load(&kit, argv[2], &err)) == FL_OK)
		code = sign(&kit, text.data, &err);
	fl_kit_free(&kit);
	fl_buffer_free(&text);
	return fl_cli_status(code, &err);
}
