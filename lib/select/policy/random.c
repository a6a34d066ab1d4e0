/* Every eligible client is as likely as any other. */
#include "select/policy/policy.h"

enum fl_code fl_choose_random(struct fl_draw *draw, struct fl_error *err)
{
	const struct fl_client_bits bits = fl_bits_for(draw, FL_BITS_TO_DRAW);
	struct fl_shortlist list = fl_shortlist_new(draw->k);

	for (uint32_t i = 0, end = draw->census.end; i < end; i++) {
		const uint64_t draw_bits = fl_bits_of(bits, i);

		if (draw_bits <= list.bar.tie && fl_is_eligible(draw, i))
			fl_shortlist_offer(&list, (struct fl_entrant){ 0, draw_bits, i });
	}
	for (uint32_t i = 0; draw->scores && i < draw->census.end; i++)
		fl_explain(draw, i, 1, FL_POOL_ALL);
	fl_pick_all(draw, &list, FL_POOL_ALL);
	return FL_OK;
}
