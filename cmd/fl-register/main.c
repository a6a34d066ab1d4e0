#include <stdio.h>
#include <sys/stat.h>

#include "base/name_summary.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/records.h"
#include "cli/state.h"
#include "select/intake.h"
#include "select/listing.h"
#include "select/register.h"
#include "state/clients.h"

enum {
	KEY_NEW = FL_FIRST_KEY,
	KEY_REMOVE,
	KEY_RELEASE,
	KEY_UNSET,
	KEY_LIST,
	KEY_COUNT,
	KEY_ELIGIBLE
};

struct options {
	int mode; /* The key of the option that chose it, or 0 to add and update. */
	struct fl_state_options state;
	struct fl_input input;
	struct fl_buffer unset; /* Keys, each with its NUL. */
	struct fl_query query;
	struct fl_listing listing;
};

static const struct argp_option option_list[] = {
	{ "new", KEY_NEW, NULL, 0, "Refuse ids that are registered already (status 1)" },
	{ "remove", KEY_REMOVE, NULL, 0, "Remove the clients named" },
	{ "release", KEY_RELEASE, NULL, 0, "End the leases of the clients named" },
	{ "unset", KEY_UNSET, "KEY,...", 0, "Take these keys from the clients named" },
	{ .doc = "Listing clients:", .group = FL_HELP_COHORT },
	{ "list", KEY_LIST, NULL, 0, "Print a record for each client" },
	{ "count", KEY_COUNT, NULL, 0, "Print the number of clients" },
	{ "eligible", KEY_ELIGIBLE, NULL, 0, "Only clients that could be chosen" },
	{ 0 },
};

