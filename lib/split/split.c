#include "split/split.h"

#include <search.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/output.h"
#include "base/text.h"
#include "record/record.h"
#include "split/buckets.h"
#include "split/row_store.h"

/* The files are numbered: first the clients' own, then the held-out one or one for each client. */
struct split {
	const struct fl_split_options *options;
	struct fl_row_store store;
	struct fl_deal deal;
	struct fl_buckets *buckets;
	size_t holdout_files;
	void *written; /* A tree of tsearch, of each written file's identity. */
};

static const char *client_id(const struct split *split, size_t client, char number[FL_NUMBER_SIZE])
{
	return split->options->rule.clients ? fl_print_u64(number, client + 1) :
					      split->store.classes[client].name;
}

typedef enum fl_code file_visitor(struct split *split, size_t file, const char *path,
				  struct fl_error *err);

static enum fl_code each_file(struct split *split, file_visitor *visit, struct fl_error *err)
{
	const size_t clients = split->deal.clients;
	enum fl_code code = FL_OK;

	for (size_t file = 0; code == FL_OK && file < clients + split->holdout_files; file++) {
		const size_t client = file < clients ? file : file - clients;
		const char *pattern =
			file < clients ? split->options->into : split->options->holdout_into;
		char number[FL_NUMBER_SIZE];
		char *path = fl_path_expand(pattern, "{id}", client_id(split, client, number));

		if (!split->deal.portions[client].is_left_out || !strstr(pattern, "{id}"))
			code = visit(split, file, path, err);
		free(path);
	}
	return code;
}

static enum fl_code check_not_table(struct split *split, size_t file, const char *path,
				    struct fl_error *err)
{
	const struct stat *table = &split->store.file;
	struct stat status;

	if (stat(path, &status) == 0 && status.st_dev == table->st_dev &&
	    status.st_ino == table->st_ino)
		return fl_fail(err, FL_EUSAGE, "%s: this output would replace the table", path);
	return FL_OK;
}

static enum fl_code deal_rows(struct split *split, struct fl_error *err)
{
	struct fl_buffer row = { 0 };
	enum fl_code code = FL_OK;

	for (uint64_t i = 0; i < split->store.row_count && code == FL_OK; i++) {
		bool is_held_out;
		size_t class;

		if ((code = fl_row_store_next(&split->store, &row, &class, err)) != FL_OK)
			break;

		const size_t client = fl_deal_next(&split->deal, class, &is_held_out);
		const size_t file = is_held_out ? split->deal.clients +
							  (split->holdout_files > 1 ? client : 0) :
						  client;

		if (!split->deal.portions[client].is_left_out)
			code = fl_buckets_add(split->buckets, file, &row, err);
	}
	fl_buffer_free(&row);
	return code;
}

/* A name for the file at `path` that all its paths share, or NULL. The caller frees it. */
static char *identify(const char *path)
{
	struct stat status;

	if (stat(path, &status) != 0)
		return NULL;
	return fl_format("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
}

/* Two paths can lead to one file by their spelling, by a link, or on a disk that ignores letter
 * case. Only the disk can tell, once the first is written. */
static enum fl_code check_not_written(const struct split *split, const char *path,
				      struct fl_error *err)
{
	char *identity = identify(path);
	const bool is_written = identity && tfind(identity, &split->written, fl_text_order);

	free(identity);
	return is_written ?
		       fl_fail(err, FL_EUSAGE, "%s: two outputs would be this one file", path) :
		       FL_OK;
}

static enum fl_code write_file(struct split *split, size_t file, const char *path,
			       struct fl_error *err)
{
	const struct fl_buffer *head = &split->store.head;
	const bool no_sync = split->options->no_sync;
	struct fl_output output = { 0 };
	char *folder = fl_path_parent(path);
	enum fl_code code = fl_make_folders(folder, !no_sync, err);

	fl_progress(split->options->table.observer, "writing", file,
		    split->deal.clients + split->holdout_files);
	if (code == FL_OK)
		code = check_not_written(split, path, err);
	if (code == FL_OK)
		code = fl_output_open(&output, path, no_sync ? FL_OUTPUT_NO_SYNC : 0, err);
	if (code == FL_OK)
		code = fl_write_all(output.fd, path, head->data, head->size, err);
	if (code == FL_OK)
		code = fl_buckets_write(split->buckets, file, output.fd, path, head->size, err);
	if (code == FL_OK)
		code = fl_output_commit(&output, err);
	fl_output_close(&output);
	free(folder);

	char *identity = code == FL_OK ? identify(path) : NULL;

	if (identity && !tsearch(identity, &split->written, fl_text_order))
		fl_out_of_memory();
	return code;
}

static void report(const struct split *split, struct fl_buffer *lines)
{
	const struct fl_observer *observer = split->options->table.observer;
	size_t empty = 0, left_out = 0;

	for (size_t i = 0; i < split->deal.clients; i++) {
		const struct fl_portion *portion = &split->deal.portions[i];
		char number[FL_NUMBER_SIZE];

		left_out += portion->is_left_out;
		if (portion->is_left_out)
			continue;
		empty += !portion->kept;
		fl_put(lines, "id", client_id(split, i, number));
		fl_put_u64(lines, "samples", portion->kept);
		fl_put_end(lines);
	}
	if (empty)
		fl_warn(observer, "%zu of %zu clients got no rows; --min-rows 1 prevents that",
			empty, split->deal.clients);
	if (left_out)
		fl_warn(observer, "--min-rows: left out %zu of %zu clients, with their rows",
			left_out, split->deal.clients);
}

static enum fl_code run(struct split *split, struct fl_error *err)
{
	const struct fl_split_options *options = split->options;
	struct fl_row_store *store = &split->store;

	FL_TRY(fl_row_store_fill(store, &options->table, !options->rule.clients, err));
	if (fl_deal_start(&split->deal, &options->rule, store->classes, store->class_count, err) !=
	    FL_OK)
		return fl_fail_at(err, "%s", fl_input_name(options->table.path));
	if (options->holdout_into)
		split->holdout_files =
			strstr(options->holdout_into, "{id}") ? split->deal.clients : 1;
	FL_TRY(each_file(split, check_not_table, err));
	split->buckets = fl_buckets_new(split->deal.clients + split->holdout_files);
	FL_TRY(deal_rows(split, err));
	return each_file(split, write_file, err);
}

enum fl_code fl_split(const struct fl_split_options *options, struct fl_buffer *lines,
		      struct fl_error *err)
{
	struct split split = { options };
	const enum fl_code code = run(&split, err);

	if (code == FL_OK)
		report(&split, lines);
	tdestroy(split.written, free);
	fl_buckets_free(split.buckets);
	fl_deal_free(&split.deal);
	fl_row_store_free(&split.store);
	return code;
}
