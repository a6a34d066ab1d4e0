/* Finding the weights in a folder and its sub-folders. Each may hold a model and an adapter, and
 * each of those in several forms, of which one is read. */
#include <fnmatch.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "model/format.h"

/* The names of weights, from the most preferred on. */
static const char *const weight_names[] = {
	"model.safetensors",
	"model.safetensors.index.json",
	"*.safetensors.index.json",
	"diffusion_pytorch_model.safetensors",
	"*.safetensors.index.*.json",
	"*.safetensors",
	"*model.bin",
	"*model.bin.index.json",
	"*model.bin.index.*.json",
	"*pytorch_model.*.bin",
};

/* The best name among one folder's files for its model, or for its adapter. */
struct candidate {
	size_t rank;
	char *name, *equal; /* `equal` is a second name of that rank, which makes it ambiguous. */
};

/* The candidates of one folder. */
struct listing {
	bool is_subfolder;
	struct candidate best[2];
};

struct search {
	struct fl_scan *scan;
	size_t capacity;
	char *ambiguity; /* Why the first folder with ambiguous weights was passed over. */
};

bool fl_is_shard_name(const char *name)
{
	return strstr(name, "-of-0") != NULL;
}

void fl_warn_of_shard(const char *path, const struct fl_observer *observer)
{
	const char *name = fl_path_name(path);

	if (fl_is_shard_name(name) && !strstr(name, "-of-00001") && !fl_is_folder(path))
		fl_warn(observer,
			"%s: this is one shard of several; for the whole model, name its folder",
			path);
}

bool fl_is_index_name(const char *name)
{
	return strstr(name, ".index.") && fl_text_ends(name, ".json");
}

bool fl_is_adapter_name(const char *name)
{
	return fl_text_starts(name, "adapter_model.");
}

bool fl_may_hold_part(const char *name)
{
	return *name != '.' && !fl_text_starts(name, "checkpoint");
}

int fl_subfolder_length(const char *path)
{
	return (int)(fl_path_name(path) - path);
}

/* SIZE_MAX for a name that is not of weights. */
static size_t rank_of(const char *name)
{
	for (size_t i = 0; i < FL_COUNT(weight_names); i++)
		if (fnmatch(weight_names[i], name, FNM_PERIOD | FNM_PATHNAME) == 0)
			return i;
	return SIZE_MAX;
}

const struct fl_folder_part *fl_main_part(const struct fl_folder_part *parts, size_t count)
{
	const struct fl_folder_part *best = NULL;

	for (size_t i = 0; i < count; i++)
		if (!strchr(parts[i].path, '/') &&
		    (!best || rank_of(parts[i].path) < rank_of(best->path)))
			best = &parts[i];
	return best;
}

/* A sub-folder's model.bin may be an export for another program, such as OpenVINO. */
static enum fl_code consider_file(void *context, const char *name, const struct stat *status,
				  struct fl_error *err)
{
	struct listing *listing = context;
	struct candidate *best = &listing->best[fl_is_adapter_name(name)];
	const bool is_export = listing->is_subfolder && strstr(name, ".bin") &&
			       !strstr(name, "pytorch_model") && !fl_is_adapter_name(name);
	const size_t rank = S_ISDIR(status->st_mode) || is_export ? SIZE_MAX : rank_of(name);

	if (rank < best->rank) {
		free(best->name);
		free(best->equal);
		*best = (struct candidate){ rank, fl_strdup(name) };
	} else if (best->name && rank == best->rank && !best->equal) {
		best->equal = fl_strdup(name);
	}
	return FL_NO;
}

static void add_part(struct search *search, char *path)
{
	struct fl_model *model = search->scan->model;

	model->parts = fl_grow(model->parts, &search->capacity, model->part_count + 1,
			       sizeof(*model->parts));
	model->parts[model->part_count++] = (struct fl_folder_part){ path };
}

/* `prefix` is a sub-folder's path with a slash, or empty for the folder itself. */
static enum fl_code add_parts_in(struct search *search, const char *prefix, struct fl_error *err)
{
	char *folder = fl_format("%s/%s", search->scan->model->folder, prefix);
	struct listing listing = { *prefix != '\0', { { SIZE_MAX }, { SIZE_MAX } } };
	const enum fl_code code = fl_folder_walk(folder, consider_file, &listing, err);

	for (struct candidate *one = listing.best; one < listing.best + FL_COUNT(listing.best);
	     one++) {
		if (one->name && !one->equal && !fl_is_shard_name(one->name))
			add_part(search, fl_format("%s%s", prefix, one->name));
		else if (one->name && !search->ambiguity && fl_is_shard_name(one->name))
			search->ambiguity =
				fl_format("the shard %s%s, but no index", prefix, one->name);
		else if (one->name && !search->ambiguity)
			search->ambiguity = fl_format("both %s%s and %s; name the one to read",
						      prefix, one->name, one->equal);
		free(one->name);
		free(one->equal);
	}
	free(folder);
	return code;
}

/* An output inside the folder is passed over, so that repeating a command gives the same result. */
static enum fl_code consider_folder(void *context, const char *path, const struct stat *status,
				    struct fl_error *err)
{
	struct search *search = context;
	const char *output = search->scan->options->output;

	if (!S_ISDIR(status->st_mode) || !fl_may_hold_part(fl_path_name(path)))
		return FL_NO;

	char *whole = fl_format("%s/%s", search->scan->model->folder, path);
	char *prefix = fl_format("%s/", path);
	const enum fl_code code = output && fl_path_is_within(output, whole) ?
					  FL_NO :
					  add_parts_in(search, prefix, err);

	free(whole);
	free(prefix);
	return code;
}

/* Ambiguous weights are refused, unless the folder has main weights that are not ambiguous. */
static enum fl_code search_folder(struct search *search, struct fl_error *err)
{
	const struct fl_model *model = search->scan->model;

	FL_TRY(add_parts_in(search, "", err));

	const bool has_main = model->part_count > 0;

	if (has_main || !search->ambiguity)
		FL_TRY(fl_folder_walk(model->folder, consider_folder, search, err));
	if (!has_main && search->ambiguity)
		return fl_fail(err, FL_EDATA, "%s: it holds %s", model->name, search->ambiguity);
	if (model->part_count == 0)
		return fl_fail(err, FL_ENOINPUT, "%s: a folder without %s or %s", model->name,
			       weight_names[0], weight_names[1]);
	return FL_OK;
}

enum fl_code fl_find_folder_parts(struct fl_scan *scan, struct fl_error *err)
{
	struct fl_model *model = scan->model;
	struct search search = { scan };
	enum fl_code code = FL_OK;

	if (fl_is_index_name(fl_path_name(model->name))) {
		model->folder = fl_path_parent(model->name);
		add_part(&search, fl_strdup(fl_path_name(model->name)));
	} else {
		model->folder = fl_strndup(model->name,
					   strlen(model->name) - fl_text_ends(model->name, "/"));
		code = search_folder(&search, err);
	}
	model->main_part = fl_main_part(model->parts, model->part_count);
	free(search.ambiguity);
	return code;
}
