#include "cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/command_line.h"
#include "cli/progress.h"

static struct fl_command_line command_line;
static const struct argp_state *reading_options; /* Set while argp is among the options. */

FL_PRINTF(2, 0) static void say(const char *place, const char *format, va_list args)
{
	char line[2048];
	const int used = place ? snprintf(line, sizeof(line), "%.1000s: ", place) : 0;

	vsnprintf(line + used, sizeof(line) - (size_t)used, format, args);
	fl_text_make_printable(line);
	fl_progress_erase();
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}

void fl_cli_say(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say(NULL, format, args);
	va_end(args);
}

void fl_cli_usage(const char *format, ...)
{
	const char *word =
		reading_options ? reading_options->argv[reading_options->next - 1] : NULL;
	va_list args;

	va_start(args, format);
	say(word ? fl_command_line_place(&command_line, word) : NULL, format, args);
	va_end(args);
	exit(FL_EUSAGE);
}

static bool has_reported_failure;

int fl_cli_status(enum fl_code code, const struct fl_error *err)
{
	if (code != FL_OK) {
		fl_cli_say("%s", err->message);
		has_reported_failure = true;
	}
	return (int)code;
}

static void say_warning(void *context, const char *message)
{
	fl_cli_say("%s", message);
}

const struct fl_observer fl_cli_observer = { .warn = say_warning, .progress = fl_progress_draw };

/* A full disk may show only when stdout is flushed, even after --help, or on NFS at its close. */
static void finish_output(void)
{
	fl_progress_erase();
	errno = 0;
	if ((fflush(stdout) != 0 || ferror(stdout) || close(STDOUT_FILENO) != 0) &&
	    !has_reported_failure) {
		if (errno != EPIPE)
			fl_cli_say("standard output: %s", errno ? strerror(errno) : "write error");
		_exit(FL_EIO);
	}
}

static void exit_without_memory(void)
{
	fl_cli_say("out of memory");
	_exit(EX_OSERR);
}

/* If stdout were closed, the next file opened would take its number and receive the output. */
static void occupy_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
			_exit(FL_EIO);
}

/* These replace argp's built-in options, which include hidden ones such as --HANG. */
static const struct argp_option common_options[] = {
	{ .doc = "General:", .group = FL_HELP_GENERAL },
	{ "help", 'h', NULL, 0, "Print this help" },
	{ NULL, '?', NULL, OPTION_HIDDEN },
	{ "usage", FL_FIRST_KEY, NULL, 0, "Print a short list of the options" },
	{ "version", 'V', NULL, 0, "Print the version" },
	{ 0 },
};

static error_t parse_outermost(int key, char *arg, struct argp_state *state)
{
	switch (key) {
	case ARGP_KEY_INIT:
		reading_options = state;
		state->child_inputs[0] = state->input;
		state->err_stream = NULL; /* Keeps getopt's line, and drops argp's advice. */
		return 0;
	case ARGP_KEY_ARG: /* One of these two follows the last option. */
	case ARGP_KEY_NO_ARGS:
		reading_options = NULL;
		return ARGP_ERR_UNKNOWN;
	case 'h':
	case '?':
		argp_state_help(state, stdout, ARGP_HELP_STD_HELP & ~ARGP_HELP_EXIT_OK);
		printf("\nMore in: man %s\n", program_invocation_short_name);
		exit(FL_OK);
	case FL_FIRST_KEY:
		argp_state_help(state, stdout, ARGP_HELP_USAGE | ARGP_HELP_EXIT_OK);
		return 0;
	case 'V':
		printf("%s (flpipe) %s\n", program_invocation_short_name, FL_VERSION);
		exit(FL_OK);
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

/* Leave out argp's note that short options take values too. */
static char *filter_help(int key, const char *text, void *input)
{
	return text && key != ARGP_KEY_HELP_DUP_ARGS_NOTE ? fl_strdup(text) : NULL;
}

void fl_cli_parse(const struct argp *argp, char **argv, void *input)
{
	const struct argp_child children[] = { { .argp = argp }, { 0 } };
	const struct argp outermost = { .options = common_options,
					.parser = parse_outermost,
					.children = children,
					.help_filter = filter_help };
	struct fl_error err;

	occupy_closed_streams();
	signal(SIGXFSZ, SIG_IGN); /* Past `ulimit -f`, let the write fail and be undone. */
	atexit(finish_output);
	fl_out_of_memory = exit_without_memory;
	argv[0] = program_invocation_short_name;
	if (fl_command_line_read(&command_line, &outermost, argv, &err) != FL_OK)
		exit(fl_cli_status(err.code, &err));

	const int count = (int)command_line.word_count;
	int unparsed = count;

	if (argp_parse(&outermost, count, command_line.words, ARGP_NO_HELP, &unparsed, input) != 0)
		exit(FL_EUSAGE);
	reading_options = NULL;
	if (unparsed < count)
		fl_cli_usage("%s: unexpected operand", command_line.words[unparsed]);
}

const char *fl_cli_given(const char *flag)
{
	return fl_command_line_value(&command_line, flag);
}
