#include "combinations.h"

#include <fnmatch.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/cli.h"
#include "flow/workflow/workflow.h"

enum verb {
	NEEDS,
	EXCLUDES
};

/* Each subject of a rule needs, or excludes, each of its objects. A subject or an object is an
 * option, with any values that it must have, and can go on with "with", "without" or "or" and
 * another option. fl-run(1) has the same table, and a test holds the two equal. The rules among
 * the options that fl-allreduce shares are in reduce/recipe.c and privacy/release.c. */
static const struct rule {
	const char *subjects;
	enum verb verb;
	const char *objects, *reason;
} rules[] = {
	{ "--secure, --ledger, --reduce", NEEDS, "--workflow fedavg" },
	{ "--optimizer, --compress", NEEDS, "--workflow fedavg|fedbuff" },
	{ "--fastest, --best without --metric global_*", NEEDS, "--workflow fedavg|swarm" },
	{ "--buffer, --max-staleness", NEEDS, "--workflow fedbuff" },
	{ "--order random", NEEDS, "--workflow cyclic" },
	{ "--aggregators", NEEDS, "--workflow swarm" },
	{ "--unattended", NEEDS, "--workflow cyclic|swarm" },
	{ "--site-models", NEEDS, "--workflow evaluate" },
	{ "--workflow fedbuff|cyclic|evaluate, --ledger, --reduce", NEEDS, "--op mean" },
	{ "--secure", NEEDS, "--op mean|sum" },
	{ "--workflow fedbuff", EXCLUDES,
	  "--fraction, --overcommit, --quorum, --select, --noise, --sign, --as-trainer",
	  "whose tasks outlive their rounds" },
	{ "--workflow cyclic", EXCLUDES, "--unweighted, --skip-bad", "which averages nothing" },
	{ "--workflow evaluate", EXCLUDES,
	  "--rounds, --start, --save-every, --summary, --as-trainer, --task-time, --before, "
	  "--select, --after, --deliver, --results-to, --sign, --unweighted, --skip-bad, "
	  "--only, --except, --dtype, --deltas, --clip",
	  "which trains nothing" },
	{ "--secure", EXCLUDES,
	  "--fastest, --task-time, --compress, --keep-updates, --skip-bad, --reduce",
	  "which shows only the sum of the updates" },
	{ "--ledger", EXCLUDES,
	  "-k, --fraction, --overcommit, --min, --quorum, --fastest, --task-time, --patience, "
	  "--best, --before, --select, --reduce, --start without --model",
	  "under which only chance may choose the clients, and only the noisy mean the model" },
	{ "--unattended", EXCLUDES,
	  "-k, --fraction, --overcommit, --fastest, --deadline, --task-time auto, --best, "
	  "--save-every, --sign, --before, --select, --after",
	  "whose rounds go on without fl-run" },
	{ "--as-trainer", EXCLUDES,
	  "--rounds, --model, --optimizer, --best, --ledger, --sign, --unattended",
	  "whose outer run decides such things" },
	{ "--server", EXCLUDES, "--jobs, --resident, --simulate, --own-model",
	  "whose sites choose their own trainers" },
	{ "--select", EXCLUDES, "-k, --fraction, --overcommit", "which names the whole cohort" },
	{ "--reduce", EXCLUDES, "--unweighted, --skip-bad, --deltas, --clip, --optimizer",
	  "whose command decides how to combine" },
	{ "--task-time", EXCLUDES,
	  "--op lora|and|or|xor, --op sum without --deltas, --reduce, --keep-updates",
	  "which scales each update's difference from its base" },
	{ "--compress 4|2|1", EXCLUDES, "--op lora|and|or|xor", "which is not lossless" },
	{ "--keep-updates", EXCLUDES, "--private with --workflow swarm",
	  "which needs updates that fl-run can read" },
	{ "--keep-updates", EXCLUDES, "--save-every", "which saves every round" },
	{ "--deliver", EXCLUDES, "--results-to", "which also says who gets the results" },
	{ "--private, --secure, --unattended, --deliver, --results-to", NEEDS, "--server" },
	{ "--site-models, --start without --model", NEEDS, "--own-model or --server" },
	{ "--noise with --secure", NEEDS, "--ledger" },
	{ "--ledger with --server", NEEDS, "--sites or --population" },
	{ "--keep-updates", NEEDS, "--sign" },
	{ "--private, --secure, --sign", NEEDS, "--kit" },
	{ "--sign, --save-every, --after, --as-trainer, --deliver none", NEEDS, "--out" },
	{ "--metric, --patience", NEEDS, "--best" },
	{ "--metric global_*", NEEDS, "--after" },
	{ "--abort", NEEDS, "--unattended" },
};

