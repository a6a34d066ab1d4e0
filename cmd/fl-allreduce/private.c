/* fl-allreduce under a privacy budget. */
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/cli.h"
#include "command.h"
#include "privacy/accountant.h"

void fl_allreduce_check_budget(const struct fl_allreduce_command *command)
{
	const struct fl_budget *budget = &command->budget;
	const char *other = command->weights	      ? "weights" :
			    command->reduction.quorum ? "quorum" :
			    command->explain	      ? "explain" :
							NULL;
	struct fl_error err;

	if (fl_budget_check(budget, &command->recipe, &err) != FL_OK)
		fl_cli_usage("%s", err.message);
	if (!budget->ledger && command->round)
		fl_cli_usage("--round needs --ledger");
	if (!budget->ledger)
		return;
	if (other)
		fl_cli_usage("--%s does not go with --ledger", other);
	if (!budget->population && (!command->file_count || fl_budget_rate(budget) < 1))
		fl_cli_usage(
			"--population is needed, since the result must not show how many clients came");
	if (budget->clip_quantile && !command->summary)
		fl_cli_usage("--clip-quantile needs --summary, which prints the next clip");
}

/* Records get such a warning as they are read. */
static void warn_of_repeat(const struct fl_allreduce_command *command)
{
	char **sorted = fl_alloc(command->file_count, sizeof(*sorted));
	size_t i = 1;

	for (size_t k = 0; k < command->file_count; k++)
		sorted[k] = command->files[k];
	qsort(sorted, command->file_count, sizeof(*sorted), fl_text_compare);
	while (i < command->file_count && !fl_text_is(sorted[i - 1], sorted[i]))
		i++;
	if (i < command->file_count)
		fl_cli_say(
			"%s: it is named twice, and the budget holds only for a client that counts once",
			sorted[i]);
	free(sorted);
}

/* Without --noise, one release spends the whole budget. */
enum fl_code fl_allreduce_privately(const struct fl_allreduce_command *command,
				    struct fl_reduce_result *result, struct fl_buffer *figures,
				    struct fl_error *err)
{
	const struct fl_budget *budget = &command->budget;
	const double rate = fl_budget_rate(budget);
	struct fl_release release = {
		.charge = { "fl-allreduce", 0, command->round, rate, command->recipe.noise },
		.expected = rate *
			    (budget->population ? budget->population : (double)command->file_count),
		.clip_quantile = budget->clip_quantile,
	};

	if (!release.charge.noise)
		release.charge.noise = fl_calibrate_noise(&(struct fl_noisy_rounds){ rate, 0, 1 },
							  1, budget->delta, budget->epsilon);
	if (isinf(release.charge.noise))
		return fl_fail(err, FL_EDENIED, "--epsilon: even the noise %g would spend more",
			       FL_NOISE_MAX);
	warn_of_repeat(command);
	FL_TRY(fl_release_check(&release, err));
	FL_TRY(fl_ledger_open(&release.ledger, budget->ledger, budget->epsilon, budget->delta,
			      (struct fl_ledger_mark){ 0 }, err));

	const enum fl_code code = fl_release_mean(&release, &command->reduction, result, err);

	fl_put_real(figures, "epsilon", fl_ledger_spent(release.ledger));
	fl_put_real(figures, "clip", release.next_clip);
	fl_ledger_close(release.ledger);
	return code;
}
