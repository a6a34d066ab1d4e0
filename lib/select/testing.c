#include "select/testing.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/maths.h"
#include "base/memory.h"
#include "select/timing.h"

double fl_deviation_size(const struct fl_draw *draw, double deviation, double confidence)
{
	const double clients = draw->census.eligible;
	double least = INFINITY, most = 0;

	for (uint32_t i = 0; i < draw->census.end; i++)
		if (fl_is_eligible(draw, i)) {
			const double samples =
				fl_if_nan(fl_client_samples(draw->view.tables, i), 0);

			least = FL_MIN(least, samples);
			most = FL_MAX(most, samples);
		}
	if (most <= least)
		return 0;

	const double ratio = deviation / (most - least);

	return (clients + 1) / (1 - 2 * clients * ratio * ratio / fl_log(1 - confidence));
}

struct cover {
	struct fl_draw *draw;
	struct fl_demand unmet[FL_DEMANDS_MAX];
	size_t unmet_count;
	bool *is_taken;
};

static enum fl_code samples_held(struct fl_tables *tables, uint32_t client, const char *key,
				 uint64_t *count, struct fl_error *err)
{
	const char *value = fl_entry_get(tables, fl_client_entry(tables, client), key);

	*count = 0;
	if (value && !fl_parse_count(value, count))
		return fl_fail(err, FL_EDATA, "client %s: %s: \"%.40s\" is not a count",
			       fl_client_id(tables, client), key, value);
	return FL_OK;
}

/* Rank the clients not yet taken by how many samples they hold of the unmet categories. */
static enum fl_code rank(struct cover *cover, struct fl_shortlist *list, struct fl_error *err)
{
	struct fl_draw *draw = cover->draw;
	const struct fl_client_bits ties = fl_bits_for(draw, FL_BITS_TO_BREAK_TIES);

	for (uint32_t i = 0; i < draw->census.end; i++) {
		uint64_t total = 0, count;

		if (!fl_is_eligible(draw, i) || cover->is_taken[i])
			continue;
		for (size_t j = 0; j < cover->unmet_count; j++) {
			FL_TRY(samples_held(draw->view.tables, i, cover->unmet[j].key, &count,
					    err));
			total += count;
		}
		fl_explain(draw, i, (double)total, total ? FL_POOL_ALL : FL_POOL_NONE);
		if (total)
			fl_shortlist_offer(list, (struct fl_entrant){ -(double)total,
								      fl_bits_of(ties, i), i });
	}
	fl_shortlist_sort(list);
	return FL_OK;
}

static enum fl_code take(struct cover *cover, uint32_t client, struct fl_error *err)
{
	struct fl_draw *draw = cover->draw;
	struct fl_buffer fields = { 0 };
	enum fl_code code = FL_OK;
	size_t kept = 0;

	for (size_t j = 0; j < cover->unmet_count && code == FL_OK; j++) {
		struct fl_demand demand = cover->unmet[j];
		uint64_t count;

		code = samples_held(draw->view.tables, client, demand.key, &count, err);
		count = FL_MIN(count, demand.count);
		if (count)
			fl_buffer_printf(&fields, " take_%s=%" PRIu64, demand.key, count);
		demand.count -= count;
		if (demand.count)
			cover->unmet[kept++] = demand;
	}
	cover->unmet_count = kept;
	cover->is_taken[client] = true;
	draw->picks[draw->pick_count++] = (struct fl_pick){ client, FL_POOL_ALL, fields.data };
	return code;
}

/* Take the best until some demand is met, which changes the ranking. */
static enum fl_code meet_one_demand(struct cover *cover, struct fl_error *err)
{
	struct fl_shortlist list = fl_shortlist_new(cover->draw->k - cover->draw->pick_count);
	const size_t unmet_before = cover->unmet_count;
	enum fl_code code = rank(cover, &list, err);

	for (uint32_t i = 0; code == FL_OK && i < list.count && cover->unmet_count == unmet_before;
	     i++)
		code = take(cover, list.entrants[i].client, err);
	free(list.entrants);
	if (code != FL_OK || cover->unmet_count < unmet_before)
		return code;

	struct fl_buffer lacking = { 0 };

	for (size_t j = 0; j < cover->unmet_count; j++)
		fl_put_u64(&lacking, cover->unmet[j].key, cover->unmet[j].count);
	fl_error_set(err, FL_ELATER, "--cover: the best %u clients leave unmet: %s",
		     cover->draw->pick_count, fl_buffer_text(&lacking));
	fl_buffer_free(&lacking);
	return fl_failure(err);
}

enum fl_code fl_choose_cover(struct fl_draw *draw, const struct fl_demand *demands, size_t count,
			     struct fl_error *err)
{
	struct cover cover = { draw, .unmet_count = count };
	enum fl_code code = FL_OK;

	memcpy(cover.unmet, demands, count * sizeof(*demands));
	cover.is_taken = fl_alloc(draw->census.end, sizeof(bool));
	while (code == FL_OK && cover.unmet_count)
		code = meet_one_demand(&cover, err);
	free(cover.is_taken);
	return code;
}
