/* The runs and their items, as a server finds them in its spool. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "record/field.h"
#include "serve/mailbox/files.h"
#include "serve/mailbox/runs.h"

static enum fl_code load_run(struct fl_mailboxes *mailboxes, const struct fl_mail_file *file,
			     struct fl_error *err)
{
	const char *name, *admin = fl_record_get(&file->line, "admin");
	uint64_t token = 0, expires = 0;

	FL_TRY(fl_mail_name(&file->line, "run", &name, err));
	FL_TRY(fl_field_checksum(&file->line, "token", FL_REQUIRED, &token, err));
	FL_TRY(fl_field_count(&file->line, "expires", FL_OPTIONAL, INT64_MAX, &expires, err));
	if (!name)
		return fl_fail(err, FL_EDATA, "run= is missing");
	FL_TRY(fl_mail_check_path(file, fl_mail_path(mailboxes, "runs", name), err));

	struct fl_mail_run *run = fl_run_new(mailboxes, name, token);

	run->has_ended = fl_field_yes(&file->line, "ended");
	run->keeps_models = fl_field_yes(&file->line, "keep");
	run->used_at = file->changed_at;
	snprintf(run->admin, sizeof(run->admin), "%s", admin ? admin : "");
	run->expires = expires;
	return FL_OK;
}

static bool has_size(char *path, uint64_t size)
{
	struct stat status;
	const bool has = stat(path, &status) == 0 && (uint64_t)status.st_size == size;

	free(path);
	return has;
}

static enum fl_code load_item(struct fl_mailboxes *mailboxes, const struct fl_mail_file *file,
			      struct fl_error *err)
{
	const bool is_apart = fl_field_yes(&file->line, "apart");
	struct fl_mail_item item;
	struct fl_mail_run *run;

	FL_TRY(fl_mail_item_parse(&item, &file->line, err));
	if (is_apart ? !has_size(fl_payload_path(mailboxes, item.serial), item.length) :
		       file->line_size + item.length != file->size)
		return fl_fail(err, FL_EDATA, "its size is not the one that it states");
	FL_TRY(fl_mail_check_path(file, fl_item_path(mailboxes, item.serial), err));
	mailboxes->last_serial = FL_MAX(mailboxes->last_serial, item.serial);
	if (!(run = fl_run_of(mailboxes, &item)))
		return FL_NO;
	run->used_at = FL_MAX(run->used_at, file->changed_at);
	fl_run_add(mailboxes, run, fl_mail_item_copy(&item), is_apart ? 0 : file->line_size, NULL);
	return FL_OK;
}

/* Remove uploads that have no run, as when a server was killed while it removed one. */
static enum fl_code drop_if_stray(void *context, const char *name, const struct stat *status,
				  struct fl_error *err)
{
	struct fl_mailboxes *mailboxes = context;
	const struct fl_mail_run *run;
	char token[FL_CHECKSUM_SIZE];

	STAILQ_FOREACH(run, &mailboxes->runs, all)
		if (fl_text_is(name, fl_print_checksum(token, run->token)))
			return FL_NO;

	char *path = fl_mail_path(mailboxes, "parts", name);
	const enum fl_code code = fl_spool_remove(path, false, err);

	free(path);
	return code == FL_OK ? FL_NO : code;
}

/* Remove a payload whose item a killed server had yet to write, or had removed already. */
static enum fl_code drop_if_orphan(void *mailboxes, const char *name, const struct stat *status,
				   struct fl_error *err)
{
	char *item = fl_mail_path(mailboxes, "items", name);
	char *payload = fl_mail_path(mailboxes, FL_PAYLOADS_FOLDER, name);
	const enum fl_code code =
		access(item, F_OK) == 0 ? FL_OK : fl_spool_remove(payload, false, err);

	free(item);
	free(payload);
	return code == FL_OK ? FL_NO : code;
}

static enum fl_code walk(struct fl_mailboxes *mailboxes, const char *name, fl_folder_visit *visit,
			 struct fl_error *err)
{
	char *folder = fl_format("%s/mail/%s", mailboxes->server->spool.path, name);
	const enum fl_code code = fl_spool_walk(folder, false, visit, mailboxes, err);

	free(folder);
	return code;
}

enum fl_code fl_runs_load(struct fl_mailboxes *mailboxes, struct fl_error *err)
{
	struct fl_mail_run *run;

	FL_TRY(fl_mail_load(mailboxes, "runs", load_run, err));
	FL_TRY(fl_mail_load(mailboxes, "items", load_item, err));
	FL_TRY(walk(mailboxes, "parts", drop_if_stray, err));
	FL_TRY(walk(mailboxes, FL_PAYLOADS_FOLDER, drop_if_orphan, err));
	STAILQ_FOREACH(run, &mailboxes->runs, all)
		if (run->has_ended) /* A kill may have cut its clearing short. */
			fl_run_clear_ended(mailboxes, run);
	/* Sites compare old serials with that of a run's end, so serials must never fall, even when
	 * their files are gone. The clock ensures that. */
	if (!STAILQ_EMPTY(&mailboxes->runs))
		mailboxes->last_serial =
			FL_MAX(mailboxes->last_serial, (uint64_t)(fl_wall_clock() * 1e6));
	return FL_OK;
}
