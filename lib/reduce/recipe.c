#include "reduce/recipe.h"

#include <math.h>
#include <stdio.h>

#include "base/number.h"
#include "base/text.h"
#include "reduce/hazards.h"
#include "reduce/lora/adapter.h"
#include "reduce/pack/pack.h"

enum setting {
	OP,
	TRIM,
	HOSTILE,
	KEEP,
	LORA_RANK,
	UNWEIGHTED,
	DELTAS,
	CLIP,
	NOISE,
	NOISE_SEED,
	OPTIMIZER,
	RATE,
	BETA1,
	BETA2,
	TAU,
	PLAIN,
	ONLY,
	EXCEPT,
	SKIP_BAD,
	DTYPE,
	COMPRESS,
	SETTING_COUNT,
};

static const char *const setting_names[SETTING_COUNT] = {
	"op",	"trim",	 "hostile",    "keep",	    "lora-rank", "unweighted", "deltas",
	"clip", "noise", "noise-seed", "optimizer", "rate",	 "beta1",      "beta2",
	"tau",	"plain", "only",       "except",    "skip-bad",	 "dtype",      "compress",
};

/* Stands for the empty pattern, which a record would read as absent. It too matches nothing. */
#define NO_TENSOR "\\"

void fl_recipe_init(struct fl_recipe *recipe)
{
	*recipe = (struct fl_recipe){
		.method = { .rule = fl_rules, .trim = FL_DEFAULT_TRIM, .keep = 1 }
	};
}

static bool is_given(const struct fl_recipe *recipe, enum setting setting)
{
	return recipe->given >> setting & 1;
}

static enum fl_code not_among(const char *text, struct fl_buffer *names, struct fl_error *err)
{
	fl_error_set(err, FL_EUSAGE, "\"%s\" is not one of %s", text, fl_buffer_text(names));
	fl_buffer_free(names);
	return fl_failure(err);
}

static enum fl_code set_rule(struct fl_recipe *recipe, const char *text, struct fl_error *err)
{
	struct fl_buffer names = { 0 };

	if (fl_rule_named(text)) {
		recipe->method.rule = fl_rule_named(text);
		return FL_OK;
	}
	for (const struct fl_rule *rule = fl_rules; rule->name; rule++)
		fl_buffer_printf(&names, "%s%s", names.size ? ", " : "", rule->name);
	return not_among(text, &names, err);
}

static enum fl_code set_optimizer(struct fl_recipe *recipe, const char *text, struct fl_error *err)
{
	struct fl_buffer names = { 0 };

	for (recipe->optimizer = fl_optimizers; recipe->optimizer->name; recipe->optimizer++)
		if (fl_text_is(recipe->optimizer->name, text))
			return FL_OK;
	recipe->optimizer = NULL;
	for (const struct fl_optimizer *row = fl_optimizers; row->name; row++)
		fl_buffer_printf(&names, "%s%s", names.size ? ", " : "", row->name);
	return not_among(text, &names, err);
}

static enum fl_code set_share(double *value, const char *text, double end, struct fl_error *err)
{
	if (!fl_parse_real(text, value) || *value < 0 || *value >= end)
		return fl_fail(err, FL_EUSAGE, "\"%s\" is not a number from 0 to under %g", text,
			       end);
	return FL_OK;
}

static enum fl_code set_size(double *value, const char *text, bool may_be_zero,
			     struct fl_error *err)
{
	if (!fl_parse_real(text, value) || *value < 0 || (*value == 0 && !may_be_zero))
		return fl_fail(err, FL_EUSAGE, "\"%s\" is not a number %s", text,
			       may_be_zero ? "of 0 or more" : "above 0");
	return FL_OK;
}

static enum fl_code set_count(size_t *value, const char *text, unsigned least, unsigned most,
			      struct fl_error *err)
{
	uint64_t count;

	if (!fl_parse_count(text, &count) || count < least || count > most)
		return fl_fail(err, FL_EUSAGE, "\"%s\" is not a whole number from %u to %u", text,
			       least, most);
	*value = count;
	return FL_OK;
}

static enum fl_code set_flag(bool *value, const char *text, struct fl_error *err)
{
	*value = true;
	if (text && !fl_parse_yes(text, value))
		return fl_fail(err, FL_EUSAGE, "\"%s\" is not yes or no", text);
	return FL_OK;
}

