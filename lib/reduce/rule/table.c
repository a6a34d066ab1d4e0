/* The table of rules. */
#include "base/text.h"
#include "reduce/rule/distances.h"
#include "reduce/tile.h"

const struct fl_rule fl_rules[] = {
	{ "mean", fl_mean, FL_RULE_WEIGHTED | FL_RULE_TAKES_NOISE },
	{ "sum", fl_sum, FL_RULE_TAKES_NAN | FL_RULE_TAKES_NOISE },
	{ "min", fl_min, FL_RULE_TAKES_NAN },
	{ "max", fl_max, FL_RULE_TAKES_NAN },
	{ "and", fl_and, FL_RULE_BITWISE },
	{ "or", fl_or, FL_RULE_BITWISE },
	{ "xor", fl_xor, FL_RULE_BITWISE },
	{ "median", fl_median },
	{ "trimmed", fl_trimmed, FL_RULE_TAKES_TRIM },
	{ "krum", fl_mean, FL_RULE_WEIGHTED | FL_RULE_TAKES_HOSTILE | FL_RULE_TAKES_KEEP,
	  fl_krum_least_inputs, fl_krum_choose },
	{ "bulyan", fl_bulyan, FL_RULE_TAKES_HOSTILE, fl_bulyan_least_inputs, fl_bulyan_choose },
	{ "lora", fl_mean, FL_RULE_WEIGHTED | FL_RULE_LORA },
	{ 0 },
};

const struct fl_rule *fl_rule_named(const char *name)
{
	for (const struct fl_rule *rule = fl_rules; rule->name; rule++)
		if (fl_text_is(rule->name, name))
			return rule;
	return NULL;
}
