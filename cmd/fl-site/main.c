/* fl-site: do a site's part in the runs of a server. */

#include <stdlib.h>

#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/budget.h"
#include "cli/cli.h"
#include "cli/endpoint.h"
#include "cli/recipe.h"
#include "cli/silence.h"
#include "cli/stop.h"
#include "flow/runner/trainer_log.h"
#include "flow/site/site.h"
#include "privacy/mask_plan.h"
#include "select/site_row.h"

#define SILENCE_WITH_ONCE (2 * 3600.0)

enum {
	KEY_NAME = FL_FIRST_KEY,
	KEY_DIR,
	KEY_MODEL,
	KEY_ONCE,
	KEY_PREEMPT,
	KEY_QUEUE,
	KEY_ALLOW_RUNS,
	KEY_ALLOW_ADMINS,
	KEY_APPROVE,
	KEY_SHARE_LOG,
	KEY_PRIVATE,
	KEY_RESIDENT,
	KEY_SECURE,
	KEY_MIN_SITES,
	KEY_CLIP,
	KEY_NOISE,
	KEY_SEND,
	KEY_SILENCE,
	KEY_TIME_LIMIT
};

struct arguments {
	struct fl_site_options site;
	struct fl_endpoint endpoint;
	struct fl_input keys;
	size_t sendable_count, run_count;
	bool no_sync;
};

static const struct argp_option options[] = {
	{ "name", KEY_NAME, "ID", 0, "The site's id (default: the name in its kit)" },
	{ "dir", KEY_DIR, "DIR", 0, "Keep tasks, logs and results in DIR (default: ID.site)" },
	{ "model", KEY_MODEL, "MODEL", 0, "The site's own model, for runs that ask for it" },
	{ .doc = "When and how the trainer runs:" },
	{ "resident", KEY_RESIDENT, NULL, 0,
	  "Start the trainer once, and give it tasks on its stdin" },
	{ "once", KEY_ONCE, NULL, 0, "Do what is waiting, and exit" },
	{ "preempt", KEY_PREEMPT, NULL, 0, "When busy, abort the task for another run's new one" },
	{ "queue", KEY_QUEUE, NULL, 0, "When busy, take another run's task afterwards" },
	{ "time-limit", KEY_TIME_LIMIT, "TIME", 0,
	  "Abort a trainer after TIME (default: the run's)" },
	{ "silence", KEY_SILENCE, "TIME", 0,
	  "Count as offline after TIME unheard (default: the server's; with --once, 2h)" },
	{ .doc = "Whom the site serves, and what may leave it:" },
	{ "allow-runs", KEY_ALLOW_RUNS, "GLOB", 0, "Serve only runs with such a name; repeatable" },
	{ "allow-admins", KEY_ALLOW_ADMINS, "NAME,...", 0,
	  "Serve only runs that these admins sign" },
	{ "approve", KEY_APPROVE, "CMD", 0,
	  "Ask CMD before each task and before a result leaves; a failure refuses" },
	{ "private", KEY_PRIVATE, NULL, 0, "Take part in private runs only" },
	{ "secure", KEY_SECURE, NULL, 0,
	  "Take part in secure runs only, and never send a plain update" },
	{ "min-sites", KEY_MIN_SITES, "M", 0, "Refuse a secure sum of fewer sites (default: 3)" },
	{ "send", KEY_SEND, "GLOB", 0,
	  "Also let these files of a trainer's output folder leave; repeatable" },
	{ "share-log", KEY_SHARE_LOG, "N", 0, "Send a failed trainer's last N lines to the run" },
	{ .doc = "The site's own privacy budget, which needs all five:", .group = FL_HELP_BUDGET },
	{ "clip", KEY_CLIP, "C", 0, "Scale each update down to a norm of at most C" },
	{ "noise", KEY_NOISE, "Z", 0, "Add exact Gaussian noise with the deviation Z x C" },
	{ 0 },
};

