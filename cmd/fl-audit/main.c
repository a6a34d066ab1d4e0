/* fl-audit: check the signed history of a run. */
#include <stdio.h>

#include "audit/audit.h"
#include "cli/cli.h"
#include "cli/state.h"

enum {
	KEY_CA = FL_FIRST_KEY,
	KEY_RUN,
	KEY_DIR,
	KEY_RECOMPUTE
};

struct options {
	struct fl_audit_options audit;
	struct fl_state_options state;
};

static const struct argp_option option_list[] = {
	{ "ca", KEY_CA, "CERT", 0, "The certificate of the authority that issued the kits" },
	{ "run", KEY_RUN, "NAME", 0, "Check only this run (default: every signed one)" },
	{ "out", 'o', "DIR", 0, "Also check the models in the run's folder" },
	{ "recompute", KEY_RECOMPUTE, NULL, 0, "Reduce the updates in --out again" },
	{ "dir", KEY_DIR, "DIR", 0, "Also check the receipts in this site's folder" },
	{ 0 },
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;
	struct fl_audit_options *audit = &options->audit;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->state;
		break;
	case KEY_CA:
		audit->authority = arg;
		break;
	case KEY_RUN:
		audit->run = arg;
		break;
	case 'o':
		audit->out = arg;
		break;
	case KEY_RECOMPUTE:
		audit->recomputes = true;
		break;
	case KEY_DIR:
		audit->site = arg;
		break;
	case ARGP_KEY_END:
		if (!audit->authority)
			fl_cli_usage("--ca is needed");
		if (audit->recomputes && !audit->out)
			fl_cli_usage("--recompute needs --out, the run's folder");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp argp = {
	option_list,
	parse_option,
	"--ca CERT",
	"Check the history of a run that began with fl-run --sign, and print a summary.",
	(const struct argp_child[]){ { &fl_state_argp }, { 0 } },
};

/* The index is a cache that the audited party could have forged, so it is not used. */
int main(int argc, char **argv)
{
	struct options options = { .audit.observer = &fl_cli_observer };
	struct fl_buffer summary = { 0 };
	struct fl_error error;

	fl_cli_parse(&argp, argv, &options);

	struct fl_state *state = fl_state_new(options.state.path, FL_STATE_NO_INDEX);
	const enum fl_code code = fl_audit(state, &options.audit, &summary, &error);

	fputs(fl_buffer_text(&summary), stdout);
	fl_buffer_free(&summary);
	fl_state_free(state);
	return fl_cli_status(code, &error);
}
