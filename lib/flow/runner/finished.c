#include "flow/runner/finished.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"
#include "record/field.h"
#include "record/stored_format.h"

static const struct fl_stored_format finished_format = { "flpipe-finished", 1 };

struct fl_finished_result {
	uint64_t task; /* Its task's checksum. */
	struct fl_result result;
};

/* The checksum covers the run's token and the inputs, since a run that begins afresh has the same
 * names. */
static uint64_t checksum_of(const struct fl_task *task)
{
	struct fl_buffer lines = { 0 };

	fl_task_put(&lines, task);

	const uint64_t checksum = fl_checksum(lines.data, lines.size, task->token);

	fl_buffer_free(&lines);
	return checksum;
}

static int by_task(const void *a, const void *b)
{
	const struct fl_finished_result *x = a, *y = b;

	return (x->task > y->task) - (x->task < y->task);
}

/* Each line states the format, and ends with whole=yes. So the file needs no head, and a line that
 * is cut short is passed over. */
static enum fl_code load_line(struct fl_finished_tasks *finished, char *line, struct fl_error *err)
{
	struct fl_result result = { 0 };
	struct fl_record record;
	uint64_t version = 0, task = 0;

	if (fl_record_parse(&record, line, FL_KEYS_MAX, err) != FL_OK ||
	    !fl_field_yes(&record, "whole") ||
	    fl_stated_version(&record, &finished_format, &version, err) != FL_OK)
		return FL_OK;
	if (version > finished_format.version)
		return fl_fail(err, FL_EDATA, "%s: version %u of %s needs a newer flpipe",
			       finished->path, (unsigned)version, finished_format.name);
	if (fl_field_checksum(&record, "task", FL_REQUIRED, &task, err) != FL_OK ||
	    fl_result_parse(&result, &record, err) != FL_OK ||
	    !fl_store_has(finished->store, &result.model)) {
		fl_result_free(&result);
		return FL_OK;
	}
	finished->results = fl_grow(finished->results, &finished->capacity, finished->count + 1,
				    sizeof(*finished->results));
	finished->results[finished->count++] = (struct fl_finished_result){ task, result };
	return FL_OK;
}

enum fl_code fl_finished_open(struct fl_finished_tasks *finished, const struct fl_store *store,
			      struct fl_error *err)
{
	struct fl_buffer text = { 0 };

	*finished =
		(struct fl_finished_tasks){ store, fl_format("%s/finished", store->folder), -1 };

	enum fl_code code = fl_read_file(finished->path, SIZE_MAX / 2, &text, err);

	for (char *rest = text.data; rest && code == FL_OK;)
		code = load_line(finished, strsep(&rest, "\n"), err);
	if (finished->count)
		qsort(finished->results, finished->count, sizeof(*finished->results), by_task);
	fl_buffer_free(&text);
	return code == FL_ENOINPUT ? FL_OK : code;
}

static void forget(struct fl_finished_tasks *finished)
{
	while (finished->count)
		fl_result_free(&finished->results[--finished->count].result);
	fl_close(&finished->fd);
}

void fl_finished_close(struct fl_finished_tasks *finished)
{
	forget(finished);
	free(finished->results);
	free(finished->path);
}

bool fl_finished_take(struct fl_finished_tasks *finished, const struct fl_task *task,
		      struct fl_result *result)
{
	if (!finished->count)
		return false;

	struct fl_finished_result *found =
		bsearch(&(struct fl_finished_result){ checksum_of(task) }, finished->results,
			finished->count, sizeof(*found), by_task);

	if (!found || !*found->result.model.text)
		return false;
	*result = found->result;
	found->result = (struct fl_result){ 0 };
	return true;
}

/* The newline comes first, to end whatever a kill left unfinished. */
enum fl_code fl_finished_add(struct fl_finished_tasks *finished, const struct fl_task *task,
			     const struct fl_result *result, struct fl_error *err)
{
	struct fl_buffer line = { 0 };

	if (finished->fd < 0)
		finished->fd =
			open(finished->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
	if (finished->fd < 0)
		return fl_fail_errno(err, "%s", finished->path);
	fl_put_end(&line);
	fl_put_format(&line, &finished_format);
	fl_put_checksum(&line, "task", checksum_of(task));
	fl_result_put(&line, result);
	fl_put(&line, "whole", "yes");

	const enum fl_code code =
		fl_write_all(finished->fd, finished->path, line.data, line.size, err);

	fl_buffer_free(&line);
	return code;
}

void fl_finished_clear(struct fl_finished_tasks *finished)
{
	forget(finished);
	unlink(finished->path);
}