static void take_keys(struct fl_input *keys, const struct argp_state *state)
{
	keys->operands = state->argv + state->next;
	keys->operand_count = (size_t)(state->argc - state->next);
	for (size_t i = 0; i < keys->operand_count; i++)
		if (!strchr(keys->operands[i], '='))
			fl_cli_usage("%s: not KEY=VALUE; a trainer must follow --",
				     keys->operands[i]);
}

/* argp would run the keys and the trainer's words together, so it sees only what is before --. */
static char **cut_off_trainer(char **argv)
{
	while (*++argv)
		if (fl_text_is(*argv, "--")) {
			*argv = NULL;
			return argv + 1;
		}
	return argv;
}

static error_t parse_consent(int key, char *arg, struct arguments *arguments)
{
	struct fl_site_options *site = &arguments->site;
	struct fl_error err;

	switch (key) {
	case KEY_ALLOW_RUNS:
		if (!*arg || strpbrk(arg, ", "))
			fl_cli_usage(
				"--allow-runs: \"%s\" can match no run; repeat the option for several",
				arg);
		site->runs[arguments->run_count++] = arg;
		return 0;
	case KEY_ALLOW_ADMINS:
		for (const char *name; (name = strsep(&arg, ","));) {
			if (fl_id_check(name, &err) != FL_OK)
				fl_cli_usage("--allow-admins: %s", err.message);
			fl_buffer_printf(&site->admins, "%s,", name);
		}
		return 0;
	case KEY_APPROVE:
		if (!*arg || site->approve)
			fl_cli_usage("--approve: give one command, which is not empty");
		site->approve = arg;
		return 0;
	case KEY_SHARE_LOG:
		site->shared_lines =
			(unsigned)fl_cli_count("--share-log", arg, 0, FL_SHARED_LINES_MAX);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct arguments *arguments = state->input;
	struct fl_site_options *site = &arguments->site;
	struct fl_error err;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &arguments->endpoint;
		state->child_inputs[1] = &arguments->no_sync;
		state->child_inputs[2] = &site->budget;
		fl_recipe_init(&site->guard);
		site->sendable = fl_alloc((size_t)state->argc + 1, sizeof(char *));
		site->runs = fl_alloc((size_t)state->argc + 1, sizeof(char *));
		return 0;
	case KEY_NAME:
		if (fl_id_check(site->id = arg, &err) != FL_OK)
			fl_cli_usage("--name: %s", err.message);
		return 0;
	case KEY_DIR:
		if (!*(site->folder = arg))
			fl_cli_usage("--dir: a folder's name is needed");
		return 0;
	case KEY_MODEL:
		site->own_model = arg;
		return 0;
	case KEY_ONCE:
		site->is_once = true;
		return 0;
	case KEY_PREEMPT:
		site->preempts = true;
		return 0;
	case KEY_QUEUE:
		site->queues = true;
		return 0;
	case KEY_PRIVATE:
		site->is_private = true;
		return 0;
	case KEY_RESIDENT:
		site->is_resident = true;
		return 0;
	case KEY_SECURE:
		site->is_secure = true;
		return 0;
	case KEY_MIN_SITES:
		site->min_sites = fl_cli_count("--min-sites", arg, 2, FL_SECURE_SITES_MAX);
		return 0;
	case KEY_CLIP:
	case KEY_NOISE:
		fl_cli_recipe_set(&site->guard, key == KEY_CLIP ? "clip" : "noise", arg);
		return 0;
	case KEY_SEND:
		site->sendable[arguments->sendable_count++] = arg;
		return 0;
	case KEY_SILENCE:
		site->silence = fl_cli_silence(arg);
		return 0;
	case KEY_TIME_LIMIT:
		site->time_limit = fl_cli_time("--time-limit", arg);
		if (!site->time_limit)
			fl_cli_usage("--time-limit: it must be above 0");
		return 0;
	case ARGP_KEY_ARGS:
		take_keys(&arguments->keys, state);
		return 0;
	default:
		return parse_consent(key, arg, arguments);
	}
}