static enum fl_code set(struct fl_recipe *recipe, enum setting setting, const char *text,
			struct fl_error *err)
{
	switch (setting) {
	case OP:
		return set_rule(recipe, text, err);
	case TRIM:
		return set_share(&recipe->method.trim, text, 0.5, err);
	case HOSTILE:
		return set_count(&recipe->method.hostile, text, 0, FL_INPUTS_MAX, err);
	case KEEP:
		return set_count(&recipe->method.keep, text, 1, FL_INPUTS_MAX, err);
	case LORA_RANK:
		return set_count(&recipe->lora_rank, text, 1, FL_LORA_RANK_MAX, err);
	case UNWEIGHTED:
		return set_flag(&recipe->unweighted, text, err);
	case DELTAS:
		return set_flag(&recipe->deltas, text, err);
	case CLIP:
		return set_size(&recipe->clip, text, false, err);
	case NOISE:
		return set_size(&recipe->noise, text, true, err);
	case NOISE_SEED:
		recipe->has_noise_seed = fl_parse_u64(text, &recipe->noise_seed);
		return recipe->has_noise_seed ?
			       FL_OK :
			       fl_fail(err, FL_EUSAGE, "\"%s\" is not a whole number", text);
	case OPTIMIZER:
		return set_optimizer(recipe, text, err);
	case RATE:
		return set_size(&recipe->tuning.rate, text, true, err);
	case BETA1:
		return set_share(&recipe->tuning.beta1, text, 1, err);
	case BETA2:
		return set_share(&recipe->tuning.beta2, text, 1, err);
	case TAU:
		return set_size(&recipe->tuning.tau, text, false, err);
	case PLAIN:
		return fl_patterns_add(&recipe->plain, text, err);
	case ONLY:
		return fl_patterns_add(&recipe->choice.only, text, err);
	case EXCEPT:
		return fl_patterns_add(&recipe->choice.except, text, err);
	case SKIP_BAD:
		return set_flag(&recipe->skip_bad, text, err);
	case DTYPE:
		recipe->has_dtype = fl_dtype_parse(text, &recipe->dtype);
		return recipe->has_dtype ?
			       FL_OK :
			       fl_fail(err, FL_EUSAGE, "\"%s\" is not a type, such as F32 or int64",
				       text);
	case COMPRESS:
		recipe->bits = fl_text_is(text, "4") ? 4 :
			       fl_text_is(text, "2") ? 2 :
						       fl_text_is(text, "1");
		return recipe->bits || fl_text_is(text, "lossless") ?
			       FL_OK :
			       fl_fail(err, FL_EUSAGE, "\"%s\" is not one of lossless, 4, 2, 1",
				       text);
	default:
		return fl_fail(err, FL_EUSAGE, "no such setting");
	}
}

/* SETTING_COUNT if there is none. A suffix such as ".1", which numbers repeats, is ignored. */
static enum setting setting_named(const char *name)
{
	const size_t length = strcspn(name, ".");
	enum setting setting = OP;

	while (setting < SETTING_COUNT && (strncmp(setting_names[setting], name, length) != 0 ||
					   setting_names[setting][length]))
		setting++;
	return setting;
}

enum fl_code fl_recipe_set(struct fl_recipe *recipe, const char *name, const char *value,
			   struct fl_error *err)
{
	if (set(recipe, setting_named(name), value, err) != FL_OK)
		return fl_fail_at(err, "--%s", name);
	recipe->given |= 1U << setting_named(name);
	return FL_OK;
}

static enum fl_code check_rule(const struct fl_recipe *recipe, struct fl_error *err)
{
	static const unsigned traits[] = { [TRIM] = FL_RULE_TAKES_TRIM,
					   [HOSTILE] = FL_RULE_TAKES_HOSTILE,
					   [KEEP] = FL_RULE_TAKES_KEEP,
					   [LORA_RANK] = FL_RULE_LORA,
					   [NOISE] = FL_RULE_TAKES_NOISE };
	const struct fl_rule *rule = recipe->method.rule;

