#include "select/policy/policy.h"

#include <stdlib.h>

#include "base/text.h"

static const struct fl_policy policies[] = {
	{ "random", fl_choose_random },
	{ "oort", fl_choose_oort },
	{ "weighted", fl_choose_weighted },
	{ "round-robin", fl_choose_round_robin },
	{ "power-of-choice", fl_choose_power_of_choice },
};

const char *const fl_pool_names[] = {
	[FL_POOL_NONE] = "none",	   [FL_POOL_ALL] = "all",
	[FL_POOL_EXPLOIT] = "exploit",	   [FL_POOL_EXPLORE] = "explore",
	[FL_POOL_CANDIDATE] = "candidate", [FL_POOL_BLACKLIST] = "blacklist",
};

enum fl_code fl_policy_find(const char *name, const struct fl_policy **policy, struct fl_error *err)
{
	struct fl_buffer names = { 0 };

	for (*policy = policies; *policy < policies + FL_COUNT(policies); ++*policy)
		if (fl_text_is(name, (*policy)->name))
			return FL_OK;
	for (size_t i = 0; i < FL_COUNT(policies); i++)
		fl_buffer_printf(&names, "%s%s", i ? ", " : "", policies[i].name);
	fl_error_set(err, FL_EUSAGE, "policy: \"%.40s\" is not one of %s", name, names.data);
	fl_buffer_free(&names);
	return fl_failure(err);
}

struct fl_client_bits fl_bits_for(const struct fl_draw *draw, enum fl_bits_purpose purpose)
{
	struct fl_random random = fl_random_stream(draw->seed, purpose);

	return (struct fl_client_bits){
		FL_ROWS(uint64_t, draw->view.tables, FL_ID_HASHES, 0, draw->census.end),
		fl_random_next(&random),
	};
}

void fl_pick_all(struct fl_draw *draw, struct fl_shortlist *list, enum fl_pool pool)
{
	for (uint32_t i = 0; i < list->count; i++)
		draw->picks[draw->pick_count++] =
			(struct fl_pick){ list->entrants[i].client, pool };
	free(list->entrants);
}
