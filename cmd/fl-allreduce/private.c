/* fl-allreduce under a privacy budget. */
#include <math.h>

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

/* Without --noise, one release spends the whole budget. */
enum fl_code fl_allreduce_privately(const struct fl_allreduce_command *command,
				    struct fl_reduce_result *result, struct fl_buffer *figures,
				    struct fl_error *err)
{
	const struct fl_budget *budget = &command->budget;
	const double rate = fl_budget_rate(budget);
	struct fl_release release = {
		.charge = { "fl-allreduce", .sample_rate = rate, .noise = command->recipe.noise },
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
	FL_TRY(fl_release_check(&release, err));
	FL_TRY(fl_ledger_open(&release.ledger, budget->ledger, budget->epsilon, budget->delta,
			      (struct fl_ledger_mark){ 0 }, err));

	const enum fl_code code = fl_release_mean(&release, &command->reduction, result, err);

	fl_put_real(figures, "epsilon", fl_ledger_spent(release.ledger));
	fl_put_real(figures, "clip", release.next_clip);
	fl_ledger_close(release.ledger);
	return code;
}
