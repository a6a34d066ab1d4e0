/* Errors as values. Nothing below lib/cli prints or exits. */
#pragma once
#include <stdint.h>

#define FL_MUST_USE __attribute__((warn_unused_result))
#define FL_PRINTF(text, first) __attribute__((format(printf, text, first)))
#define FL_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* A code is also the exit status of the command that meets it. */
enum fl_code {
	FL_OK = 0,
	FL_NO = 1, /* The answer to a question is no; nothing went wrong. */
	FL_EUSAGE = 64,
	FL_EDATA = 65,
	FL_ENOINPUT = 66,
	FL_EUNREACHABLE = 69,
	FL_EIO = 74,
	FL_ELATER = 75,
	FL_EDENIED = 77,
};

/* Fallible calls return FL_OK, or fill *err and return its code. The message is one line,
 * "where: what", without program name, newline or control characters. */
struct fl_error {
	enum fl_code code;
	char message[1024];
};

void fl_error_set(struct fl_error *err, enum fl_code code, const char *format, ...) FL_PRINTF(3, 4);
/* Set "WHERE: strerror(errno)", and a code from errno: `missing` if the path names no file. */
void fl_error_set_errno(struct fl_error *err, enum fl_code missing, const char *where, ...)
	FL_PRINTF(3, 4);
/* Put "WHERE: " before the message that *err holds. */
void fl_error_prefix(struct fl_error *err, const char *where, ...) FL_PRINTF(2, 3);
/* Replace a temporary path in the message by a name that the user knows. */
void fl_rename_place(struct fl_error *err, const char *path, const char *name);

/* The code of a filled error. Tells compilers and analysers that it is not FL_OK. */
static inline enum fl_code fl_failure(const struct fl_error *err)
{
	if (err->code == FL_OK)
		__builtin_unreachable();
	return err->code;
}

/* Each of these fills *err and yields its code, as in `return fl_fail(err, FL_EDATA, ...)`. */
#define fl_fail(err, code, ...) (fl_error_set(err, code, __VA_ARGS__), fl_failure(err))
/* After a failed system call: FL_EDENIED for a lack of permission, else FL_EIO. */
#define fl_fail_errno(err, ...) (fl_error_set_errno(err, FL_EIO, __VA_ARGS__), fl_failure(err))
/* The same for an input, where a missing file is FL_ENOINPUT. */
#define fl_fail_input(err, ...) (fl_error_set_errno(err, FL_ENOINPUT, __VA_ARGS__), fl_failure(err))
/* Pass on a callee's failure with the place that only the caller knows. */
#define fl_fail_at(err, ...) (fl_error_prefix(err, __VA_ARGS__), fl_failure(err))

/* Return a callee's failure. Only for functions that hold nothing to release. */
#define FL_TRY(call)                            \
	do {                                    \
		enum fl_code fl_tried = (call); \
		if (fl_tried != FL_OK)          \
			return fl_tried;        \
	} while (0)

/* Receives the warnings and progress of long operations. The observer and either callback may be
 * NULL, and the callbacks may run on any thread. */
struct fl_observer {
	void (*warn)(void *context, const char *message);
	void (*progress)(void *context, const char *what, uint64_t done, uint64_t total);
	void *context;
};

void fl_warn(const struct fl_observer *observer, const char *format, ...) FL_PRINTF(2, 3);
void fl_progress(const struct fl_observer *observer, const char *what, uint64_t done,
		 uint64_t total);
