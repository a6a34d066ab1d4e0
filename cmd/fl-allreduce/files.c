#include <math.h>

#include "base/output.h"
#include "cli/cli.h"
#include "command.h"
#include "privacy/box.h"

static const char *const summary_keys[] = { "model", "weight", "xxh3", NULL };
static const char *const private_keys[] = { "model", "weight", "xxh3", "epsilon", "clip", NULL };
static const char *const verdict_keys[] = { "id",    "model", "weight", "norm", "factor",
					    "score", "used",  "why",	NULL };

static void check_inputs(const struct fl_allreduce_command *command)
{
	if (!command->from && command->file_count == 0 && !command->budget.ledger)
		fl_cli_usage("no inputs: name some files, or use --from");
	if (command->from && command->file_count > 0)
		fl_cli_usage("%s: files do not go with --from", command->files[0]);
	if (command->weights && (command->from || command->recipe.unweighted))
		fl_cli_usage("--weights does not go with %s",
			     command->from ? "--from" : "--unweighted");
}

static void check_outputs(const struct fl_allreduce_command *command)
{
	const struct fl_reduction *reduction = &command->reduction;
	const bool prints = command->summary || command->explain;

	if (command->summary && command->explain)
		fl_cli_usage("--summary does not go with --explain");
	if (prints && (fl_is_stdout(reduction->output) || fl_is_stdout(reduction->moments_out) ||
		       (!reduction->output && (command->summary || reduction->moments_out))))
		fl_cli_usage("--%s prints on standard output, so the model needs -o FILE",
			     command->summary ? "summary" : "explain");
	if (!prints && command->listing.is_chosen)
		fl_cli_usage(
			"--format and --fields are for --summary or --explain; the model's format follows -o");
}

static void set_weights(struct fl_reduce_inputs *inputs, char *list, const struct fl_rule *rule)
{
	bool any_positive = false;
	size_t count = 0;

	for (const char *text; (text = strsep(&list, ",")); count++) {
		const double weight =
			fl_cli_real("--weights", text + strspn(text, " "), 0, INFINITY);

		any_positive |= weight > 0;
		if (count < inputs->count)
			inputs->items[count].weight = weight;
	}
	if (count != inputs->count)
		fl_cli_usage("--weights: %zu given, for %zu inputs", count, inputs->count);
	if (!any_positive)
		fl_cli_usage("--weights: all weights are zero");
	if (!(rule->traits & FL_RULE_WEIGHTED))
		fl_cli_say("--weights: --op %s does not use them", rule->name);
}

static enum fl_code gather(const struct fl_allreduce_command *command,
			   struct fl_reduce_inputs *inputs, struct fl_error *err)
{
	inputs->may_be_empty = command->budget.ledger;
	inputs->unweighted = command->recipe.unweighted || command->budget.ledger;
	if (command->from)
		return fl_reduce_inputs_read(inputs, command->from, command->records, err);
	for (size_t i = 0; i < command->file_count; i++)
		fl_reduce_inputs_add(inputs, command->files[i], 1);
	if (command->weights)
		set_weights(inputs, command->weights, command->recipe.method.rule);
	return FL_OK;
}

static void put_if_known(struct fl_buffer *lines, const char *key, double value)
{
	if (!isnan(value))
		fl_put_real(lines, key, value);
}

static void put_verdicts(struct fl_buffer *lines, const struct fl_reduction *reduction,
			 const struct fl_reduce_result *result)
{
	for (size_t i = 0; i < result->count; i++) {
		const struct fl_reduce_input *input = &reduction->inputs->items[i];
		const struct fl_verdict *verdict = &result->verdicts[i];

		if (input->id)
			fl_put(lines, "id", input->id);
		fl_put(lines, "model", input->path);
		fl_put_real(lines, "weight", reduction->recipe->unweighted ? 1 : input->weight);
		put_if_known(lines, "norm", verdict->norm);
		put_if_known(lines, "factor", verdict->factor);
		put_if_known(lines, "score", verdict->score);
		fl_put(lines, "used", verdict->used ? "yes" : "no");
		if (!verdict->used)
			fl_put(lines, "why", verdict->fault ? verdict->fault : "not chosen");
		fl_put_end(lines);
	}
}