	for (enum setting setting = OP; setting < FL_COUNT(traits); setting++)
		if (is_given(recipe, setting) && traits[setting] & ~rule->traits)
			return fl_fail(err, FL_EUSAGE, "--%s does not go with --op %s",
				       setting_names[setting], rule->name);
	if (rule->traits & FL_RULE_LORA && fl_recipe_needs_base(recipe))
		return fl_fail(err, FL_EUSAGE, "--%s does not go with --op %s",
			       fl_recipe_needs_base(recipe), rule->name);
	return FL_OK;
}

static enum fl_code check_companions(const struct fl_recipe *recipe, struct fl_error *err)
{
	static const enum setting needs[][2] = {
		{ NOISE, CLIP },      { NOISE_SEED, NOISE }, { RATE, OPTIMIZER },
		{ BETA1, OPTIMIZER }, { BETA2, OPTIMIZER },  { TAU, OPTIMIZER },
		{ PLAIN, OPTIMIZER },
	};

	for (size_t i = 0; i < FL_COUNT(needs); i++)
		if (is_given(recipe, needs[i][0]) && !is_given(recipe, needs[i][1]) &&
		    !(needs[i][0] == PLAIN && recipe->bits))
			return fl_fail(err, FL_EUSAGE, "--%s needs --%s",
				       setting_names[needs[i][0]], setting_names[needs[i][1]]);
	return FL_OK;
}

static enum fl_code tune(const struct fl_recipe *recipe, enum setting setting, double *value,
			 double fallback, struct fl_error *err)
{
	if (!is_given(recipe, setting))
		*value = fallback;
	else if (isnan(fallback))
		return fl_fail(err, FL_EUSAGE, "--%s does not go with --optimizer %s",
			       setting_names[setting], recipe->optimizer->name);
	return FL_OK;
}

enum fl_code fl_recipe_finish(struct fl_recipe *recipe, struct fl_error *err)
{
	FL_TRY(check_rule(recipe, err));
	FL_TRY(check_companions(recipe, err));
	if (!recipe->optimizer)
		return FL_OK;
	/* A sum of whole models holds the base n times, so subtracting it once gives no update. */
	if (recipe->method.rule == fl_rule_named("sum") && !recipe->deltas)
		return fl_fail(err, FL_EUSAGE, "--optimizer with --op sum needs --deltas");

	const struct fl_tuning *defaults = &recipe->optimizer->defaults;

	if (!is_given(recipe, PLAIN))
		fl_default_plain(&recipe->plain);
	FL_TRY(tune(recipe, RATE, &recipe->tuning.rate, defaults->rate, err));
	FL_TRY(tune(recipe, BETA1, &recipe->tuning.beta1, defaults->beta1, err));
	FL_TRY(tune(recipe, BETA2, &recipe->tuning.beta2, defaults->beta2, err));
	return tune(recipe, TAU, &recipe->tuning.tau, defaults->tau, err);
}

static void put_real(struct fl_buffer *line, enum setting setting, bool applies, double value)
{
	if (applies && !isnan(value))
		fl_put_real(line, setting_names[setting], value);
}

static void put_text(struct fl_buffer *line, enum setting setting, const char *value)
{
	if (value)
		fl_put(line, setting_names[setting], value);
}

static void put_patterns(struct fl_buffer *line, enum setting setting,
			 const struct fl_patterns *patterns)
{
	char key[40];

	for (size_t i = 0; i < patterns->count; i++) {
		snprintf(key, sizeof(key), "%s.%zu", setting_names[setting], i + 1);
		fl_put(line, key, *patterns->globs[i] ? patterns->globs[i] : NO_TENSOR);
	}
}

