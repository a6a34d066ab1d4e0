#include <stdio.h>

#include "base/child.h"
#include "base/output.h"
#include "cli/cli.h"
#include "cli/endpoint.h"
#include "cli/state.h"
#include "cli/stop.h"
#include "flow/coordinator/as_trainer.h"
#include "flow/coordinator/coordinator.h"
#include "flow/runner/local.h"
#include "flow/runner/remote.h"
#include "flow/runner/simulated.h"
#include "plan_options.h"
#include "site_options.h"

#define JOBS_MAX 4096

enum {
	KEY_SIMULATE = FL_FIRST_KEY,
	KEY_RESIDENT,
	KEY_OWN_MODEL,
	KEY_PRIVATE,
};

struct options {
	struct fl_plan_options run;
	struct fl_state_options state_options;
	struct fl_local_options local;
	struct fl_endpoint endpoint;
	bool simulates, is_private;
	struct fl_state *state;
};

static const struct argp_option option_list[] = {
	{ .doc = "On this machine:", .group = FL_HELP_HERE },
	{ "jobs", 'j', "N", 0, "Run N trainers at once (default: 1)" },
	{ "resident", KEY_RESIDENT, NULL, 0,
	  "Start each trainer once, and give it tasks on its stdin" },
	{ "simulate", KEY_SIMULATE, NULL, 0, "Keep time by the clients' registered speeds" },
	{ "own-model", KEY_OWN_MODEL, "PATH", 0, "Each client's own model, with {id} in its path" },
	{ "private", KEY_PRIVATE, NULL, 0, "Seal the models, so that the server cannot read them",
	  FL_HELP_SITES },
	{ 0 },
};

static enum fl_venue choose_venue(const struct options *options)
{
	if (options->endpoint.server && options->local.trainer)
		fl_cli_usage("--server: the sites choose their trainers, so give no command");
	if (options->endpoint.server)
		return options->is_private ? FL_AT_SITES_SEALED : FL_AT_SITES;
	if (!options->local.trainer)
		fl_cli_usage("give a trainer after --, or --server");
	return options->simulates ? FL_SIMULATED : FL_HERE;
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->state_options;
		state->child_inputs[1] = &options->state_options.no_sync;
		state->child_inputs[2] = &options->endpoint;
		state->child_inputs[3] = &options->run;
		break;
	case 'j':
		options->local.jobs = (unsigned)fl_cli_count("-j", arg, 1, JOBS_MAX);
		break;
	case KEY_SIMULATE:
		options->simulates = true;
		break;
	case KEY_RESIDENT:
		options->local.is_resident = true;
		break;
	case KEY_OWN_MODEL:
		options->local.own_model = arg;
		break;
	case KEY_PRIVATE:
		options->is_private = true;
		break;
	case ARGP_KEY_ARGS:
		options->local.trainer = state->argv + state->next;
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp argp = {
	option_list,
	parse_option,
	"--rounds N --model MODEL --out DIR -- TRAINER...\n"
	"--rounds N --model MODEL --out DIR --server ADDR",
	"Train a model round by round, on this machine or at sites. The same command goes on "
	"from wherever it stopped.",
	(const struct argp_child[]){ { &fl_state_argp },
				     { &fl_no_sync_argp },
				     { &fl_endpoint_argp },
				     { &fl_plan_argp },
				     { &fl_options_file_argp },
				     { 0 } },
};

static enum fl_code open_runner(void *context, const struct fl_run_context *run,
				struct fl_runner **runner, struct fl_error *err)
{
	struct options *options = context;
	const struct fl_remote_options remote = { &options->endpoint,
						  options->is_private || run->plan->is_secure,
						  &fl_cli_observer };

	if (fl_plan_is_remote(run->plan))
		return fl_remote_runner_new(runner, run, &remote, err);
	options->local.store = run->store;
	options->local.folder = run->folder;
	options->local.jobs = options->local.jobs ? options->local.jobs : 1;
	options->local.observer = &fl_cli_observer;
	FL_TRY(fl_local_runner_new(runner, &options->local, err));
	return options->simulates ? fl_simulate(runner, run, options->state, err) : FL_OK;
}

static enum fl_code print_summary(const struct options *options, struct fl_error *err)
{
	struct fl_buffer line = { 0 };
	const enum fl_code code =
		fl_run_put_summary(&line, options->state, &options->run.plan, err);

	fputs(fl_buffer_text(&line), stdout);
	fl_buffer_free(&line);
	return code;
}

static enum fl_code run(struct options *options, struct fl_error *err)
{
	const struct fl_coordinator_options coordinator = {
		.plan = &options->run.plan,
		.state = options->state,
		.open_runner = open_runner,
		.context = options,
		.stop = fl_cli_stop_signal(),
		.output_flags = options->state_options.no_sync ? FL_OUTPUT_NO_SYNC : 0,
		.observer = &fl_cli_observer,
	};

	if (options->local.trainer)
		FL_TRY(fl_command_check(options->local.trainer[0], err));
	FL_TRY(fl_coordinate(&coordinator, err));
	return options->run.plan.prints_summary ? print_summary(options, err) : FL_OK;
}

int main(int argc, char **argv)
{
	static struct options options;
	struct fl_error error;

	fl_cli_parse(&argp, argv, &options);
	options.run.plan.venue = choose_venue(&options);
	options.run.plan.kit = options.endpoint.kit;
	fl_plan_options_finish(&options.run);
	options.state = fl_cli_state(&options.state_options);

	const enum fl_code code = run(&options, &error);

	fl_state_free(options.state);
	fl_plan_free(&options.run.plan);
	return fl_cli_status(code, &error);
}
