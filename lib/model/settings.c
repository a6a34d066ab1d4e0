#include "model/settings.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <strings.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/text.h"
#include "model/format.h"
#include "model/json.h"

#define CLASSES "so outputs for different classes or tokens are averaged; train with one list"
#define TOKENS "so rows for different tokens are averaged; train with one tokenizer"
#define NOT_COMPARED "%s, so the inputs' settings were not compared"
#define CONFIG "and the result has the settings of the first"
#define SCALES "so the adapters' scales differ; use --op lora"

/* Side files and, for JSON, their keys, as patterns of ksh. A key takes the first row that matches
 * it. It is ignored if there is none, or if that has no `effect`: some keys differ between any two
 * sites. A row without `key` is for the whole file. */
static const struct setting {
	const char *file, *key, *effect;
} settings[] = {
	{ "tokenizer.json", "@(added_tokens|model)", TOKENS },
	{ "@(vocab.*|merges.txt|added_tokens.json|*.model)", NULL, TOKENS },
	{ "@(classes|class_names|labels).@(txt|json)", NULL, CLASSES },
	{ "config.json", "@(id2label|label2id|label_names)", CLASSES },
	{ "config.json",
	  "@(_*|*version*|*dtype|*drop*|*path*|use_cache|architectures|problem_type|gradient_checkpointing|pad_token_id)" },
	{ "config.json", "*", CONFIG },
	{ "adapter_config.json", "@(r|lora_alpha|use_rslora|rank_pattern|alpha_pattern)", SCALES },
	{ "adapter_config.json", "@(peft_type|fan_in_fan_out)", CONFIG },
};

struct comparison {
	struct fl_model *const *models;
	size_t n;
	bool with_scales;
	const struct fl_observer *observer;
};

bool fl_is_class_list_name(const char *name)
{
	static const char *const names[] = { "classes",	     "class_names",  "classnames",
					     "class_to_idx", "idx_to_class", "categories",
					     "names",	     "labels",	     "label_names",
					     "label_map",    "label2id",     "id2label",
					     "vocab",	     "itos",	     "stoi" };
	const char *dot = strrchr(name, '.');

	for (size_t i = 0; i < FL_COUNT(names); i++)
		if (strcasecmp(dot ? dot + 1 : name, names[i]) == 0)
			return true;
	return false;
}

/* The file's row for this key, or if that is NULL its first row. NULL if it has none. */
static const struct setting *find_setting(const char *path, const char *key)
{
	for (const struct setting *row = settings; row < settings + FL_COUNT(settings); row++)
		if (fnmatch(row->file, fl_path_name(path), FNM_EXTMATCH) == 0 &&
		    (!key || fnmatch(row->key, key, FNM_EXTMATCH) == 0))
			return row;
	return NULL;
}

/* Of a tokenizer's model only the vocabulary counts, since versions write the rest differently. */
static bool values_differ(const json_t *a, const json_t *b)
{
	if (json_object_get(a, "vocab") && json_object_get(b, "vocab"))
		return values_differ(json_object_get(a, "vocab"), json_object_get(b, "vocab"));
	if (json_is_number(a) && json_is_number(b))
		return json_number_value(a) != json_number_value(b);
	return b && !json_is_null(a) && !json_is_null(b) && !json_equal(a, b);
}

/* The first key that matters in which two objects of a file differ, with its row. Or NULL. A
 * configuration may have others inside it, whose keys count as its own do. */
static const char *find_difference(const struct comparison *comparison, const char *file, json_t *a,
				   const json_t *b, const struct setting **row)
{
	const char *key, *found = NULL;
	json_t *value;

	json_object_foreach(a, key, value)
	{
		*row = find_setting(file, key);
		if (!*row || !(*row)->effect ||
		    (!comparison->with_scales && fl_text_is((*row)->effect, SCALES)))
			continue;
		if (json_is_object(value) && fl_text_is((*row)->effect, CONFIG))
			found = find_difference(comparison, file, value, json_object_get(b, key),
						row);
		else if (values_differ(value, json_object_get(b, key)))
			found = key;
		if (found)
			break;
	}
	return found;
}

/* Compare two files whose bytes differ. Returns whether it warned. */
static bool compare_files(const struct comparison *comparison, const char *first, const char *other)
{
	const struct setting *row = find_setting(first, NULL);
	json_t *a, *b = NULL;
	struct fl_error err;
	const bool is_loaded = fl_json_load(first, &a, NULL, &err) == FL_OK &&
			       fl_json_load(other, &b, NULL, &err) == FL_OK;
	const char *what = row->key	    ? find_difference(comparison, first, a, b, &row) :
			   json_equal(a, b) ? NULL :
					      "its content";

	if (what)
		fl_warn(comparison->observer, "%s: it differs from %s in %s, %s", other, first,
			what, row->effect);
	else if (!is_loaded)
		fl_warn(comparison->observer, NOT_COMPARED, err.message);
	json_decref(a);
	json_decref(b);
	return what || !is_loaded;
}

/* 0 if it cannot be read. Copying the file will then say why. */
static uint64_t checksum_of(const char *path)
{
	struct fl_error ignored;
	uint64_t checksum = 0;
	int fd;

	if (fl_open_input(path, &fd, &ignored) == FL_OK &&
	    fl_checksum_fd(fd, path, &checksum, &ignored) != FL_OK)
		checksum = 0;
	fl_close(&fd);
	return checksum;
}

static void compare_side_file(const struct comparison *comparison, const char *name)
{
	char *first = fl_model_side_path(comparison->models[0], name);
	const uint64_t checksum = first ? checksum_of(first) : 0;
	bool has_warned = false;

	for (size_t i = 1; first && i < comparison->n && !has_warned; i++) {
		char *other = fl_model_side_path(comparison->models[i], name);

		if (other && checksum_of(other) != checksum)
			has_warned = compare_files(comparison, first, other);
		free(other);
	}
	free(first);
}

static enum fl_code compare_entry(void *comparison, const char *path, const struct stat *status,
				  struct fl_error *err)
{
	if (S_ISDIR(status->st_mode))
		return fl_may_hold_part(fl_path_name(path)) ? FL_OK : FL_NO;
	if (find_setting(path, NULL))
		compare_side_file(comparison, path);
	return FL_OK;
}

/* A checkpoint keeps such lists among its values, and a safetensors file in its metadata. */
static void compare_class_lists(const struct comparison *comparison, bool in_metadata)
{
	const struct fl_model *first = comparison->models[0];
	const char *name;
	json_t *list;

	json_object_foreach(in_metadata ? first->metadata : first->class_lists, name, list)
	{
		for (size_t i = 1; i < comparison->n && fl_is_class_list_name(name); i++) {
			const struct fl_model *other = comparison->models[i];
			const json_t *its = json_object_get(
				in_metadata ? other->metadata : other->class_lists, name);

			if (!its || json_equal(list, its))
				continue;
			fl_warn(comparison->observer, "%s: it differs from %s in %s, " CLASSES,
				other->name, first->name, name);
			break;
		}
	}
}

void fl_warn_of_settings(struct fl_model *const *models, size_t n, bool with_scales,
			 const struct fl_observer *observer)
{
	struct comparison comparison = { models, n, with_scales, observer };
	struct fl_error err;

	if (n < 2)
		return;
	compare_class_lists(&comparison, false);
	compare_class_lists(&comparison, true);
	if (!models[0]->folder)
		compare_side_file(&comparison, "adapter_config.json");
	else if (fl_folder_walk(models[0]->folder, compare_entry, &comparison, &err) != FL_OK)
		fl_warn(observer, NOT_COMPARED, err.message);
}
