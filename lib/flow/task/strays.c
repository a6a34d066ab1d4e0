#include "flow/task/strays.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/memory.h"
#include "base/name_summary.h"
#include "base/text.h"
#include "model/model.h"

struct sorting {
	const struct fl_stray_filter *filter;
	struct fl_model *model, *input;
	struct fl_buffer sendable; /* Paths, each with a NUL. */
	struct fl_name_summary strays;
	bool has_new_folder; /* Even an empty folder's name is not to leave. */
};

static bool is_allowed(const struct fl_stray_filter *filter, const char *path)
{
	for (const char *const *glob = filter->allowed; glob && *glob; glob++)
		if (fnmatch(*glob, path, 0) == 0)
			return true;
	return false;
}

static enum fl_code sort_entry(void *context, const char *path, const struct stat *status,
			       struct fl_error *err)
{
	struct sorting *sorting = context;
	char *input_path = fl_format("%s/%s", sorting->filter->input, path);
	struct stat input;
	const bool is_in_input =
		stat(input_path, &input) == 0 && S_ISDIR(input.st_mode) == S_ISDIR(status->st_mode);

	free(input_path);
	if (S_ISDIR(status->st_mode))
		sorting->has_new_folder |= !is_in_input;
	else if (is_in_input || fl_model_has_weights_in(sorting->model, path, sorting->input) ||
		 is_allowed(sorting->filter, path))
		fl_buffer_add(&sorting->sendable, path, strlen(path) + 1);
	else
		fl_name_summary_add(&sorting->strays, path);
	return FL_OK;
}

static enum fl_code copy_within(const char *from_folder, const char *to_folder, const char *path,
				struct fl_error *err)
{
	char *from = fl_format("%s/%s", from_folder, path),
	     *to = fl_format("%s/%s", to_folder, path);
	const enum fl_code code = fl_copy_file_with_folders(from, to, to, err);

	free(from);
	free(to);
	return code;
}

/* The files are copied before the output moves, since they may be relative links. */
static enum fl_code withhold(struct sorting *sorting, const char *copy, struct fl_error *err)
{
	const struct fl_stray_filter *filter = sorting->filter;

	FL_TRY(fl_folder_walk(filter->output, sort_entry, sorting, err));
	fl_name_summary_end(&sorting->strays);
	if (!sorting->strays.count && !sorting->has_new_folder)
		return FL_OK;
	for (const char *path = fl_buffer_text(&sorting->sendable); *path;
	     path = fl_text_next(path))
		FL_TRY(copy_within(filter->output, copy, path, err));
	FL_TRY(fl_remove_tree(filter->unsent, err));
	if (rename(filter->output, filter->unsent) != 0 || rename(copy, filter->output) != 0)
		return fl_fail_errno(err, "%s", filter->unsent);
	return FL_OK;
}

enum fl_code fl_withhold_strays(const struct fl_stray_filter *filter, struct fl_buffer *names,
				struct fl_error *err)
{
	const struct fl_model_options options = { .layout_only = true };
	struct sorting sorting = { filter, .strays.text = names };
	char *copy = fl_format("%s-sendable", filter->output);
	enum fl_code code = fl_model_open(&sorting.model, filter->output, &options, err);

	if (code == FL_OK)
		code = fl_model_open(&sorting.input, filter->input, &options, err);
	if (code == FL_OK)
		code = withhold(&sorting, copy, err);
	fl_model_close(sorting.model);
	fl_model_close(sorting.input);
	fl_buffer_free(&sorting.sendable);
	free(copy);
	return code;
}
