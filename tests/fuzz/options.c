/* A file of options. argp must find in its words exactly the options that were noted. */
#include <unistd.h>

#include "base/text.h"
#include "cli/command_line.h"
#include "harness.h"

struct progress {
	const struct fl_command_line *line;
	size_t seen;
};

static error_t compare(int key, char *arg, struct argp_state *state)
{
	struct progress *progress = state->input;

	expect(key != ARGP_KEY_ARG);
	if (key <= 0 || key > 'z')
		return ARGP_ERR_UNKNOWN;
	expect(progress->seen < progress->line->given_count);

	const struct fl_given_option *given = &progress->line->given[progress->seen++];

	expect(given->option->key == key && fl_text_is(given->value, arg ? arg : ""));
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct argp_option options[] = {
		{ "options", 'f', "FILE" }, { "out", 'o', "DIR" }, { "secure", 's' },
		{ "quiet", 'q' },	    { NULL, 'k', "N" },	   { 0 },
	};
	const struct argp argp = { options, compare };
	struct memory_file file = memory_file(data, size);
	char *argv[] = { "fuzz", "-qk1", "--options", file.path, "--out=last", NULL };
	struct fl_command_line line = { 0 };
	struct progress progress = { &line };
	const enum fl_code code = fl_command_line_read(&line, &argp, argv, &error);

	if (code == FL_OK) {
		expect(argp_parse(&argp, (int)line.word_count, line.words, ARGP_SILENT, NULL,
				  &progress) == 0);
		expect(progress.seen == line.given_count);
		expect(fl_text_is(fl_command_line_value(&line, "--out"), "last"));
	} else {
		expect((code == FL_EUSAGE || code == FL_EDATA) &&
		       fl_text_starts(error.message, file.path));
	}
	fl_command_line_free(&line);
	close(file.fd);
	return 0;
}
