/* Usage: draw-many K DRAWS
 * Draw the next round of ./fl.state with that many seeds, and print "ID COUNT" for each client. */
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "select/select.h"
#include "state/clients.h"

static enum fl_code count_draws(struct fl_state *state, uint32_t k, uint64_t draws,
				struct fl_error *err)
{
	struct fl_select_options options = { .k = k, .has_seed = true, .is_dry_run = true };
	uint32_t *counts = fl_alloc(fl_client_end(&state->tables), sizeof(*counts));
	enum fl_code code = FL_OK;

	for (; options.seed < draws && code == FL_OK; options.seed++) {
		struct fl_round round;

		code = fl_select(state, &options, &round, NULL, err);
		for (size_t i = 0; i < round.count; i++)
			counts[fl_client_find(&state->tables, round.members[i].id)]++;
		fl_round_free(&round);
	}
	for (uint32_t i = 0; i < fl_client_end(&state->tables); i++)
		printf("%s %u\n", fl_client_id(&state->tables, i), counts[i]);
	free(counts);
	return code;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return FL_EUSAGE;

	struct fl_state *state = fl_state_new("fl.state", 0);
	struct fl_error error;
	enum fl_code code = fl_state_read_whole(state, &error);

	if (code == FL_OK)
		code = count_draws(state, (uint32_t)strtoul(argv[1], NULL, 10),
				   strtoull(argv[2], NULL, 10), &error);
	if (code != FL_OK)
		fprintf(stderr, "draw-many: %s\n", error.message);
	fl_state_free(state);
	return (int)code;
}
