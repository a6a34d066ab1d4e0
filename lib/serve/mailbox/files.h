/* The files of the mail service. Each starts with a line that names its format. */
#pragma once
#include "record/stored_format.h"
#include "serve/mailbox/mailboxes.h"

/* mail/FOLDER/NAME in the spool, where NAME may be any id. The caller frees it. */
char *fl_mail_path(const struct fl_mailboxes *mailboxes, const char *folder, const char *name);
/* The format that the first line of each of the service's files states. */
extern const struct fl_stored_format fl_mail_format;
/* Version 2 of that format, for the files that an older server would misread: shared letters, and
 * items whose payload lies apart. */
extern const struct fl_stored_format fl_newer_mail_format;

/* A file as the server finds it at its start. */
struct fl_mail_file {
	const char *path;
	struct fl_record line;
	uint64_t line_size, size;
	double changed_at;
};

/* Visit each file in mail/FOLDER. A file that is damaged or fails the visit is logged and set
 * aside, since it can be sent again. FL_NO removes the file silently. A newer version is an
 * error. */
typedef enum fl_code fl_mail_visit(struct fl_mailboxes *mailboxes, const struct fl_mail_file *file,
				   struct fl_error *err);
enum fl_code fl_mail_load(struct fl_mailboxes *mailboxes, const char *folder, fl_mail_visit *visit,
			  struct fl_error *err) FL_MUST_USE;
/* For a visit: fail unless the file is at `wanted`, the path that its contents imply. Frees it. */
enum fl_code fl_mail_check_path(const struct fl_mail_file *file, char *wanted,
				struct fl_error *err) FL_MUST_USE;
