/* Cho, Wang and Joshi's Power-of-Choice, in the form that asks clients nothing (rpow-d): draw
 * candidates by their samples, and keep those whose last loss was highest. A loss not yet known
 * counts as infinite. */
#include <stdlib.h>

#include "base/maths.h"
#include "base/memory.h"
#include "select/policy/policy.h"
#include "state/history.h"

static double last_loss(struct fl_tables *tables, uint32_t client)
{
	const struct fl_history *history = fl_history_of(tables, client);

	return fl_if_nan(history->last.loss, fl_if_nan(history->last.reward, INFINITY));
}

enum fl_code fl_choose_power_of_choice(struct fl_draw *draw, struct fl_error *err)
{
	struct fl_tables *tables = draw->view.tables;
	const double wanted = floor(draw->k * draw->view.settings->candidates);
	const struct fl_shortlist candidates =
		fl_draw_by_samples(draw, (uint32_t)FL_MIN(wanted, draw->census.eligible));
	const struct fl_client_bits ties = fl_bits_for(draw, FL_BITS_TO_BREAK_TIES);
	struct fl_shortlist list = fl_shortlist_new(draw->k);

	for (uint32_t i = 0; draw->scores && i < draw->census.end; i++)
		fl_explain(draw, i, last_loss(tables, i), FL_POOL_NONE);
	for (uint32_t i = 0; i < candidates.count; i++) {
		const uint32_t client = candidates.entrants[i].client;
		const double loss = last_loss(tables, client);

		fl_shortlist_offer(&list,
				   (struct fl_entrant){ -loss, fl_bits_of(ties, client), client });
		fl_explain(draw, client, loss, FL_POOL_CANDIDATE);
	}
	fl_put_u64(&draw->figures, "candidates", candidates.count);
	free(candidates.entrants);
	fl_pick_all(draw, &list, FL_POOL_CANDIDATE);
	return FL_OK;
}
