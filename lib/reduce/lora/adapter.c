#include "reduce/lora/adapter.h"

#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "model/json.h"

#define WRAPPER "base_model.model." /* peft puts this before the names of a model's modules. */

/* The dotted part of a name that marks a factor, such as "lora_A". NULL if it has none. */
static const char *find_mark(const char *name, char *letter)
{
	for (const char *mark = name; (mark = strstr(mark, "lora_")); mark++) {
		const char *end =
			mark + strlen(fl_text_starts(mark, "lora_embedding_") ? "lora_embedding_" :
										"lora_");

		*letter = *end;
		if ((mark == name || strchr("./", mark[-1])) && (*end == 'A' || *end == 'B') &&
		    strchr(".", end[1]))
			return mark;
	}
	return NULL;
}

int fl_lora_rank_dimension(const struct fl_tensor *tensor)
{
	char letter;

	return tensor->rank >= 2 && fl_dtype_is_float(tensor->dtype) &&
			       find_mark(tensor->name, &letter) ?
		       letter == 'B' :
		       -1;
}

char *fl_lora_partner_name(const char *factor)
{
	char letter = 0, *name = fl_strdup(factor);
	const char *mark = find_mark(name, &letter);

	*strchr(mark, letter) = letter == 'A' ? 'B' : 'A';
	return name;
}

char *fl_lora_config_name(const char *factor)
{
	return fl_format("%.*sadapter_config.json", (int)(fl_path_name(factor) - factor), factor);
}

bool fl_lora_is_of_embedding(const char *factor)
{
	return strstr(factor, "lora_embedding_") != NULL;
}

/* The name by which a configuration's patterns know the factor's layer. The caller frees it. */
static char *module_of(const char *factor)
{
	const char *start = fl_path_name(factor);
	char letter;

	start += fl_text_starts(start, WRAPPER) ? strlen(WRAPPER) : 0;

	const char *mark = find_mark(start, &letter);

	return fl_strndup(start, mark && mark > start ? (size_t)(mark - start) - 1 : 0);
}

enum fl_code fl_lora_config_open(struct fl_lora_config *config, const struct fl_model *model,
				 const char *name, struct fl_error *err)
{
	json_error_t fault;

	*config = (struct fl_lora_config){ fl_model_side_path(model, name) };
	if (!config->path)
		return FL_OK;
	if (fl_json_load(config->path, &config->json, &fault, err) != FL_OK)
		return err->code =
			       FL_EDATA; /* An unreadable configuration makes a bad input too. */
	if (!config->json)
		return fl_fail(err, FL_EDATA, "%s:%d: %s", config->path, fault.line, fault.text);
	return FL_OK;
}

void fl_lora_config_close(struct fl_lora_config *config)
{
	json_decref(config->json);
	free(config->path);
	*config = (struct fl_lora_config){ 0 };
}

/* peft takes the first key that matches whole last parts of the module's name. */
static enum fl_code find_alpha(const struct fl_lora_config *config, const char *module,
			       json_t **alpha, struct fl_error *err)
{
	const char *key;

	json_object_foreach(json_object_get(config->json, "alpha_pattern"), key, *alpha)
	{
		if (strpbrk(key, "^$*+?|\\()[]{}"))
			return fl_fail(
				err, FL_EDATA,
				"%s: alpha_pattern has the regular expression \"%s\"; list the modules by name",
				config->path, key);
		if (fl_text_is(module, key) ||
		    (fl_text_ends(module, key) && module[strlen(module) - strlen(key) - 1] == '.'))
			return FL_OK;
	}
	*alpha = json_object_get(config->json, "lora_alpha");
	return FL_OK;
}

enum fl_code fl_lora_scale(const struct fl_lora_config *config, const char *factor, size_t rank,
			   double *scale, struct fl_error *err)
{
	*scale = 1;
	if (!config->json)
		return FL_OK;

	char *module = module_of(factor);
	json_t *alpha;
	const enum fl_code code = find_alpha(config, module, &alpha, err);

	free(module);
	FL_TRY(code);
	if (!(json_number_value(alpha) > 0))
		return fl_fail(err, FL_EDATA, "%s: the lora_alpha of %s is not a number above 0",
			       config->path, factor);
	*scale = json_number_value(alpha) /
		 (json_is_true(json_object_get(config->json, "use_rslora")) ? sqrt((double)rank) :
									      (double)rank);
	return FL_OK;
}

/* A key starts with ^, so that peft does not apply it to other modules whose names end alike. */
void fl_lora_config_set_rank(struct fl_lora_config *config, const char *factor, size_t rank,
			     bool is_first)
{
	char *module = module_of(factor), *key = fl_format("^%s", module);

	if (is_first) {
		json_object_set_new(config->json, "r", json_integer((json_int_t)rank));
		json_object_set_new(config->json, "rank_pattern", json_object());
	}
	if (json_integer_value(json_object_get(config->json, "r")) != (json_int_t)rank)
		json_object_set_new(json_object_get(config->json, "rank_pattern"), key,
				    json_integer((json_int_t)rank));
	free(module);
	free(key);
}
