#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

/* Messages quote their input, which must not break the line or steer a terminal. */
FL_PRINTF(2, 0) static void format_line(struct fl_error *err, const char *format, va_list args)
{
	char line[sizeof(err->message)]; /* An argument may be the old message. */

	vsnprintf(line, sizeof(line), format, args);
	fl_text_make_printable(line);
	memcpy(err->message, line, strlen(line) + 1);
}

void fl_error_set(struct fl_error *err, enum fl_code code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	format_line(err, format, args);
	va_end(args);
	err->code = code;
}

/* Set "WHERE: cause". A long WHERE is shortened, so that it never pushes the cause out. */
FL_PRINTF(3, 0)
static void place_cause(struct fl_error *err, const char *cause, const char *where, va_list args)
{
	char place[400];

	if (vsnprintf(place, sizeof(place), where, args) >= (int)sizeof(place))
		memcpy(place + sizeof(place) - 4, "...", 4);
	fl_error_set(err, err->code, "%s: %s", place, cause);
}

void fl_error_set_errno(struct fl_error *err, enum fl_code missing, const char *where, ...)
{
	const int number = errno;
	char cause[128];
	va_list args;

	if (number == ENOENT || number == ENOTDIR || number == EISDIR || number == ENAMETOOLONG)
		err->code = missing;
	else
		err->code = number == EACCES || number == EPERM ? FL_EDENIED : FL_EIO;
	va_start(args, where);
	place_cause(err, strerror_r(number, cause, sizeof(cause)), where, args);
	va_end(args);
	errno = number;
}

void fl_error_prefix(struct fl_error *err, const char *where, ...)
{
	va_list args;

	va_start(args, where);
	place_cause(err, err->message, where, args);
	va_end(args);
}

void fl_rename_place(struct fl_error *err, const char *path, const char *name)
{
	const struct fl_error old = *err;
	const char *at = strstr(old.message, path);

	if (at)
		fl_error_set(err, old.code, "%.*s%s%s", (int)(at - old.message), old.message, name,
			     at + strlen(path));
}

void fl_warn(const struct fl_observer *observer, const char *format, ...)
{
	struct fl_error warning;
	va_list args;

	if (!observer || !observer->warn)
		return;
	va_start(args, format);
	format_line(&warning, format, args);
	va_end(args);
	observer->warn(observer->context, warning.message);
}

void fl_progress(const struct fl_observer *observer, const char *what, uint64_t done,
		 uint64_t total)
{
	if (observer && observer->progress)
		observer->progress(observer->context, what, done, total);
}
