#include "record/columns.h"

#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"

static char lower(char byte)
{
	return (char)(byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte);
}

/* If `spelling` starts with the first word of `names`, return the rest of it; otherwise NULL. */
static const char *after_name(const char *spelling, const char *names)
{
	for (;; spelling++, names++) {
		spelling += strspn(spelling, " \n_-");
		names += *names == '_';
		if (!*names || *names == ' ')
			return spelling;
		if (lower(*spelling) != *names)
			return NULL;
	}
}

/* With `has_unit`, the name must be followed by a bracket, as in "Duration (ms)". */
static bool is_among(const char *spelling, const char *names, bool has_unit)
{
	for (; names && *names; names += strcspn(names, " "), names += *names == ' ') {
		const char *rest = after_name(spelling, names);

		if (rest && (has_unit ? *rest == '(' || *rest == '[' : !*rest))
			return true;
	}
	return false;
}

static const struct fl_key *find(const struct fl_key *keys, const char *spelling, bool has_unit)
{
	if (*spelling == '_' || *spelling == '-') /* A database's _id is not the id. */
		return NULL;
	for (; keys && keys->name; keys++)
		if (is_among(spelling, keys->name, has_unit) ||
		    is_among(spelling, keys->aliases, has_unit))
			return keys;
	return NULL;
}

const struct fl_key *fl_key_find(const struct fl_key *keys, const char *spelling)
{
	return find(keys, spelling, false);
}

void fl_key_fold(char *key)
{
	static const char gaps[] = " \t\n";
	char *to = key;

	for (const char *from = key + strspn(key, gaps); *from;) {
		const size_t gap = strspn(from, gaps);

		if (!gap)
			*to++ = lower(*from++);
		else if (*(from += gap))
			*to++ = '_';
	}
	*to = '\0';
	if (*key == '#') /* A line that started with this key would be a comment. */
		*key = 'n';
}

static void forget_from(struct fl_columns *columns, size_t index)
{
	for (; columns->count > index; columns->count--) {
		free(columns->at[columns->count - 1].spelling);
		free(columns->at[columns->count - 1].folded);
	}
}

static enum fl_code check_last(const struct fl_columns *columns, struct fl_error *err)
{
	const struct fl_column *last = &columns->at[columns->count - 1];
	const struct fl_key *with_unit = find(columns->keys, last->spelling, true);

	if (!fl_key_valid(last->name))
		return fl_fail(err, FL_EDATA,
			       "the key \"%.60s\" has =, a quote or a control character",
			       last->spelling);
	/* Refuse "Duration (ms)". Kept as a plain attribute it would be ignored, and taken as the
	 * duration it might be off by a thousand. */
	if (with_unit && with_unit->is_number)
		return fl_fail(
			err, FL_EDATA,
			"\"%.60s\" has a unit; check that it is the manual's, and name it %s",
			last->spelling, with_unit->name);
	for (const struct fl_column *other = columns->at; other < last; other++) {
		if (!fl_text_is(other->name, last->name))
			continue;
		if (fl_text_is(other->spelling, last->spelling))
			return fl_fail(err, FL_EDATA, "the key %.60s is given twice", last->name);
		return fl_fail(err, FL_EDATA, "\"%.60s\" and \"%.60s\" both mean %.60s",
			       other->spelling, last->spelling, last->name);
	}
	return FL_OK;
}

enum fl_code fl_columns_name(struct fl_columns *columns, size_t index, const char *spelling,
			     struct fl_error *err)
{
	struct fl_column *column = &columns->at[index];

	if (index < columns->count && strcmp(column->spelling, spelling) == 0)
		return FL_OK;
	forget_from(columns, index);
	*column = (struct fl_column){ fl_strdup(spelling), fl_strdup(spelling) };
	columns->count++;
	fl_key_fold(column->folded);
	if (!*column->folded)
		return FL_OK;

	const struct fl_key *key = fl_key_find(columns->keys, column->folded);

	column->name = key ? key->name : column->folded;
	column->is_number = key && key->is_number;
	column->is_free_text = !key || !(key->is_number || key->has_fixed_form);
	return check_last(columns, err);
}

void fl_columns_clear(struct fl_columns *columns)
{
	forget_from(columns, 0);
}

bool fl_means_no_value(const char *text)
{
	static const char *const words[] = { "NA", "N/A", "#N/A", "<NA>", "NULL" };

	for (size_t i = 0; i < FL_COUNT(words); i++)
		if (strcasecmp(text, words[i]) == 0)
			return true;
	return false;
}