static void check_options(const struct options *options)
{
	const bool is_query = options->mode == KEY_LIST || options->mode == KEY_COUNT;

	if (is_query && options->input.operand_count)
		fl_cli_usage("%s: --list and --count take no operands; use --where",
			     options->input.operands[0]);
	if (!is_query && (options->query.filter.condition_count ||
			  options->query.status != FL_WANTED || options->state.has_time))
		fl_cli_usage("--where, --eligible and --time go with --list or --count");
	if (options->mode != KEY_LIST && options->listing.is_chosen)
		fl_cli_usage("--format and --fields go with --list");
	for (const char *key = fl_buffer_text(&options->unset); *key; key = fl_text_next(key))
		if (fl_text_is(key, "id"))
			fl_cli_usage("--unset: a client cannot do without its id; use --remove");
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = state->child_inputs[1] = &options->state;
		state->child_inputs[2] = &options->state.no_sync;
		state->child_inputs[3] = &options->query.filter;
		state->child_inputs[4] = &options->input;
		state->child_inputs[5] = &options->listing;
		break;
	case KEY_NEW:
	case KEY_REMOVE:
	case KEY_RELEASE:
	case KEY_UNSET:
	case KEY_LIST:
	case KEY_COUNT:
		if (options->mode && options->mode != key)
			fl_cli_usage(
				"--new, --remove, --release, --unset, --list and --count: give only one");
		options->mode = key;
		if (key == KEY_UNSET)
			fl_cli_keys("--unset", arg, fl_client_keys, &options->unset);
		break;
	case KEY_ELIGIBLE:
		options->query.status = FL_ELIGIBLE;
		break;
	case ARGP_KEY_ARGS:
		options->input.operands = state->argv + state->next;
		options->input.operand_count = (size_t)(state->argc - state->next);
		break;
	case ARGP_KEY_END:
		check_options(options);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp argp = {
	option_list,
	parse_option,
	"[--new] [FILE|KEY=VALUE]...\n--remove|--release|--unset=KEY,... [ID]...\n--list|--count",
	"Add clients to the registry, or update the keys given.\v"
	"Files may be records, CSV, TSV, JSON or bare ids. With no operand, standard input is read.",
	(const struct argp_child[]){ { &fl_state_argp },
				     { &fl_time_argp },
				     { &fl_no_sync_argp },
				     { &fl_where_argp },
				     { &fl_input_argp },
				     { &fl_listing_argp },
				     { 0 } },
};

/* Refuse an unknown id that looks like id=a or names a file. Other modes take such operands, and
 * ignoring it like any unknown id would hide the mistake. */
static enum fl_code check_operands(struct fl_state *state, const struct fl_input *input,
				   struct fl_error *err)
{
	for (size_t i = 0; i < input->operand_count; i++) {
		const char *id = input->operands[i];
		struct stat status;

		if (fl_client_find_any(&state->tables, id) != FL_NO_CLIENT)
			continue;
		if (fl_text_starts(id, "id="))
			return fl_fail(err, FL_EUSAGE, "%s: give the id alone, as %s", id, id + 3);
		if (stat(id, &status) == 0 && S_ISREG(status.st_mode))
			return fl_fail(
				err, FL_EUSAGE,
				"%s: that is a file, not a client; give a list on standard input",
				id);
	}
	return FL_OK;
}

/* A key that no client has is no error, as the command may be a repeat. It is added to `absent`. */
static enum fl_code unset_keys(struct fl_state *state, const struct fl_buffer *keys,
			       const struct fl_buffer *ids, struct fl_name_summary *absent,
			       struct fl_error *err)
{
	for (const char *key = fl_buffer_text(keys); *key; key = fl_text_next(key)) {
		const uint64_t before = fl_log_size(&state->log);

		for (const char *id = fl_buffer_text(ids); *id; id = fl_text_next(id))
			FL_TRY(fl_unset(state, id, key, err));
		if (ids->size && fl_log_size(&state->log) == before)
			fl_name_summary_add(absent, key);
	}
	return FL_OK;
}

static enum fl_code change_each(struct fl_state *state, const struct options *options,
				const struct fl_buffer *ids, struct fl_name_summary *absent,
				struct fl_error *err)
{
	FL_TRY(fl_state_begin(state, FL_STATE_WRITE, err));
	FL_TRY(check_operands(state, &options->input, err));
	if (options->mode == KEY_UNSET)
		return unset_keys(state, &options->unset, ids, absent, err);
	for (const char *id = fl_buffer_text(ids); *id; id = fl_text_next(id))
		FL_TRY((options->mode == KEY_REMOVE ? fl_remove : fl_release)(state, id, err));
	return FL_OK;
}

static enum fl_code change_clients(struct fl_state *state, const struct options *options,
				   struct fl_error *err)
{
	struct fl_buffer ids = { 0 }, names = { 0 };
	struct fl_name_summary absent = { &names };
	enum fl_code code = fl_gather_ids(&ids, &options->input, err);

	if (code == FL_OK)
		code = fl_state_end(state, change_each(state, options, &ids, &absent, err), err);
	fl_name_summary_end(&absent);
	if (code == FL_OK && absent.count)
		fl_cli_say("--unset: none of these clients has %s", names.data);
	fl_buffer_free(&ids);
	fl_buffer_free(&names);
	return code;
}

static enum fl_code run(struct fl_state *state, const struct options *options, struct fl_error *err)
{
	uint32_t count;

	switch (options->mode) {
	case KEY_LIST:
		return fl_list_clients(state, &options->query, stdout, &options->listing, err);
	case KEY_COUNT:
		FL_TRY(fl_count_clients(state, &options->query, &count, err));
		printf("%u\n", count);
		return FL_OK;
	case KEY_REMOVE:
	case KEY_RELEASE:
	case KEY_UNSET:
		return change_clients(state, options, err);
	default:
		state->flags |= FL_STATE_LAST_USE;
		return fl_register_input(state, &options->input, options->mode == KEY_NEW, err);
	}
}

int main(int argc, char **argv)
{
	struct options options = { .input.keys = fl_client_keys, .query.status = FL_WANTED };
	struct fl_error error;

	fl_cli_parse(&argp, argv, &options);
	options.query.time = fl_cli_now(&options.state);

	struct fl_state *state = fl_cli_state(&options.state);
	const enum fl_code code = run(state, &options, &error);

	fl_state_free(state);
	fl_buffer_free(&options.unset);
	fl_filter_free(&options.query.filter);
	return fl_cli_status(code, &error);
}