void fl_put_summary(struct fl_buffer *line, const char *model, double weight, uint64_t checksum)
{
	fl_put(line, "model", model);
	fl_put_real(line, "weight", weight);
	fl_put_checksum(line, "xxh3", checksum);
}

static enum fl_code reduce(const struct fl_allreduce_command *command,
			   struct fl_reduce_result *result, struct fl_buffer *figures,
			   struct fl_error *err)
{
	const struct fl_reduction *reduction = &command->reduction;

	FL_TRY(fl_check_paths(reduction, err));
	if (command->budget.ledger)
		return fl_allreduce_privately(command, result, figures, err);
	if (!fl_is_box(reduction->inputs->items[0].path))
		return fl_reduce_files(reduction, result, err);
	if (command->weights || command->explain || reduction->quorum)
		return fl_fail(err, FL_EUSAGE, "--%s does not go with boxes",
			       command->weights ? "weights" :
			       command->explain ? "explain" :
						  "quorum");
	return fl_reduce_boxes(reduction, result, err);
}

static enum fl_code reduce_and_report(const struct fl_allreduce_command *command,
				      struct fl_writer *writer, struct fl_error *err)
{
	struct fl_buffer lines = { 0 }, figures = { 0 };
	struct fl_reduce_result result = { 0 };
	const enum fl_code code = reduce(command, &result, &figures, err);

	if (code == FL_OK && command->summary) {
		fl_put_summary(&lines, command->reduction.output, result.weight, result.checksum);
		fl_buffer_printf(&lines, "%s%s\n", figures.size ? " " : "",
				 fl_buffer_text(&figures));
	}
	if (code == FL_OK && command->explain)
		put_verdicts(&lines, &command->reduction, &result);
	if (code == FL_OK && writer)
		fl_writer_put_lines(writer, fl_buffer_text(&lines));
	fl_buffer_free(&lines);
	fl_buffer_free(&figures);
	fl_reduce_result_free(&result);
	return code;
}

struct fl_writer *fl_allreduce_writer(const struct fl_listing *listing, const char *const *keys)
{
	struct fl_writer *writer = fl_writer_new(stdout, listing);
	struct fl_error err;

	for (; *keys; keys++)
		fl_writer_declare(writer, *keys);
	if (fl_writer_check_fields(writer, &err) != FL_OK)
		fl_cli_usage("%s", err.message);
	return writer;
}

int fl_allreduce_files(struct fl_allreduce_command *command)
{
	struct fl_reduction *reduction = &command->reduction;
	struct fl_reduce_inputs inputs = { 0 };
	struct fl_error err;

	check_inputs(command);
	check_outputs(command);
	reduction->recipe = &command->recipe;
	reduction->inputs = &inputs;
	reduction->output_flags = command->no_sync ? FL_OUTPUT_NO_SYNC : 0;
	reduction->wants_checksum = command->summary;
	reduction->wants_norms = command->explain;
	reduction->dry_run = command->explain && !reduction->output;
	reduction->observer = &fl_cli_observer;

	const char *const *keys = !command->summary	 ? verdict_keys :
				  command->budget.ledger ? private_keys :
							   summary_keys;
	const bool prints = command->summary || command->explain;
	struct fl_writer *writer = prints ? fl_allreduce_writer(&command->listing, keys) : NULL;
	enum fl_code code = gather(command, &inputs, &err);

	if (code == FL_OK)
		code = reduce_and_report(command, writer, &err);
	fl_writer_end(writer, code);
	fl_reduce_inputs_free(&inputs);
	reduction->inputs = NULL;
	return fl_cli_status(code, &err);
}