void fl_recipe_put(struct fl_buffer *line, const struct fl_recipe *recipe)
{
	const struct fl_method *method = &recipe->method;
	const struct fl_optimizer *optimizer = recipe->optimizer;

	put_text(line, OP, method->rule->name);
	put_real(line, TRIM, method->rule->traits & FL_RULE_TAKES_TRIM, method->trim);
	put_real(line, HOSTILE, method->rule->traits & FL_RULE_TAKES_HOSTILE,
		 (double)method->hostile);
	put_real(line, KEEP, method->rule->traits & FL_RULE_TAKES_KEEP, (double)method->keep);
	put_real(line, LORA_RANK, recipe->lora_rank, (double)recipe->lora_rank);
	put_text(line, UNWEIGHTED, recipe->unweighted ? "yes" : NULL);
	put_text(line, DELTAS, recipe->deltas ? "yes" : NULL);
	put_real(line, CLIP, recipe->clip > 0, recipe->clip);
	put_real(line, NOISE, recipe->noise > 0, recipe->noise);
	if (recipe->noise > 0 && recipe->has_noise_seed)
		fl_put_u64(line, setting_names[NOISE_SEED], recipe->noise_seed);
	put_text(line, OPTIMIZER, optimizer ? optimizer->name : NULL);
	put_real(line, RATE, optimizer, recipe->tuning.rate);
	put_real(line, BETA1, optimizer, recipe->tuning.beta1);
	put_real(line, BETA2, optimizer, recipe->tuning.beta2);
	put_real(line, TAU, optimizer, recipe->tuning.tau);
	put_patterns(line, PLAIN, &recipe->plain);
	put_patterns(line, ONLY, &recipe->choice.only);
	put_patterns(line, EXCEPT, &recipe->choice.except);
	put_text(line, SKIP_BAD, recipe->skip_bad ? "yes" : NULL);
	put_text(line, DTYPE, recipe->has_dtype ? fl_dtype_name(recipe->dtype) : NULL);
	put_real(line, COMPRESS, recipe->bits, recipe->bits);
}

enum fl_code fl_recipe_from_record(struct fl_recipe *recipe, const struct fl_record *record,
				   struct fl_error *err)
{
	fl_recipe_init(recipe);
	for (size_t i = 0; i < record->count; i++)
		if (setting_named(record->fields[i].key) != SETTING_COUNT)
			FL_TRY(fl_recipe_set(recipe, record->fields[i].key, record->fields[i].value,
					     err));
	return fl_recipe_finish(recipe, err);
}

bool fl_recipe_has(const struct fl_recipe *recipe, const char *name)
{
	return is_given(recipe, setting_named(name));
}

const char *fl_recipe_other_than(const struct fl_recipe *recipe, const char *const *names)
{
	unsigned others = recipe->given;

	for (; *names; names++)
		others &= ~(1U << setting_named(*names));
	return others ? setting_names[__builtin_ctz(others)] : NULL;
}

const char *fl_recipe_needs_base(const struct fl_recipe *recipe)
{
	if (recipe->optimizer)
		return setting_names[OPTIMIZER];
	return recipe->deltas	? setting_names[DELTAS] :
	       recipe->clip > 0 ? setting_names[CLIP] :
				  NULL;
}

struct fl_model_options fl_recipe_model_options(const struct fl_recipe *recipe,
						const struct fl_model *like)
{
	return (struct fl_model_options){
		.like = like,
		.has_dtype = recipe->has_dtype,
		.dtype = recipe->dtype,
		.needed = &recipe->choice,
		.free_dimension =
			recipe->method.rule->traits & FL_RULE_LORA ? fl_lora_rank_dimension : NULL,
		.open_pack = fl_pack_open,
		.deltas = recipe->deltas,
	};
}

bool fl_recipe_steps(const struct fl_recipe *recipe, const char *tensor, enum fl_dtype dtype)
{
	return recipe->optimizer && fl_dtype_is_float(dtype) &&
	       fl_choice_takes(&recipe->choice, tensor) &&
	       !fl_patterns_match(&recipe->plain, tensor);
}

static bool may_match_nothing(const char *glob)
{
	struct fl_patterns usual;

	fl_default_plain(&usual);
	for (size_t i = 0; i < usual.count; i++)
		if (fl_text_is(glob, usual.globs[i]))
			return true;
	return !*glob || fl_text_is(glob, NO_TENSOR);
}

void fl_recipe_check_plain(const struct fl_recipe *recipe, const struct fl_layout *layout,
			   const struct fl_observer *observer)
{
	for (size_t i = 0; i < recipe->plain.count; i++)
		if (!may_match_nothing(recipe->plain.globs[i]) &&
		    !fl_layout_has_match(layout, recipe->plain.globs[i]))
			fl_warn(observer, "--plain: no tensor matches \"%s\"",
				recipe->plain.globs[i]);
}
