/* fl-broadcast: copy a file for each client and pass its record on, or make a live broadcast. */
#include <search.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "cli/cli.h"
#include "cli/live.h"
#include "cli/records.h"
#include "collective/deliver.h"

enum {
	KEY_INTO = FL_FIRST_KEY,
	KEY_ROOT
};

struct arguments {
	const char *path, *pattern;
	struct fl_input clients;
	struct fl_listing listing;
	struct fl_cli_live options;
	bool has_root;
};

static const struct argp_option options[] = {
	{ "into", KEY_INTO, "PATH", 0, "Put a copy at PATH for each client, with {id} filled in" },
	{ "root", KEY_ROOT, "R", 0, "The rank that sends; the others ignore FILE", FL_HELP_LIVE },
	{ "output", 'o', "OUT", 0, "Write what is received here (default: stdout)" },
	{ 0 },
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct arguments *arguments = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &arguments->clients;
		state->child_inputs[1] = &arguments->listing;
		state->child_inputs[2] = &arguments->options.no_sync;
		state->child_inputs[3] = &arguments->options;
		return 0;
	case KEY_INTO:
		arguments->pattern = arg;
		return 0;
	case KEY_ROOT:
		arguments->options.live.call.root =
			(uint32_t)fl_cli_count("--root", arg, 0, FL_GROUP_SIZE_MAX - 1);
		arguments->options.first_option = "root";
		arguments->has_root = true;
		return 0;
	case 'o':
		arguments->options.live.output = arg;
		arguments->options.first_option = "output";
		return 0;
	case ARGP_KEY_ARGS:
		arguments->path = state->argv[state->next];
		arguments->clients.operands = state->argv + state->next + 1;
		arguments->clients.operand_count = (size_t)(state->argc - state->next - 1);
		state->next = state->argc;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

/* All clients are read before the first copy, so that a bad row leaves nothing half done. */
struct cohort {
	struct fl_buffer lines;
	uint64_t count;
	struct fl_writer *writer;
	void *ids; /* A tsearch tree of them, until one is repeated. */
	bool has_repeat;
};

static bool reads_stdin(const struct fl_input *input)
{
	for (size_t i = 0; i < input->operand_count; i++)
		if (fl_text_is(input->operands[i], "-"))
			return true;
	return input->operand_count == 0;
}

static enum fl_code check_paths(const struct arguments *arguments, struct fl_error *err)
{
	if (!strstr(arguments->pattern, "{id}"))
		return fl_fail(err, FL_EUSAGE,
			       "--into: \"%s\" has no {id}, so all would share one copy",
			       arguments->pattern);
	if (!fl_text_is(arguments->path, "-"))
		return FL_OK;
	if (reads_stdin(&arguments->clients))
		return fl_fail(err, FL_EUSAGE,
			       "standard input cannot be both the file and the clients");
	if (fl_text_ends(arguments->pattern, "/"))
		return fl_fail(err, FL_EUSAGE,
			       "--into: standard input has no name, so end the path with one");
	return FL_OK;
}

static void warn_if_repeated(struct cohort *cohort, const char *id)
{
	if (cohort->has_repeat)
		return;
	cohort->has_repeat = tfind(id, &cohort->ids, fl_text_order);
	if (cohort->has_repeat)
		fl_cli_say("%s: this id is repeated, and each of its records is passed on", id);
	else if (!tsearch(fl_strdup(id), &cohort->ids, fl_text_order))
		fl_out_of_memory();
}

static enum fl_code add_client(void *context, struct fl_record *record, struct fl_error *err)
{
	struct cohort *cohort = context;
	const char *id = fl_record_get(record, "id");

	if (!id)
		return fl_fail(err, FL_EDATA, "the record has no id");
	FL_TRY(fl_id_check(id, err));
	warn_if_repeated(cohort, id);
	for (size_t i = 0; i < record->count; i++)
		fl_writer_declare(cohort->writer, record->fields[i].key);
	fl_put_record(&cohort->lines, record);
	fl_put_end(&cohort->lines);
	cohort->count++;
	return FL_OK;
}

static enum fl_code read_cohort(struct fl_input input, struct cohort *cohort, struct fl_error *err)
{
	static const struct fl_key keys[] = { { "id", FL_ID_ALIASES, .is_required = true }, { 0 } };

	input.keys = keys;
	FL_TRY(fl_read_records(&input, add_client, cohort, err));
	if (cohort->count == 0) /* As when fl-select has failed earlier in the pipeline. */
		return fl_fail(err, FL_ELATER, "%s: no clients to deliver to",
			       fl_input_name(input.operand_count ? input.operands[0] : "-"));
	fl_writer_declare(cohort->writer, "base");
	fl_writer_declare(cohort->writer, "base_xxh3");
	return fl_writer_check_fields(cohort->writer, err);
}

/* Print the record at once, so that its trainer can start while the other copies are made. */
static enum fl_code deliver_to_client(struct fl_delivery *delivery, const char *pattern, char *line,
				      struct fl_writer *writer, struct fl_error *err)
{
	struct fl_record record;
	char checksum[FL_CHECKSUM_SIZE];

	FL_TRY(fl_record_parse(&record, line, FL_KEYS_MAX, err));

	char *target = fl_delivery_target(delivery, pattern, fl_record_get(&record, "id"));
	const enum fl_code code = fl_deliver(delivery, target, err);

	if (code == FL_OK) {
		fl_record_set(&record, "base", target);
		fl_record_set(&record, "base_xxh3",
			      fl_print_checksum(checksum, fl_delivery_checksum(delivery)));
		fl_writer_put(writer, &record);
		fflush(stdout);
	}
	free(target);
	return code;
}

static enum fl_code deliver_to_clients(const struct arguments *arguments, struct fl_error *err)
{
	FL_TRY(check_paths(arguments, err));

	struct cohort cohort = { .writer = fl_writer_new(stdout, &arguments->listing) };
	struct fl_delivery *delivery = NULL;
	enum fl_code code = read_cohort(arguments->clients, &cohort, err);
	char *lines = cohort.lines.data;

	if (code == FL_OK)
		code = fl_delivery_open(&delivery, arguments->path,
					arguments->options.no_sync ? FL_OUTPUT_NO_SYNC : 0, err);
	for (uint64_t done = 0; code == FL_OK && done < cohort.count; done++) {
		fl_progress(&fl_cli_observer, "delivering", done, cohort.count);
		code = deliver_to_client(delivery, arguments->pattern, strsep(&lines, "\n"),
					 cohort.writer, err);
	}
	fl_writer_end(cohort.writer, code);
	fl_delivery_close(delivery);
	tdestroy(cohort.ids, free);
	fl_buffer_free(&cohort.lines);
	return code;
}

static int broadcast_live(struct arguments *arguments)
{
	struct fl_cli_live *rank = &arguments->options;
	struct fl_error err;

	if (arguments->pattern || arguments->listing.is_chosen)
		fl_cli_usage("--into, --format and --fields are for folders, not for a live call");
	if (arguments->clients.operand_count > 0)
		fl_cli_usage("%s: the root sends one file or folder",
			     arguments->clients.operands[0]);
	if (!arguments->has_root && !rank->live.call.fetch)
		fl_cli_usage("--root must say which rank sends");
	rank->live.input = arguments->path ? arguments->path : "-";

	enum fl_code code = fl_cli_live_begin(rank, &err);

	if (code == FL_OK)
		code = fl_live_broadcast(&rank->live, &err);
	return fl_cli_live_end(rank, code, &err);
}

int main(int argc, char **argv)
{
	static const struct argp_child children[] = { { &fl_input_argp },
						      { &fl_listing_argp },
						      { &fl_no_sync_argp },
						      { &fl_live_argp },
						      { 0 } };
	static const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "FILE --into PATH [CLIENTS|KEY=VALUE]...\n"
			    "(--server ADDR | --live) --root R [FILE|DIR] [-o OUT]",
		.doc = "Deliver a model to each client that standard input names, or to a live group.",
		.children = children,
	};
	struct arguments arguments = { 0 };
	struct fl_error err;

	fl_cli_parse(&argp, argv, &arguments);
	if (arguments.options.is_live)
		return broadcast_live(&arguments);
	fl_cli_live_refuse(&arguments.options);
	if (!arguments.path || !arguments.pattern)
		fl_cli_usage("name a file and its places, as in: FILE --into 'outbox/{id}/'");
	return fl_cli_status(deliver_to_clients(&arguments, &err), &err);
}
