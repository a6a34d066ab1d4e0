#include "flow/task/shell.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"
#include "flow/task/environment.h"

#define ANSWER_MAX ((size_t)256 << 20)
#define MESSAGES_MAX 65536 /* Bytes. Only the last ones are passed on. */

static enum fl_code execute(const struct fl_shell_call *call, int input, int output, int errors,
			    struct fl_error *err)
{
	char *const arguments[] = { "/bin/sh", "-c", (char *)call->command, NULL };
	struct fl_buffer environment = { 0 };
	struct fl_child child;

	fl_add_environment(&environment, call->variables);

	const enum fl_code code =
		fl_child_start(&child,
			       &(struct fl_command){ arguments, (char **)environment.data, input,
						     output, errors, call->time_limit },
			       err);

	fl_buffer_free(&environment);
	FL_TRY(code);

	struct pollfd polled[] = { { child.socket, POLLIN }, { call->stop, POLLIN } };

	if (TEMP_FAILURE_RETRY(poll(polled, FL_COUNT(polled), -1)) < 0 || !polled[0].revents)
		fl_child_abort(&child);

	const struct fl_child_end end = fl_child_wait(&child);

	if (!polled[0].revents)
		return fl_fail(err, FL_ELATER, "it was stopped");
	return fl_child_end_check(end, "it", call->time_limit, err) == FL_OK ?
		       FL_OK :
		       (err->code = FL_ELATER);
}

/* After a failure, the last line is the likeliest to say why, so it joins the error. */
static void pass_on_messages(const struct fl_shell_call *call, int fd, struct fl_error *failure)
{
	struct fl_buffer text = { 0 };
	struct fl_error unused;
	const char *last = NULL;
	char *rest = fl_read_end(fd, "its messages", MESSAGES_MAX, &text, &unused) <= FL_NO ?
			     text.data :
			     NULL;

	for (const char *line; (line = strsep(&rest, "\r\n"));) {
		if (*line && last)
			fl_warn(call->observer, "%s: %s", call->flag, last);
		last = *line ? line : last;
	}
	if (last && failure)
		fl_error_set(failure, failure->code, "%s: %s", failure->message, last);
	else if (last)
		fl_warn(call->observer, "%s: %s", call->flag, last);
	fl_buffer_free(&text);
}

static enum fl_code run_on_files(const struct fl_shell_call *call, int streams[3],
				 struct fl_buffer *answer, struct fl_error *err)
{
	for (size_t i = 0; i < 3; i++)
		FL_TRY(fl_scratch_file(&streams[i], err));
	FL_TRY(fl_pwrite_all(streams[0], "its input", fl_buffer_text(call->input),
			     call->input->size, 0, err));

	enum fl_code code = execute(call, streams[0], streams[answer ? 1 : 2], streams[2], err);

	pass_on_messages(call, streams[2], code == FL_OK ? NULL : err);
	if (code == FL_OK && answer)
		code = fl_read_end(streams[1], "its output", ANSWER_MAX, answer, err);
	return code == FL_NO ? fl_fail(err, FL_EDATA, "it printed over %zu MiB", ANSWER_MAX >> 20) :
			       code;
}

/* Its streams are files, so that a command that reads nothing, or prints much, never blocks. */
enum fl_code fl_shell_run(const struct fl_shell_call *call, struct fl_buffer *answer,
			  struct fl_error *err)
{
	int streams[] = { -1, -1, -1 };
	const enum fl_code code = run_on_files(call, streams, answer, err);

	for (size_t i = 0; i < FL_COUNT(streams); i++)
		fl_close(&streams[i]);
	return code;
}
