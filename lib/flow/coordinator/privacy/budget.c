#include "flow/coordinator/privacy/budget.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "state/notes.h"

#define MARK_NOTE "ledger %016" PRIx64

/* The mark that any run of this state last left of that ledger. */
static struct fl_ledger_mark find_mark(const struct fl_run *run, uint64_t id)
{
	struct fl_tables *tables = &run->state->tables;
	char *name = fl_format(MARK_NOTE, id);
	struct fl_record note;

	fl_entry_load(tables, fl_note_find(tables, name), &note);
	free(name);
	return (struct fl_ledger_mark){ id, fl_ledger_mark_of(&note).end };
}

static enum fl_code save_with_mark(struct fl_run *run, struct fl_error *err)
{
	const struct fl_ledger_mark mark = fl_ledger_mark(run->ledger);
	struct fl_buffer fields = { 0 };

	FL_TRY(fl_state_begin(run->state, FL_STATE_WRITE, err));

	char *name = fl_format(MARK_NOTE, mark.id);
	enum fl_code code = FL_OK;

	run->record.ledger = mark.id;
	fl_put_ledger_mark(&fields, mark);
	if (mark.end.offset > find_mark(run, mark.id).end.offset) /* Another run may be further. */
		code = fl_state_note(run->state, name, fields.data, err);
	fl_buffer_free(&fields);
	free(name);
	return fl_run_commit(run, code, err);
}

/* A secure round is charged at the rate 1, since its success shows something of who was sampled. */
static struct fl_charge charge_of(const struct fl_run *run)
{
	const struct fl_plan *plan = run->plan;

	return (struct fl_charge){ plan->name, run->record.token, run->record.done + 1,
				   plan->is_secure ? 1 : fl_budget_rate(&plan->budget),
				   run->record.noise };
}

static void warn_of_shortfall(const struct fl_run *run, uint32_t wanted)
{
	const struct fl_charge charge = charge_of(run);
	const uint32_t allowed = fl_ledger_affordable(run->ledger, &charge, wanted);

	/* A round that has begun may be paid for already. */
	if (allowed && allowed + fl_run_has_next_round(run) < wanted)
		fl_warn(run->observer,
			"%s: the budget allows %u more rounds of the %u wanted, and the run stops there",
			run->plan->budget.ledger, allowed, wanted);
}

/* The noise is calibrated once, so that a higher --rounds cannot change what a round costs. */
enum fl_code fl_run_open_ledger(struct fl_run *run, struct fl_error *err)
{
	const struct fl_plan *plan = run->plan;
	const struct fl_budget *budget = &plan->budget;
	struct fl_run_record *record = &run->record;

	if (!budget->ledger)
		return FL_OK;
	FL_TRY(fl_ledger_open(&run->ledger, budget->ledger, budget->epsilon, budget->delta,
			      find_mark(run, record->ledger), err));
	FL_TRY(fl_ledger_check_mark(run->ledger, find_mark(run, fl_ledger_mark(run->ledger).id),
				    err));

	const bool is_calibrated = !record->noise && !plan->recipe.noise;

	if (!record->noise)
		record->noise = plan->recipe.noise ?
					plan->recipe.noise :
					fl_ledger_calibrate(run->ledger, charge_of(run).sample_rate,
							    plan->rounds);
	if (isinf(record->noise))
		return fl_fail(err, FL_EDENIED,
			       "%s: no noise keeps --rounds %u within what is left of the budget",
			       budget->ledger, plan->rounds);
	if (is_calibrated && fl_ledger_spent(run->ledger))
		fl_warn(run->observer, "%s: epsilon %g of %g is spent already, so the noise is %g",
			budget->ledger, fl_ledger_spent(run->ledger), budget->epsilon,
			record->noise);
	if (record->done < plan->rounds && !record->ended)
		warn_of_shortfall(run, plan->rounds - record->done);
	return save_with_mark(run, err);
}

enum fl_code fl_run_check_budget(struct fl_run *run, struct fl_error *err)
{
	const struct fl_charge charge = charge_of(run);

	if (!run->ledger)
		return FL_OK;
	if (run->record.clip) {
		struct fl_recipe recipe = run->plan->recipe;

		recipe.clip = run->record.clip;
		fl_buffer_resize(&run->recipe, 0);
		fl_recipe_put(&run->recipe, &recipe);
	}
	return fl_ledger_check(run->ledger, &charge, err);
}

enum fl_code fl_run_check_sample(struct fl_run *run, struct fl_error *err)
{
	const struct fl_budget *budget = &run->plan->budget;

	if (!run->ledger)
		return FL_OK;
	if (fl_stored_real(fl_run_round_get(run, "sample_rate")) != fl_budget_rate(budget))
		return FL_NO;
	if (!run->record.population)
		run->record.population =
			budget->population ?
				budget->population :
				(uint32_t)fl_stored_real(fl_run_round_get(run, "eligible"));

	const struct fl_release release = fl_run_release(run);

	return fl_release_check(&release, err);
}

struct fl_release fl_run_release(const struct fl_run *run)
{
	const struct fl_budget *budget = &run->plan->budget;

	return (struct fl_release){ run->ledger, charge_of(run), fl_run_round_get(run, "draw"),
				    fl_budget_rate(budget) * run->record.population,
				    budget->clip_quantile };
}

enum fl_code fl_run_note_release(struct fl_run *run, const struct fl_release *release, double clip,
				 struct fl_error *err)
{
	struct fl_buffer *line = &run->round_lines;

	fl_put(line, "@", "close");
	fl_put_u64(line, "round", run->state_round);
	fl_put_real(line, "epsilon", fl_ledger_spent(run->ledger));
	fl_put_real(line, "noise", release->charge.noise);
	fl_put_real(line, "clip", clip);
	fl_put_end(line);
	run->next_clip = release->clip_quantile ? release->next_clip : 0;
	return save_with_mark(run, err);
}
