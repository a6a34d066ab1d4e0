#include "serve/mailbox/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "record/field.h"

#define FIRST_READ 4096

const struct fl_stored_format fl_mail_format = { "flpipe-mail", 1 };
const struct fl_stored_format fl_newer_mail_format = { "flpipe-mail", 2 };

char *fl_mail_path(const struct fl_mailboxes *mailboxes, const char *folder, const char *name)
{
	char *file = fl_mail_file_name(name);
	char *path = fl_format("%s/mail/%s/%s", mailboxes->server->spool.path, folder, file);

	free(file);
	return path;
}

enum fl_code fl_mail_check_path(const struct fl_mail_file *file, char *wanted, struct fl_error *err)
{
	const bool is_there = fl_text_is(file->path, wanted);

	free(wanted);
	return is_there ? FL_OK : fl_fail(err, FL_EDATA, "its name is not the one that it states");
}

struct loading {
	struct fl_mailboxes *mailboxes;
	const char *folder;
	char *folder_path;
	fl_mail_visit *visit;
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

static enum fl_code set_aside(const struct loading *loading, const char *path, struct fl_error *err)
{
	struct fl_server *server = loading->mailboxes->server;
	char *aside = fl_format("%s/mail/damaged/%s/%s", server->spool.path, loading->folder,
				fl_path_name(path));

	fl_error_prefix(err, "%s: set aside in mail/damaged", path);
	fl_server_log(server, "failed", "message", err->message);

	enum fl_code code = fl_spool_make_parent(aside, false, err);

	if (code == FL_OK && rename(path, aside) != 0)
		code = fl_fail_errno(err, "%s", aside);
	free(aside);
	return code;
}

static enum fl_code load_file(struct loading *loading, const char *path, const struct stat *status,
			      struct fl_error *err)
{
	uint64_t version = 0;

	FL_TRY(read_line(&loading->line, path, err));

	struct fl_mail_file file = { .path = path,
				     .line_size = loading->line.size + 1,
				     .size = (uint64_t)status->st_size,
				     .changed_at = fl_spool_changed_at(status) };
	enum fl_code code = fl_record_parse(&file.line, loading->line.data, FL_KEYS_MAX, err);

	if (code == FL_OK)
		code = fl_stated_version(&file.line, &fl_mail_format, &version, err);

	const unsigned newest = version && (fl_field_yes(&file.line, "shared") ||
					    fl_field_yes(&file.line, "apart")) ?
					fl_newer_mail_format.version :
					fl_mail_format.version;

	if (version > newest)
		return fl_fail(err, FL_EDATA,
			       "%s: version %u of %s needs a newer flpipe; this reads %u", path,
			       (unsigned)version, fl_mail_format.name, newest);
	if (code == FL_OK && file.line_size > file.size)
		code = fl_fail(err, FL_EDATA, "it ends early");
	if (code == FL_OK && (code = loading->visit(loading->mailboxes, &file, err)) == FL_OK)
		return FL_OK;
	return code == FL_NO ? fl_remove_tree(path, err) : set_aside(loading, path, err);
}

static enum fl_code visit_entry(void *context, const char *name, const struct stat *status,
				struct fl_error *err)
{
	struct loading *loading = context;

	if (!S_ISREG(status->st_mode))
		return FL_NO;

	char *path = fl_format("%s/%s", loading->folder_path, name);
	const enum fl_code code = fl_text_starts(name, ".") && fl_text_ends(name, ".part") ?
					  fl_remove_tree(path, err) :
					  load_file(loading, path, status, err);

	free(path);
	return code;
}

enum fl_code fl_mail_load(struct fl_mailboxes *mailboxes, const char *folder, fl_mail_visit *visit,
			  struct fl_error *err)
{
	struct loading loading = { mailboxes, folder,
				   fl_format("%s/mail/%s", mailboxes->server->spool.path, folder),
				   visit };
	const enum fl_code code = fl_spool_walk(loading.folder_path, mailboxes->server->spool.sync,
						visit_entry, &loading, err);

	fl_buffer_free(&loading.line);
	free(loading.folder_path);
	return code;
}