static enum fl_code put_keys(void *line, struct fl_record *record, struct fl_error *err)
{
	struct fl_buffer row = { 0 };

	fl_put_record(line, record);

	const enum fl_code code = fl_gather_site(&row, "site", fl_buffer_text(line), true, err);

	fl_buffer_free(&row);
	return code;
}

static void check_privacy(const struct fl_site_options *site, const char *kit)
{
	struct fl_error err;

	if (site->is_private && !kit)
		fl_cli_usage("--private: nothing can be unsealed without --kit");
	if (site->is_secure && !kit)
		fl_cli_usage("--secure: nothing can be signed without --kit");
	if (site->admins.size && !kit)
		fl_cli_usage("--allow-admins: no signature can be checked without --kit");
	if (site->shared_lines && site->budget.ledger)
		fl_cli_usage("--share-log does not go with --ledger, which lets no message out");
	if (site->is_secure && site->own_model)
		fl_cli_usage("--model does not go with --secure, which lets no plain model out");
	if (fl_budget_check(&site->budget, &site->guard, &err) != FL_OK)
		fl_cli_usage("%s", err.message);
	if (site->budget.ledger && !site->guard.noise)
		fl_cli_usage("--ledger needs --noise; fl-budget finds one for a number of rounds");
	if (!site->budget.ledger && site->guard.given)
		fl_cli_usage("--%s needs --ledger", site->guard.clip ? "clip" : "noise");
}

int main(int argc, char **argv)
{
	const struct argp_child children[] = { { &fl_endpoint_argp },
					       { &fl_no_sync_argp },
					       { &fl_budget_argp },
					       { &fl_options_file_argp },
					       { 0 } };
	const struct argp argp = { .options = options,
				   .parser = parse_option,
				   .args_doc = "[KEY=VALUE]... -- TRAINER...",
				   .doc = "Do a site's part in the runs of a server.",
				   .children = children };
	struct arguments arguments = { .keys.keys = fl_client_keys };
	struct fl_site_options *site = &arguments.site;
	struct fl_buffer keys = { 0 };
	struct fl_error err;
	enum fl_code code = FL_OK;

	site->trainer = cut_off_trainer(argv);
	fl_cli_parse(&argp, argv, &arguments);
	if (!*site->trainer)
		fl_cli_usage("a trainer must follow --");
	if (site->queues && site->preempts)
		fl_cli_usage("--queue and --preempt exclude each other");
	fl_endpoint_choose_server(&arguments.endpoint);
	check_privacy(site, arguments.endpoint.kit);
	if (site->is_once && !site->silence)
		site->silence = SILENCE_WITH_ONCE;
	if (arguments.keys.operand_count)
		code = fl_read_records(&arguments.keys, put_keys, &keys, &err);
	/* By these keys a coordinator sets its threshold, signs its orders, and learns early that a
	 * run cannot work. */
	if (site->min_sites)
		fl_put_u64(&keys, "min_sites", site->min_sites);
	if (arguments.endpoint.kit && (site->admins.size || site->approve))
		fl_buffer_printf(&keys, "%s" FL_SIGNED_ORDERS, keys.size ? " " : "");
	if (site->is_secure)
		fl_buffer_printf(&keys, "%s" FL_SECURE_ONLY, keys.size ? " " : "");
	site->keys = keys.data;
	site->endpoint = &arguments.endpoint;
	site->output_flags = arguments.no_sync ? FL_OUTPUT_NO_SYNC : 0;
	site->observer = &fl_cli_observer;
	site->stop = fl_cli_stop_signal();
	if (code == FL_OK)
		code = fl_site_serve(site, &err);
	fl_buffer_free(&keys);
	fl_buffer_free(&site->admins);
	free(site->sendable);
	free(site->runs);
	return fl_cli_status(code, &err);
}
