#include "record/where.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "record/columns.h"
#include "record/decimal.h"
#include "record/source.h"

#define EXACT_LIMIT 0x1p53 /* From here on, different whole numbers share a double. */

/* The first match wins, so "<=" must come before "<". */
static const struct {
	const char *text;
	enum fl_comparison comparison;
} operators[] = {
	{ "!=", FL_UNEQUAL }, { "<=", FL_AT_MOST }, { ">=", FL_AT_LEAST }, { "==", FL_EQUAL },
	{ "=", FL_EQUAL },    { "<", FL_LESS },	    { ">", FL_GREATER },   { "~", FL_MATCHES },
};

static bool is_equality(enum fl_comparison comparison)
{
	return comparison == FL_EQUAL || comparison == FL_UNEQUAL;
}

/* Parse the text after the operator, which may be in double quotes. */
static enum fl_code parse_value(struct fl_condition *condition, const char *text,
				struct fl_error *err)
{
	const struct fl_line bare = fl_line_trim((struct fl_line){ (char *)text, strlen(text) });
	char *at = condition->value = fl_strndup(bare.text, bare.size);

	if (*at == '"') {
		FL_TRY(fl_unquote(&at, &condition->value, err));
		return *at ? fl_fail(err, FL_EUSAGE, "text follows the closing quote") : FL_OK;
	}
	if (condition->comparison == FL_MATCHES)
		return FL_OK;
	if (*text && strchr("=<>~", *text))
		return fl_fail(err, FL_EUSAGE, "the operators are = != < <= > >= ~");
	if (strstr(at, "&&") || strstr(at, "||") ||
	    (strpbrk(at, "=<>~") && (strcasestr(at, " and ") || strcasestr(at, " or "))))
		return fl_fail(err, FL_EUSAGE, "repeat --where for \"and\", and use ~ for \"or\"");
	if (*at == '\'' && fl_text_ends(at + 1, "'"))
		return fl_fail(err, FL_EUSAGE, "a value takes double quotes, or none");
	if (!*at && !is_equality(condition->comparison))
		return fl_fail(err, FL_EUSAGE, "the value is missing");
	condition->is_number =
		fl_parse_real(at, &condition->number) &&
		!(is_equality(condition->comparison) &&
		  (fl_text_is(condition->key, "id") || fabs(condition->number) >= EXACT_LIMIT));
	return FL_OK;
}

static enum fl_code compile_pattern(struct fl_condition *condition, struct fl_error *err)
{
	regex_t *pattern = fl_alloc(1, sizeof(*pattern));
	const int fault = regcomp(pattern, condition->value, REG_EXTENDED | REG_NOSUB);
	char cause[128];

	if (!fault) {
		condition->pattern = pattern;
		return FL_OK;
	}
	regerror(fault, pattern, cause, sizeof(cause));
	free(pattern);
	return fl_fail(err, FL_EUSAGE, "%s", cause);
}

static enum fl_code parse(struct fl_condition *condition, const char *text,
			  const struct fl_key *keys, struct fl_error *err)
{
	const size_t key_length = strcspn(text, "=!<>~");

	condition->key = fl_strndup(text, key_length);
	fl_key_fold(condition->key);

	const struct fl_key *known = fl_key_find(keys, condition->key);

	if (known) {
		free(condition->key);
		condition->key = fl_strdup(known->name);
	}
	for (size_t i = 0; fl_key_valid(condition->key) && i < FL_COUNT(operators); i++) {
		if (!fl_text_starts(text + key_length, operators[i].text))
			continue;
		condition->comparison = operators[i].comparison;
		FL_TRY(parse_value(condition, text + key_length + strlen(operators[i].text), err));
		return condition->comparison == FL_MATCHES ? compile_pattern(condition, err) :
							     FL_OK;
	}
	return fl_fail(err, FL_EUSAGE, "not KEY OP VALUE, with OP one of = != < <= > >= ~");
}

enum fl_code fl_condition_parse(struct fl_condition *condition, const char *text,
				const struct fl_key *keys, struct fl_error *err)
{
	*condition = (struct fl_condition){ 0 };
	if (parse(condition, text, keys, err) == FL_OK)
		return FL_OK;
	fl_condition_free(condition);
	return fl_fail(err, FL_EUSAGE, "--where '%.200s': %s", text, err->message);
}

/* `order` is negative, zero or positive as the value is below, at or above the condition's. */
static bool allows(enum fl_comparison comparison, int order)
{
	switch (comparison) {
	case FL_EQUAL:
		return order == 0;
	case FL_LESS:
		return order < 0;
	case FL_AT_MOST:
		return order <= 0;
	case FL_GREATER:
		return order > 0;
	case FL_AT_LEAST:
		return order >= 0;
	default:
		return order != 0;
	}
}

/* An attribute is stored as it was written, so it may still have a decimal comma. */
static bool parse_number(const char *text, double *number)
{
	char copy[FL_NUMBER_SIZE];
	const size_t size = strnlen(text, sizeof(copy));

	if (fl_parse_real(text, number))
		return true;

	const unsigned marks = size < sizeof(copy) ? fl_decimal_marks(text) : 0;

	if (marks != FL_MARK_POINT && marks != FL_MARK_COMMA)
		return false;
	fl_decimal_rewrite(memcpy(copy, text, size + 1), marks);
	return fl_parse_real(copy, number);
}

bool fl_condition_test(const struct fl_condition *condition, const char *value)
{
	double number;

	if (!value || !*value)
		return is_equality(condition->comparison) &&
		       allows(condition->comparison, *condition->value != '\0');
	if (condition->pattern)
		return regexec(condition->pattern, value, 0, NULL, 0) == 0;
	if (condition->is_number && !parse_number(value, &number))
		return condition->comparison == FL_UNEQUAL;
	if (condition->is_number)
		return allows(condition->comparison,
			      (number > condition->number) - (number < condition->number));
	return allows(condition->comparison, is_equality(condition->comparison) ?
						     strcmp(value, condition->value) :
						     fl_natural_compare(value, condition->value));
}

void fl_condition_free(struct fl_condition *condition)
{
	if (condition->pattern)
		regfree(condition->pattern);
	free(condition->pattern);
	free(condition->key);
	free(condition->value);
	*condition = (struct fl_condition){ 0 };
}
