#include "flow/site/folder.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/memory.h"
#include "net/wire.h"
#include "record/stored_format.h"

#define LOCK_TIMEOUT 1.0 /* A site that was just killed may take a moment to let go. */
#define FILE_MAX (4 * FL_LETTER_MAX)

static const struct fl_stored_format site_format = { "flpipe-site", 1 };

struct fl_duty *fl_duty_named(const struct fl_site_folder *folder, const char *run)
{
	struct fl_duty *duty;

	STAILQ_FOREACH(duty, &folder->duties, all)
		if (fl_text_is(duty->orders.run, run))
			break;
	return duty;
}

/* A model for other sites is kept through the next round, in case the server loses it. */
static bool may_be_wanted(const struct fl_orders *orders, const struct fl_deed *deed)
{
	const struct fl_result *result = &deed->result;

	if (fl_orders_task(orders, result->name) ||
	    (*result->model.text && fl_text_is(result->model.text, orders->resend.text)))
		return true;
	if (!*result->model.text || deed->audience == FL_FOR_COORDINATOR)
		return false;
	return !orders->task_count || orders->tasks[0]->name.round <= result->name.round + 1ULL;
}

static void drop_deeds(struct fl_orders *orders)
{
	while (orders->deed_count)
		fl_result_free(&orders->deeds[--orders->deed_count].result);
}

static struct fl_duty *add_duty(struct fl_site_folder *folder)
{
	struct fl_duty *duty = fl_alloc(1, sizeof(*duty));

	STAILQ_INSERT_TAIL(&folder->duties, duty, all);
	return duty;
}

struct fl_duty *fl_duty_renew(struct fl_site_folder *folder, struct fl_orders *orders)
{
	struct fl_duty *duty = fl_duty_named(folder, orders->run);
	struct fl_orders *old = &(duty = duty ? duty : add_duty(folder))->orders;

	drop_deeds(orders);
	for (size_t i = 0; i < old->deed_count && old->token == orders->token; i++) {
		struct fl_deed *deed = &old->deeds[i];

		if (!may_be_wanted(orders, deed))
			continue;
		deed->is_sent = !fl_orders_task(orders, deed->result.name);
		fl_orders_add_deed(orders, *deed);
		deed->result = (struct fl_result){ 0 };
	}
	fl_orders_free(old);
	*old = *orders;
	*orders = (struct fl_orders){ 0 };
	duty->has_ended = false;
	return duty;
}

void fl_duty_clear(struct fl_duty *duty)
{
	const struct fl_orders stub = { fl_strdup(duty->orders.run), duty->orders.token,
					duty->orders.serial };

	fl_orders_free(&duty->orders);
	duty->orders = stub;
}

static char *duty_path(const struct fl_site_folder *folder, const struct fl_duty *duty)
{
	char *name = fl_mail_file_name(duty->orders.run);
	char *path = fl_format("%s/runs/%s", folder->path, name);

	free(name);
	return path;
}

enum fl_code fl_duty_save(const struct fl_site_folder *folder, const struct fl_duty *duty,
			  struct fl_error *err)
{
	FL_TRY(fl_store_sync(&folder->store, err));

	char *path = duty_path(folder, duty);
	struct fl_buffer text = { 0 };

	fl_orders_put(&text, &duty->orders);

	const enum fl_code code =
		fl_write_file(path, text.data, text.size, folder->store.flags, err);

	fl_buffer_free(&text);
	free(path);
	return code;
}

enum fl_code fl_duty_mark_sent(const struct fl_site_folder *folder, const struct fl_duty *duty,
			       struct fl_deed *deed, struct fl_error *err)
{
	char *path = duty_path(folder, duty);
	int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	struct fl_buffer line = { 0 };

	deed->is_sent = true;
	fl_orders_put_sent(&line, deed->result.name);

	const enum fl_code code = fd < 0 ? fl_fail_errno(err, "%s", path) :
					   fl_write_all(fd, path, line.data, line.size, err);

	fl_buffer_free(&line);
	fl_close(&fd);
	free(path);
	return code;
}

enum fl_code fl_site_folder_prune(const struct fl_site_folder *folder, struct fl_error *err)
{
	struct fl_buffer kept = { 0 };
	const size_t size = sizeof(struct fl_label);
	const struct fl_duty *duty;

	STAILQ_FOREACH(duty, &folder->duties, all) {
		const struct fl_orders *orders = &duty->orders;

		for (size_t i = 0; i < orders->task_count; i++)
			for (size_t j = 0; j < orders->tasks[i]->input_count; j++)
				fl_buffer_add(&kept, &orders->tasks[i]->inputs[j].model, size);
		for (size_t i = 0; i < orders->deed_count; i++)
			fl_buffer_add(&kept, &orders->deeds[i].result.model, size);
	}

