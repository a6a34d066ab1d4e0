/* Clients are drawn in proportion to their samples. One that gave no count weighs 1. */
#include "select/policy/policy.h"
#include "select/timing.h"

struct fl_shortlist fl_draw_by_samples(struct fl_draw *draw, uint32_t count)
{
	const double *samples = FL_ROWS(double, draw->view.tables, FL_SAMPLES, 0, draw->census.end);
	const struct fl_client_bits bits = fl_bits_for(draw, FL_BITS_TO_DRAW);
	struct fl_shortlist list = fl_shortlist_new(count);

	for (uint32_t i = 0; i < draw->census.end; i++)
		if (fl_is_eligible(draw, i))
			fl_shortlist_offer_weighted(&list, i, fl_if_nan(samples[i], 1),
						    fl_bits_of(bits, i));
	return list;
}

enum fl_code fl_choose_weighted(struct fl_draw *draw, struct fl_error *err)
{
	struct fl_shortlist list = fl_draw_by_samples(draw, draw->k);

	for (uint32_t i = 0; draw->scores && i < draw->census.end; i++)
		fl_explain(draw, i, fl_if_nan(fl_client_samples(draw->view.tables, i), 1),
			   FL_POOL_ALL);
	fl_pick_all(draw, &list, FL_POOL_ALL);
	return FL_OK;
}
