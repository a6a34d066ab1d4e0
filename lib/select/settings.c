#include "select/settings.h"

#include <math.h>
#include <stdio.h>

#include "base/number.h"
#include "base/text.h"
#include "select/policy/policy.h"
#include "state/entry.h"

enum kind {
	POLICY,
	SEED,
	WHOLE,
	SIZE,
	REAL
};

#define NAMED(name) #name, offsetof(struct fl_settings, name)

static const struct setting {
	const char *name;
	size_t offset;
	enum kind kind;
	const char *initial;
	double least, most;
	const char *alias; /* FedScale's name, where ours differs. */
} table[] = {
	{ NAMED(policy), POLICY, "random" },
	{ NAMED(seed), SEED, "233", .alias = "sample_seed" },
	{ NAMED(min_samples), WHOLE, "0", 0, 0x1p53, "filter_less" },
	{ NAMED(max_samples), WHOLE, "9007199254740992", 0, 0x1p53, "filter_more" },
	{ NAMED(model_size), SIZE, "0", 0, 0x1p53 },
	{ NAMED(local_steps), WHOLE, "20", 1, 1e9 },
	{ NAMED(batch_size), WHOLE, "30", 1, 1e9 },
	{ NAMED(candidates), REAL, "2", 1, 1e9 },
	{ NAMED(exploration_factor), REAL, "0.9", 0, 1 },
	{ NAMED(exploration_decay), REAL, "0.98", 0, 1 },
	{ NAMED(exploration_min), REAL, "0.3", 0, 1 },
	{ NAMED(exploration_alpha), REAL, "0.3", 0, 1 },
	{ NAMED(sample_window), REAL, "5", 1, 1e9 },
	{ NAMED(clip_bound), REAL, "0.9", 0, 1 },
	{ NAMED(round_penalty), REAL, "2", 0, 100 },
	{ NAMED(cut_off_util), REAL, "0.05", 0, 1 },
	{ NAMED(round_threshold), REAL, "30", 0, 100 },
	{ NAMED(pacer_step), WHOLE, "20", 1, 1e9 },
	{ NAMED(pacer_delta), REAL, "5", 0, 100 },
	{ NAMED(blacklist_rounds), WHOLE, "-1", -1, 1e9 },
	{ NAMED(blacklist_max_len), REAL, "0.3", 0, 1 },
};
_Static_assert(FL_COUNT(table) == FL_SETTING_COUNT, "an assignment for each setting");

static bool parse_number(const struct setting *setting, const char *text, double *value)
{
	uint64_t bytes;

	if (fl_text_is(setting->name, "max_samples") && fl_text_is(text, "none"))
		text = setting->initial;
	if (setting->kind == SIZE && fl_parse_size(text, &bytes))
		*value = (double)bytes;
	else if (!fl_parse_real(text, value))
		return false;
	return *value >= setting->least && *value <= setting->most &&
	       (setting->kind != WHOLE || *value == floor(*value));
}

/* Parse and set one setting. `spelling` gets the canonical text of the value, for storing. */
static enum fl_code set(struct fl_settings *settings, const struct setting *setting,
			const char *text, char spelling[FL_NUMBER_SIZE], struct fl_error *err)
{
	if (setting->kind == POLICY) {
		FL_TRY(fl_policy_find(text, &settings->policy, err));
		snprintf(spelling, FL_NUMBER_SIZE, "%s", text);
	} else if (setting->kind == SEED) {
		if (!fl_parse_u64(text, &settings->seed))
			return fl_fail(err, FL_EUSAGE, "seed: \"%.40s\" is not a whole number",
				       text);
		fl_print_u64(spelling, settings->seed);
	} else {
		double *value = (double *)((char *)settings + setting->offset);

		if (!parse_number(setting, text, value))
			return fl_fail(err, FL_EUSAGE, "%s: \"%.40s\" is not a %s from %g to %g",
				       setting->name, text,
				       setting->kind == WHOLE ? "whole number" : "number",
				       setting->least, setting->most);
		fl_print_real(spelling, *value);
	}
	return FL_OK;
}

static bool is_named(const char *text, size_t length, const char *name)
{
	return name && strlen(name) == length && memcmp(text, name, length) == 0;
}

enum fl_code fl_assign(struct fl_assignments *assignments, const char *text, struct fl_error *err)
{
	const size_t length = strcspn(text, "=");
	struct fl_settings unused;

	if (!text[length])
		return fl_fail(err, FL_EUSAGE, "\"%.40s\" is not NAME=VALUE", text);
	assignments->has_any = true;
	for (size_t i = 0; i < FL_COUNT(table); i++)
		if (is_named(text, length, table[i].name) || is_named(text, length, table[i].alias))
			return set(&unused, &table[i], text + length + 1, assignments->values[i],
				   err);
	return fl_fail(err, FL_EUSAGE, "%.*s: no such setting; fl-select(1) lists them",
		       (int)length, text);
}

static const char *value_in_force(struct fl_tables *tables, const struct setting *setting)
{
	const char *stored = fl_entry_get(tables, fl_totals(tables)->settings, setting->name);

	return stored ? stored : setting->initial;
}

enum fl_code fl_settings_load(struct fl_settings *settings, struct fl_tables *tables,
			      const struct fl_assignments *assignments, struct fl_error *err)
{
	char spelling[FL_NUMBER_SIZE];

	for (size_t i = 0; i < FL_COUNT(table); i++) {
		const bool is_assigned = assignments && assignments->values[i][0];

		FL_TRY(set(settings, &table[i],
			   is_assigned ? assignments->values[i] : value_in_force(tables, &table[i]),
			   spelling, err));
	}
	if (settings->min_samples > settings->max_samples)
		return fl_fail(err, FL_EUSAGE, "min_samples: %.0f is over max_samples, %.0f",
			       settings->min_samples, settings->max_samples);
	return FL_OK;
}

void fl_settings_put_changes(struct fl_buffer *line, struct fl_tables *tables,
			     const struct fl_assignments *assignments)
{
	for (size_t i = 0; i < FL_COUNT(table); i++)
		if (assignments->values[i][0] &&
		    !fl_text_is(assignments->values[i], value_in_force(tables, &table[i])))
			fl_put(line, table[i].name, assignments->values[i]);
}

enum fl_code fl_settings_store(struct fl_state *state, const struct fl_assignments *assignments,
			       struct fl_error *err)
{
	struct fl_settings settings;
	struct fl_buffer line = { 0 };
	enum fl_code code = FL_OK;

	FL_TRY(fl_settings_load(&settings, &state->tables, assignments, err));
	fl_put(&line, "@", "set");
	fl_settings_put_changes(&line, &state->tables, assignments);
	if (strchr(line.data, ' ')) {
		fl_put_end(&line);
		code = fl_state_add(state, line.data, line.size, err);
	}
	fl_buffer_free(&line);
	return code;
}