	const enum fl_code code = fl_store_prune(&folder->store, (const struct fl_label *)kept.data,
						 kept.size / size, err);

	fl_buffer_free(&kept);
	return code;
}

static enum fl_code load_duty(void *context, const char *name, const struct stat *status,
			      struct fl_error *err)
{
	struct fl_site_folder *folder = context;
	struct fl_buffer text = { 0 };

	if (*name == '.' || !S_ISREG(status->st_mode))
		return S_ISDIR(status->st_mode) ? FL_NO : FL_OK;

	char *path = fl_format("%s/runs/%s", folder->path, name);
	enum fl_code code = fl_read_file(path, FILE_MAX, &text, err);

	if (code == FL_OK && fl_orders_parse(&add_duty(folder)->orders, text.data, err) != FL_OK)
		code = fl_fail_at(err, "%s", path);
	fl_buffer_free(&text);
	free(path);
	return code;
}

static enum fl_code parse_identity(struct fl_site_folder *folder, struct fl_buffer *text,
				   const char *id, struct fl_error *err)
{
	struct fl_record line;
	const char *owner;

	FL_TRY(fl_parse_format(&line, text, &site_format, err));
	if (!fl_text_is(owner = fl_record_get(&line, "site"), id))
		return fl_fail(err, FL_EUSAGE, "the folder is that of %s; give %s another --dir",
			       owner ? owner : "no site", id);
	return fl_field_checksum(&line, "token", FL_REQUIRED, &folder->token, err);
}

static enum fl_code create_identity(struct fl_site_folder *folder, const char *path,
				    struct fl_buffer *text, const char *id, struct fl_error *err)
{
	if (getentropy(&folder->token, sizeof(folder->token)) != 0)
		return fl_fail_errno(err, "no random numbers");
	fl_put_format(text, &site_format);
	fl_put(text, "site", id);
	fl_put_checksum(text, "token", folder->token);
	fl_put_end(text);
	return fl_write_file(path, text->data, text->size, folder->store.flags, err);
}

static enum fl_code identify(struct fl_site_folder *folder, const char *id, struct fl_error *err)
{
	char *path = fl_format("%s/site", folder->path);
	struct fl_buffer text = { 0 };
	enum fl_code code = fl_read_file(path, FL_LINE_MAX, &text, err);

	if (code == FL_ENOINPUT)
		code = create_identity(folder, path, &text, id, err);
	else if (code == FL_OK && parse_identity(folder, &text, id, err) != FL_OK)
		code = fl_fail_at(err, "%s", path);
	fl_buffer_free(&text);
	free(path);
	return code;
}

/* It holds other sites' models, so it is private. */
static enum fl_code lock(struct fl_site_folder *folder, const char *parent, bool sync,
			 struct fl_error *err)
{
	FL_TRY(fl_make_folders(folder->store.folder, sync, err));
	chmod(folder->path, 0700);
	if ((folder->lock = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return fl_fail_errno(err, "%s", folder->path);

	const enum fl_code code = fl_lock(folder->lock, parent, LOCK_EX, LOCK_TIMEOUT, err);

	return code == FL_ELATER ? fl_fail(err, code, "%s: another site uses this folder", parent) :
				   code;
}

enum fl_code fl_site_folder_open(struct fl_site_folder *folder, const char *parent, const char *id,
				 unsigned output_flags, struct fl_error *err)
{
	const bool sync = !(output_flags & FL_OUTPUT_NO_SYNC);

	*folder = (struct fl_site_folder){
		.path = fl_format("%s/.fl-site", parent),
		.lock = -1,
		.store = { fl_format("%s/.fl-site/models", parent), output_flags },
	};
	STAILQ_INIT(&folder->duties);
	FL_TRY(lock(folder, parent, sync, err));
	FL_TRY(identify(folder, id, err));

	char *runs = fl_format("%s/runs", folder->path);
	enum fl_code code = fl_make_folders(runs, sync, err);

	if (code == FL_OK)
		code = fl_folder_walk(runs, load_duty, folder, err);
	free(runs);
	return code;
}

void fl_site_folder_close(struct fl_site_folder *folder)
{
	if (!folder->path)
		return;
	for (struct fl_duty *duty = STAILQ_FIRST(&folder->duties), *next; duty; duty = next) {
		next = STAILQ_NEXT(duty, all);
		fl_orders_free(&duty->orders);
		free(duty);
	}
	fl_close(&folder->lock);
	free((char *)folder->store.folder);
	free(folder->path);
}
