/* Clients that have waited longest go first, then the least chosen, then the first registered. So a
 * fixed set takes turns exactly, and a client that was away is next on its return. */
#include "select/policy/policy.h"
#include "state/history.h"

enum fl_code fl_choose_round_robin(struct fl_draw *draw, struct fl_error *err)
{
	struct fl_tables *tables = draw->view.tables;
	struct fl_shortlist list = fl_shortlist_new(draw->k);

	for (uint32_t i = 0; i < draw->census.end; i++) {
		if (!fl_is_eligible(draw, i))
			continue;

		const struct fl_history *history = fl_history_of(tables, i);
		const uint64_t tie = (uint64_t)history->chosen << 32 | i;

		fl_shortlist_offer(&list, (struct fl_entrant){ history->last_chosen, tie, i });
		fl_explain(draw, i, (double)(fl_totals(tables)->last_round - history->last_chosen),
			   FL_POOL_ALL);
	}
	fl_pick_all(draw, &list, FL_POOL_ALL);
	return FL_OK;
}