/* The option's value, "" if it takes none, or NULL if it is absent. */
static const char *value_of(const struct fl_plan *plan, const char *flag)
{
	if (fl_text_is(flag, "--workflow"))
		return plan->workflow->name;
	if (fl_text_is(flag, "--op"))
		return plan->recipe.method.rule->name;
	if (fl_text_is(flag, "--kit"))
		return plan->kit;
	if (fl_text_is(flag, "--out"))
		return plan->out;
	if (fl_text_is(flag, "--task-time") && plan->select.task_time > 0)
		return ""; /* It can come from the outer run. */
	return fl_cli_given(flag);
}

/* An option, and after a space any values that it must have, as in "--op mean|sum". */
struct term {
	char flag[32], values[64];
	const char *value; /* The one given, or NULL. */
	bool holds;
};

/* A subject or an object: a term, or two that "with", "without" or "or" joins. */
struct condition {
	char text[64];
	struct term first;
	const char *rest; /* The text after the first term. */
	bool holds;
};

/* Read a term, and return the text after it. */
static const char *read_term(const struct fl_plan *plan, const char *text, struct term *term)
{
	const char *join = strstr(text, " with") ? strstr(text, " with") : strstr(text, " or ");
	const int length = (int)(join ? (size_t)(join - text) : strlen(text));
	const int name = (int)strcspn(text, " "), values = FL_MAX(length - name - 1, 0);
	char pattern[sizeof(term->values) + 3];

	snprintf(term->flag, sizeof(term->flag), "%.*s", name, text);
	snprintf(term->values, sizeof(term->values), "%.*s", values, text + length - values);
	snprintf(pattern, sizeof(pattern), "@(%s)", values ? term->values : "*");
	term->value = value_of(plan, term->flag);
	term->holds = term->value && fnmatch(pattern, term->value, FNM_EXTMATCH) == 0;
	return text + length;
}

/* Take the first condition off a list. False if the list is empty. */
static bool take_condition(const struct fl_plan *plan, const char **list, struct condition *next)
{
	const size_t length = strcspn(*list, ",");
	struct term second;

	if (!length)
		return false;
	snprintf(next->text, sizeof(next->text), "%.*s", (int)length, *list);
	*list += length + strspn(*list + length, ", ");
	next->rest = read_term(plan, next->text, &next->first);
	next->holds = next->first.holds;
	if (!*next->rest)
		return true;
	read_term(plan, strchr(next->rest, '-'), &second);
	if (fl_text_starts(next->rest, " or "))
		next->holds |= second.holds;
	else
		next->holds &= second.holds != fl_text_starts(next->rest, " without ");
	return true;
}

/* A condition that holds, with the value given in place of those that the table lists. */
static char *describe(const struct condition *condition)
{
	const struct term *first = &condition->first;

	return *first->values ? fl_format("%s %s%s", first->flag, first->value, condition->rest) :
				fl_strdup(condition->text);
}

static void check_objects(const struct fl_plan *plan, const struct rule *rule,
			  const struct condition *subject)
{
	struct condition object;

	for (const char *list = rule->objects; take_condition(plan, &list, &object);)
		if (rule->verb == EXCLUDES && object.holds)
			fl_cli_usage("%s does not go with %s, %s", describe(&object),
				     describe(subject), rule->reason);
		else if (rule->verb == NEEDS && !object.holds)
			fl_cli_usage("%s needs %s%s%s", describe(subject), object.text,
				     object.first.value ? ", not " : "",
				     object.first.value ? object.first.value : "");
}

void fl_check_combinations(const struct fl_plan *plan)
{
	struct condition subject;

	for (const struct rule *rule = rules; rule < rules + FL_COUNT(rules); rule++)
		for (const char *list = rule->subjects; take_condition(plan, &list, &subject);)
			if (subject.holds)
				check_objects(plan, rule, &subject);
}
