#include "cli/records.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/cli.h"
#include "record/columns.h"
#include "record/source.h"

enum {
	KEY_INPUT_FORMAT = FL_FIRST_KEY,
	KEY_ENCODING,
	KEY_FORMAT,
	KEY_FIELDS
};

static error_t parse_encoding(int key, char *arg, struct argp_state *state)
{
	if (key != KEY_ENCODING)
		return ARGP_ERR_UNKNOWN;
	if (!fl_encoding_is_known(arg))
		fl_cli_usage("--encoding: \"%s\" is unknown; iconv -l lists the names", arg);
	*(const char **)state->input = arg;
	return 0;
}

static const struct argp_option encoding_options[] = {
	{ "encoding", KEY_ENCODING, "NAME", 0,
	  "Read tables and lists in this encoding, such as Windows-1250", FL_HELP_RECORDS },
	{ 0 },
};

const struct argp fl_encoding_argp = { encoding_options, parse_encoding };

static error_t parse_input(int key, char *arg, struct argp_state *state)
{
	static const char *const names[] = { "auto", "records", "csv", "tsv", "json", "ids", NULL };
	struct fl_input *input = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		input->observer = &fl_cli_observer;
		state->child_inputs[0] = &input->encoding;
		return 0;
	case KEY_INPUT_FORMAT:
		input->format = fl_text_is(arg, "jsonl") ?
					FL_INPUT_JSON :
					fl_cli_choice("--input-format", arg, names);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_option input_options[] = {
	{ "input-format", KEY_INPUT_FORMAT, "FORMAT", 0,
	  "Read records, csv, tsv, json or ids (default: tell by content)", FL_HELP_RECORDS },
	{ 0 },
};

const struct argp fl_input_argp = {
	input_options,
	parse_input,
	.children = (const struct argp_child[]){ { &fl_encoding_argp }, { 0 } },
};

void fl_cli_keys(const char *flag, const char *text, const struct fl_key *known,
		 struct fl_buffer *keys)
{
	char *copy = fl_strdup(text);
	bool is_valid = true;

	for (char *rest = copy, *key; (key = strsep(&rest, ","));) {
		fl_key_fold(key);
		is_valid &= fl_key_valid(key);

		const struct fl_key *meaning = fl_key_find(known, key);
		const char *name = meaning ? meaning->name : key;

		if (keys)
			fl_buffer_add(keys, name, strlen(name) + 1);
	}
	free(copy);
	if (!is_valid)
		fl_cli_usage("%s: \"%s\" is not a list of keys, such as site,samples", flag, text);
}

static error_t parse_listing(int key, char *arg, struct argp_state *state)
{
	static const char *const names[] = { "records", "tsv", "csv", "jsonl", NULL };
	struct fl_listing *listing = state->input;

	if (key == KEY_FORMAT) {
		listing->format = fl_cli_choice("--format", arg, names);
	} else if (key == KEY_FIELDS) {
		fl_cli_keys("--fields", arg, NULL, NULL);
		listing->fields = arg;
	} else {
		return ARGP_ERR_UNKNOWN;
	}
	listing->is_chosen = true;
	return 0;
}

static const struct argp_option listing_options[] = {
	{ .doc = "Records and tables:", .group = FL_HELP_RECORDS },
	{ "format", KEY_FORMAT, "FORMAT", 0, "Print records (default), tsv, csv or jsonl" },
	{ "fields", KEY_FIELDS, "KEY,...", 0, "Print only these keys, in this order" },
	{ 0 },
};

const struct argp fl_listing_argp = { listing_options, parse_listing };

void fl_cli_print_lines(const struct fl_buffer *lines, const struct fl_listing *listing)
{
	struct fl_writer *writer = fl_writer_new(stdout, listing);

	fl_writer_put_lines(writer, fl_buffer_text(lines));
	fl_writer_close(writer);
}
