#include "serve/office_files.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/memory.h"
#include "base/text.h"
#include "net/wire.h"

#define FORMAT "flpipe-mail"
#define VERSION 1
#define FIRST_READ 4096

char *fl_office_path(const struct fl_office *office, const char *folder, const char *name)
{
	char *file = fl_mail_file_name(name);
	char *path = fl_format("%s/mail/%s/%s", office->server->spool.path, folder, file);

	free(file);
	return path;
}

void fl_office_put_format(struct fl_buffer *line)
{
	fl_put(line, "format", FORMAT);
	fl_put_u64(line, "version", VERSION);
}

void fl_office_log_failure(const struct fl_office *office, const struct fl_error *why)
{
	fl_put(fl_log_begin(office->server, "failed"), "message", why->message);
	fl_log_end(office->server);
}

struct loading {
	struct fl_office *office;
	char *folder;
	fl_office_visit *visit;
	struct fl_buffer line;
};

static enum fl_code read_line(struct fl_buffer *line, const char *path, struct fl_error *err)
{
	enum fl_code code = FL_OK;
	size_t got = 1;
	int fd;

	FL_TRY(fl_open_input(path, &fd, err));
	fl_buffer_resize(line, 0);
	while (code == FL_OK && got && line->size <= FL_LINE_MAX &&
	       !strchr(fl_buffer_text(line), '\n')) {
		const size_t size = FL_MAX(line->size, FIRST_READ);

		code = fl_read_some(fd, path, fl_buffer_reserve(line, size), size, &got, err);
		fl_buffer_resize(line, line->size + got);
	}
	fl_buffer_resize(line, strcspn(fl_buffer_text(line), "\n"));
	fl_close(&fd);
	return code;
}

/* *version stays 0 unless the line is in our format. */
static enum fl_code parse_line(struct fl_record *record, char *line, uint64_t *version,
			       struct fl_error *err)
{
	FL_TRY(fl_record_parse(record, line, FL_KEYS_MAX, err));
	if (!fl_text_is(fl_record_get(record, "format"), FORMAT))
		return fl_fail(err, FL_EDATA, "not in the format " FORMAT);
	return fl_wire_count(record, "version", FL_REQUIRED, UINT32_MAX, version, err);
}

static enum fl_code load_file(struct loading *loading, const char *path, uint64_t size,
			      struct fl_error *err)
{
	struct fl_record record;
	uint64_t version = 0;

	FL_TRY(read_line(&loading->line, path, err));

	const enum fl_code code = parse_line(&record, loading->line.data, &version, err);

	if (version > VERSION)
		return fl_fail(err, FL_EDATA,
			       "%s: version %u of " FORMAT " needs a newer flpipe; this reads %d",
			       path, (unsigned)version, VERSION);
	if (code == FL_OK &&
	    loading->visit(loading->office, &record, loading->line.size + 1, size, err) == FL_OK)
		return FL_OK;
	fl_error_prefix(err, "%s: removed", path);
	if (err->code != FL_NO)
		fl_office_log_failure(loading->office, err);
	return fl_remove_tree(path, err);
}

static enum fl_code visit_entry(void *context, const char *name, const struct stat *status,
				struct fl_error *err)
{
	struct loading *loading = context;

	if (!S_ISREG(status->st_mode))
		return S_ISDIR(status->st_mode) ? FL_NO : FL_OK;

	char *path = fl_format("%s/%s", loading->folder, name);
	const enum fl_code code = fl_text_starts(name, ".") && fl_text_ends(name, ".part") ?
					  fl_remove_tree(path, err) :
					  load_file(loading, path, (uint64_t)status->st_size, err);

	free(path);
	return code;
}

enum fl_code fl_office_load(struct fl_office *office, const char *folder, fl_office_visit *visit,
			    struct fl_error *err)
{
	struct loading loading = { office,
				   fl_format("%s/mail/%s", office->server->spool.path, folder),
				   visit };
	const enum fl_code code =
		access(loading.folder, F_OK) == 0 ?
			fl_folder_walk(loading.folder, visit_entry, &loading, err) :
			FL_OK;

	fl_buffer_free(&loading.line);
	free(loading.folder);
	return code;
}
