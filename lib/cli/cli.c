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
#include "cli/progress.h"
#include "cli/spelling.h"

FL_PRINTF(1, 0) static void say(const char *format, va_list args)
{
	char line[2048];

	vsnprintf(line, sizeof(line), format, args);
	fl_text_make_printable(line);
	fl_progress_erase();
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}

void fl_cli_say(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say(format, args);
	va_end(args);
}

void fl_cli_usage(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	say(format, args);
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

/* A full disk may show only when stdout is flushed, even after --help. */
static void finish_output(void)
{
	fl_progress_erase();
	errno = 0;
	if ((fflush(stdout) != 0 || ferror(stdout)) && !has_reported_failure) {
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

/* Were stdout closed, the next file opened would take its number and receive the output. */
static void occupy_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
			_exit(FL_EIO);
}

/* In place of argp's own, which come with hidden ones such as --HANG. */
static const struct argp_option common_options[] = {
	{ "help", '?', NULL, 0, "Print this help", -1 },
	{ "usage", FL_FIRST_KEY, NULL, 0, "Print a short list of the options" },
	{ "version", 'V', NULL, 0, "Print the version" },
	{ 0 },
};

static error_t parse_outermost(int key, char *arg, struct argp_state *state)
{
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = state->input;
		state->err_stream = NULL; /* Keeps getopt's line, and drops argp's advice. */
		return 0;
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

void fl_cli_parse(const struct argp *argp, int argc, char **argv, void *input)
{
	const struct argp_child children[] = { { .argp = argp }, { 0 } };
	const struct argp outermost = { .options = common_options,
					.parser = parse_outermost,
					.children = children,
					.help_filter = filter_help };
	int unparsed = argc;

	occupy_closed_streams();
	signal(SIGXFSZ, SIG_IGN); /* Past `ulimit -f`, let the write fail and be undone. */
	atexit(finish_output);
	fl_out_of_memory = exit_without_memory;
	argv[0] = program_invocation_short_name;
	fl_cli_check_spelling(&outermost, argc, argv);
	if (argp_parse(&outermost, argc, argv, ARGP_NO_HELP, &unparsed, input) != 0)
		exit(FL_EUSAGE);
	if (unparsed < argc)
		fl_cli_usage("%s: unexpected operand", argv[unparsed]);
}
