#include "select/lease.h"

#include "state/clients.h"
#include "state/history.h"

static enum fl_code check_free(struct fl_tables *tables, const char *id, uint32_t number,
			       double time, struct fl_error *err)
{
	const uint32_t client = fl_client_find(tables, id);

	if (client == FL_NO_CLIENT)
		return fl_fail(err, FL_ELATER, "round %u: lease lost: %s was removed", number, id);

	const struct fl_history *history = fl_history_of(tables, client);

	if (fl_is_leased(history, time) && history->lease_round != number)
		return fl_fail(err, FL_ELATER, "round %u: lease lost: %s is leased to round %u",
			       number, id, history->lease_round);
	return FL_OK;
}

enum fl_code fl_lease_renew(struct fl_state *state, const struct fl_round *round, double time,
			    double length, struct fl_error *err)
{
	struct fl_buffer lines = { 0 };
	enum fl_code code = FL_OK;

	for (size_t i = 0; i < round->count && code == FL_OK && !round->is_closed; i++) {
		const struct fl_member *member = &round->members[i];

		if (member->outcome != FL_NO_REPORT)
			continue;
		code = check_free(&state->tables, member->id, round->number, time, err);
		fl_put(&lines, "@", "lease");
		fl_put_u64(&lines, "round", round->number);
		fl_put(&lines, "id", member->id);
		fl_put_real(&lines, "until", time + length);
		fl_put_end(&lines);
	}
	if (code == FL_OK)
		code = fl_state_add(state, fl_buffer_text(&lines), lines.size, err);
	fl_buffer_free(&lines);
	return code;
}
