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

/* An option as the command line gives it: a letter, or else a name or the start of one. */
struct sought {
	int letter;
	const char *name;
	size_t length;
	const char *longer; /* The first option's name that starts with `name`. */
};

static bool is_sought(const struct argp_option *option, struct sought *sought)
{
	if (sought->letter)
		return option->key == sought->letter;
	if (!option->name || strncmp(option->name, sought->name, sought->length) != 0)
		return false;
	if (!sought->longer)
		sought->longer = option->name;
	return option->name[sought->length] == '\0';
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as our own tables of options. */
static const struct argp_option *find(const struct argp *argp, struct sought *sought)
{
	const struct argp_option *option = argp->options;

	for (; option && (option->name || option->key || option->doc); option++)
		if (is_sought(option, sought))
			return option;
	option = NULL;
	for (const struct argp_child *child = argp->children; !option && child && child->argp;
	     child++)
		option = find(child->argp, sought);
	return option;
}

/* These two return whether the next word is the option's value. */
static bool check_name(const struct argp *argp, const char *name)
{
	struct sought sought = { .name = name, .length = strcspn(name, "=") };
	const struct argp_option *option = find(argp, &sought);

	if (!option && sought.longer && sought.length)
		fl_cli_usage("--%.*s: no such option; did you mean --%s?", (int)sought.length, name,
			     sought.longer);
	/* getopt would quote the value, which after a misspelt --proxy may hold a password. */
	if (!option && strchr(name + sought.length, '@'))
		fl_cli_usage("unrecognized option '--%.*s'", (int)sought.length, name);
	return option && option->arg && !name[sought.length];
}

static bool check_letters(const struct argp *argp, const char *letters)
{
	for (; *letters; letters++) {
		struct sought sought = { .letter = (unsigned char)*letters };
		const struct argp_option *option = find(argp, &sought);

		if (option && option->arg)
			return !letters[1];
	}
	return false;
}

/* Exit 64 if a long option is abbreviated. If "--frac" were taken for --fraction, as getopt would
 * take it, a later release's --fracture would break the script that used it. */
static void refuse_abbreviations(const struct argp *argp, int argc, char **argv)
{
	for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
		if (argv[i][0] == '-')
			i += argv[i][1] == '-' ? check_name(argp, argv[i] + 2) :
						 check_letters(argp, argv[i] + 1);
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
	refuse_abbreviations(&outermost, argc, argv);
	if (argp_parse(&outermost, argc, argv, ARGP_NO_HELP, &unparsed, input) != 0)
		exit(FL_EUSAGE);
	if (unparsed < argc)
		fl_cli_usage("%s: unexpected operand", argv[unparsed]);
}
