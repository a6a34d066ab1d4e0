#include "flow/runner/trainer_log.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "audit/history.h"
#include "base/file.h"
#include "base/memory.h"
#include "keys/certificate.h"

#define TAIL_MAX 16384 /* Bytes. */

/* An id may be too long for a file's name once it is encoded. Such ids share a log. */
char *fl_trainer_log_path(const char *folder, const char *id)
{
	char *name = fl_path_expand("{id}", "{id}", id);
	char *path = fl_format("%s/logs/%.240s.log", folder, name);

	free(name);
	return path;
}

void fl_warn_of_failure(const struct fl_observer *observer, const char *place, const char *reason,
			const char *folder, const char *id)
{
	const bool is_in_log =
		fl_text_starts(reason, "the trainer") || fl_text_starts(reason, "the report");
	char *log = folder && is_in_log ? fl_trainer_log_path(folder, id) : NULL;

	fl_warn(observer, "%s: %s%s%s", place, reason, log ? "; see " : "", log ? log : "");
	free(log);
}

enum fl_code fl_trainer_log_begin(struct fl_trainer_log *log, const struct fl_task *task,
				  bool is_site, int *fd, struct fl_error *err)
{
	const char *action = fl_action_names[task->action];
	char date[FL_DATE_SIZE];

	if ((*fd = open(log->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) < 0)
		return fl_fail_errno(err, "%s", log->path);
	log->start = lseek(*fd, 0, SEEK_END);
	if (is_site)
		dprintf(*fd, "# round %u: %s run=%s time=%s\n", task->name.round, action, task->run,
			fl_print_date(date, time(NULL)));
	else
		dprintf(*fd, "# round %u: %s\n", task->name.round, action);
	return FL_OK;
}

void fl_trainer_log_fail(const struct fl_trainer_log *log, const char *reason)
{
	int fd = open(log->path, O_WRONLY | O_APPEND | O_CLOEXEC);

	if (fd >= 0) /* A task that could not start may have no log. */
		dprintf(fd, "# failed: %s\n", reason);
	fl_close(&fd);
}

/* The part's first line is left out, since it is the heading or is cut short. Nothing from before
 * the part is read, as that may be another study's. */
char *fl_trainer_log_tail(const struct fl_trainer_log *log, unsigned count)
{
	int fd = log->start < 0 ? -1 : open(log->path, O_RDONLY | O_CLOEXEC);
	const off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END) - log->start;
	struct fl_buffer text = { 0 }, tail = { 0 }, lines = { 0 };
	struct fl_error unused;

	if (size > 0)
		(void)!fl_read_end(fd, log->path, (size_t)FL_MIN(size, TAIL_MAX), &text, &unused);
	for (char *rest = strchr(fl_buffer_text(&text), '\n'), *line;
	     (line = strsep(&rest, "\r\n"));)
		if (*line)
			fl_buffer_add(&lines, &line, sizeof(line));

	const size_t found = lines.size / sizeof(char *);

	for (size_t i = found - FL_MIN(found, count); i < found; i++) {
		char *line = ((char **)lines.data)[i];

		fl_text_make_printable(line);
		fl_buffer_printf(&tail, "%s\n", line);
	}
	fl_buffer_free(&lines);
	fl_buffer_free(&text);
	fl_close(&fd);
	return tail.data;
}

enum fl_code fl_trainer_log_copy(const struct fl_trainer_log *log, const char *folder,
				 const char *run, struct fl_error *err)
{
	if (log->start < 0)
		return FL_OK;

	char *parent = fl_format(FL_SITE_RUN_FOLDER, folder, run),
	     *path = fl_format("%s/log", parent);
	int from = -1, to = -1;
	enum fl_code code = fl_make_folders(parent, false, err);

	if (code == FL_OK)
		code = fl_open_input(log->path, &from, err);
	if (code == FL_OK && ((to = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) < 0 ||
			      lseek(to, 0, SEEK_END) < 0 || lseek(from, log->start, SEEK_SET) < 0))
		code = fl_fail_errno(err, "%s", path);
	if (code == FL_OK)
		code = fl_copy(from, log->path, to, path, err);
	fl_close(&from);
	fl_close(&to);
	free(parent);
	free(path);
	return code;
}
