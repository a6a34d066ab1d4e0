#include "base/output.h"
#include "cli/cli.h"
#include "command.h"

static const char *file_only_option(const struct fl_allreduce_command *command)
{
	static const char *const allowed[] = { "op", "trim", "only", "except", "dtype", NULL };
	const struct fl_reduction *reduction = &command->reduction;
	const struct {
		bool is_given;
		const char *name;
	} options[] = {
		{ command->weights, "weights" },
		{ command->from, "from" },
		{ reduction->base, "base" },
		{ reduction->moments, "moments" },
		{ reduction->moments_out, "moments-out" },
		{ command->budget.ledger, "ledger" },
		{ command->explain, "explain" },
	};

	for (size_t i = 0; i < FL_COUNT(options); i++)
		if (options[i].is_given)
			return options[i].name;
	return fl_recipe_other_than(&command->recipe, allowed);
}

static void check(const struct fl_allreduce_command *command, const struct fl_call *call)
{
	const char *option = file_only_option(command), *output = command->reduction.output;

	if (option)
		fl_cli_usage("--%s works on files, not in a live call%s", option,
			     command->weights ? ", where each rank gives its --weight" : "");
	if (command->file_count > 1 || (command->file_count == 0 && !call->fetch))
		fl_cli_usage("a rank gives one model");
	if (command->summary && (!output || fl_is_stdout(output)))
		fl_cli_usage("--summary prints on standard output, so the model needs -o FILE");
	if (!command->summary && command->listing.is_chosen)
		fl_cli_usage("--format and --fields are for --summary");
	if (command->reduction.quorum > FL_GROUP_SIZE_MAX)
		fl_cli_usage("--quorum: more than any group has ranks");
	if (call->grace > 0 && !command->reduction.quorum)
		fl_cli_usage("--grace needs --quorum");
	if (call->has_weight && !(command->recipe.method.rule->traits & FL_RULE_WEIGHTED))
		fl_cli_say("--weight: --op %s does not use it", command->recipe.method.rule->name);
}

static void put_summary(struct fl_writer *writer, const struct fl_live *live, uint64_t checksum)
{
	struct fl_buffer line = { 0 };

	fl_put_summary(&line, live->output, live->receipt.weight, checksum);
	fl_put_u64(&line, "ranks", live->receipt.ranks);
	fl_put_end(&line);
	fl_writer_put_lines(writer, line.data);
	fl_buffer_free(&line);
}

int fl_allreduce_live(const struct fl_allreduce_command *command, struct fl_cli_live *options)
{
	static const char *const keys[] = { "model", "weight", "xxh3", "ranks", NULL };
	struct fl_live *live = &options->live;
	struct fl_error err;
	uint64_t checksum = 0;

	check(command, &live->call);
	live->input = command->file_count ? command->files[0] : NULL;
	live->output = command->reduction.output;
	live->call.quorum = (uint32_t)command->reduction.quorum;
	options->no_sync = command->no_sync;

	struct fl_writer *writer =
		command->summary ? fl_allreduce_writer(&command->listing, keys) : NULL;
	enum fl_code code = fl_cli_live_begin(options, &err);

	if (code == FL_OK)
		code = fl_live_allreduce(live, &command->recipe, writer ? &checksum : NULL, &err);
	if (code == FL_OK)
		fl_warn_of_weak_defence(&command->recipe.method, live->receipt.ranks,
					&fl_cli_observer);
	if (code == FL_OK && writer)
		put_summary(writer, live, checksum);
	fl_writer_end(writer, code);
	return fl_cli_live_end(options, code, &err);
}
