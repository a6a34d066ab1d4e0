#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/cli.h"
#include "cli/records.h"
#include "verbs.h"

enum {
	OPTION_SUMMARY = FL_FIRST_KEY,
	OPTION_TO,
	OPTION_TOLERANCE,
	OPTION_DTYPE,
	OPTION_ONLY,
	OPTION_EXCEPT,
	OPTION_STRIP_PREFIX,
	OPTION_CAST,
	OPTION_BASE,
	OPTION_COMPRESS,
	OPTION_DELTAS,
	OPTION_PLAIN,
};

static const struct verb {
	const char *name, *operands;
	unsigned least, most;
	enum fl_code (*run)(struct fl_model_job *job, struct fl_error *err);
} verbs[] = {
	{ "info", "MODEL", 1, 1, fl_verb_info },
	{ "cat", "MODEL [NAME]", 1, 2, fl_verb_cat },
	{ "convert", "IN OUT", 2, 2, fl_verb_convert },
	{ "diff", "A B", 2, 2, fl_verb_diff },
	{ "pack", "MODEL", 1, 1, fl_verb_pack },
	{ "unpack", "FILE", 1, 1, fl_verb_unpack },
};
#define VERB_NAMES "info, cat, convert, diff, pack, unpack"

static void take_operand(struct fl_model_job *job, unsigned position, const char *text)
{
	for (size_t i = 0; position == 0 && i < FL_COUNT(verbs); i++)
		if (fl_text_is(text, verbs[i].name))
			job->verb = &verbs[i];
	if (!job->verb)
		fl_cli_usage("\"%s\" is not one of " VERB_NAMES, text);
	if (position > job->verb->most)
		fl_cli_usage("%s: unexpected operand; %s takes %s", text, job->verb->name,
			     job->verb->operands);
	if (position > 0)
		job->operands[position - 1] = text;
}

static void check_flag(const struct fl_model_job *job, bool is_misplaced, const char *flag)
{
	if (is_misplaced)
		fl_cli_usage("%s: not an option of %s", flag, job->verb->name);
}

static void check_usage(const struct fl_model_job *job)
{
	const bool packs = job->verb && job->verb->run == fl_verb_pack;
	const bool has_base = packs || (job->verb && job->verb->run == fl_verb_unpack);

	if (!job->verb)
		fl_cli_usage("say what to do: " VERB_NAMES);
	if (!job->operands[job->verb->least - 1])
		fl_cli_usage("%s needs %s", job->verb->name, job->verb->operands);
	check_flag(job, job->is_summary && job->verb->run != fl_verb_info, "--summary");
	if (job->verb->run != fl_verb_convert) {
		check_flag(job, job->to, "--to");
		check_flag(job, job->choice.only.count && !packs, "--only");
		check_flag(job, job->choice.except.count && !packs, "--except");
		check_flag(job, job->conversion.prefix, "--strip-prefix");
		check_flag(job, job->conversion.casts, "--cast");
	}
	check_flag(job, job->base && !has_base, "--base");
	check_flag(job, job->output && !has_base, "-o");
	check_flag(job, job->mode && !packs, "--compress");
	check_flag(job, job->packing.deltas && !packs, "--deltas");
	check_flag(job, job->plain.count && !packs, "--plain");
	if (has_base && (!job->base || (packs && !job->mode)))
		fl_cli_usage("%s needs %s", job->verb->name, job->base ? "--compress" : "--base");
	if (packs && !job->packing.bits && fl_choice_has_patterns(&job->choice))
		fl_cli_usage(
			"--only and --except do not go with --compress lossless, which keeps all");
	if (fl_text_is(job->base, "-") && fl_text_is(job->operands[0], "-"))
		fl_cli_usage("standard input can be read only once");
	check_flag(job, job->has_tolerance && job->verb->run != fl_verb_diff, "--tolerance");
	check_flag(job,
		   job->listing.is_chosen && job->verb->run != fl_verb_info &&
			   job->verb->run != fl_verb_diff,
		   job->listing.fields ? "--fields" : "--format");
}

/* The type must be one of the first `count`. */
static enum fl_dtype parse_dtype(const char *flag, const char *text, unsigned count)
{
	const char *names[FL_DTYPE_COUNT + 1] = { 0 };
	enum fl_dtype dtype;

	for (unsigned i = 0; i < count; i++)
		names[i] = fl_dtype_name((enum fl_dtype)i);
	if (!fl_dtype_parse(text, &dtype) || dtype >= count)
		fl_cli_choice(flag, text, names); /* Exits, listing the names. */
	return dtype;
}

static void add_pattern(const char *flag, struct fl_patterns *patterns, const char *glob)
{
	struct fl_error err;

	if (fl_patterns_add(patterns, glob, &err) != FL_OK)
		fl_cli_usage("%s: %s", flag, err.message);
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	static const char *const formats[] = { "safetensors", "folder", "npy", "npz",
					       "torch",	      "text",	"raw", NULL };
	static const char *const modes[] = { "lossless", "4", "2", "1", NULL };
	struct fl_model_job *job = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &job->listing;
		state->child_inputs[1] = &job->no_sync;
		return 0;
	case OPTION_SUMMARY:
		job->is_summary = true;
		return 0;
	case OPTION_TO:
		job->to = formats[fl_cli_choice("--to", arg, formats)];
		return 0;
	case OPTION_TOLERANCE:
		job->tolerance = fl_cli_real("--tolerance", arg, 0, INFINITY);
		job->has_tolerance = true;
		return 0;
	case OPTION_DTYPE:
		job->reading.dtype = parse_dtype("--dtype", arg, FL_DTYPE_COUNT);
		job->reading.has_dtype = true;
		return 0;
	case OPTION_ONLY:
		add_pattern("--only", &job->choice.only, arg);
		return 0;
	case OPTION_EXCEPT:
		add_pattern("--except", &job->choice.except, arg);
		return 0;
	case OPTION_STRIP_PREFIX:
		job->conversion.prefix = arg;
		return 0;
	case OPTION_CAST:
		job->conversion.dtype = parse_dtype("--cast", arg, FL_FLOAT_COUNT);
		job->conversion.casts = true;
		return 0;
	case OPTION_BASE:
		job->base = arg;
		return 0;
	case 'o':
		job->output = arg;
		return 0;
	case OPTION_COMPRESS:
		job->mode = modes[fl_cli_choice("--compress", arg, modes)];
		job->packing.bits = (unsigned)strtoul(job->mode, NULL, 10);
		return 0;
	case OPTION_DELTAS:
		job->packing.deltas = true;
		return 0;
	case OPTION_PLAIN:
		add_pattern("--plain", &job->plain, arg);
		return 0;
	case ARGP_KEY_ARG:
		take_operand(job, state->arg_num, arg);
		return 0;
	case ARGP_KEY_END:
		check_usage(job);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_option options[] = {
	{ "summary", OPTION_SUMMARY, NULL, 0,
	  "info: check the whole model, and print one record for it" },
	{ "to", OPTION_TO, "FORMAT", 0,
	  "convert: write safetensors, folder, npy, npz, torch, text or raw, whatever OUT's name" },
	{ "only", OPTION_ONLY, "GLOB", 0, "convert, pack: write only these tensors; repeatable" },
	{ "except", OPTION_EXCEPT, "GLOB", 0, "convert, pack: omit these tensors; repeatable" },
	{ "strip-prefix", OPTION_STRIP_PREFIX, "TEXT", 0,
	  "convert: remove TEXT from the start of names, such as module." },
	{ "cast", OPTION_CAST, "TYPE", 0, "convert: round all floats to this type, such as BF16" },
	{ "tolerance", OPTION_TOLERANCE, "T", 0,
	  "diff: values at most T apart are equal, whatever their types" },
	{ "base", OPTION_BASE, "MODEL", 0, "pack, unpack: the model that the update began from" },
	{ "output", 'o', "OUT", 0, "pack, unpack: write to this file or DIR/ (default: stdout)" },
	{ "compress", OPTION_COMPRESS, "MODE", 0, "pack: lossless, or 4, 2 or 1 bits a value" },
	{ "deltas", OPTION_DELTAS, NULL, 0, "pack: MODEL is a difference from the base already" },
	{ "plain", OPTION_PLAIN, "GLOB", 0, "pack: keep these tensors exact; repeatable" },
	{ "dtype", OPTION_DTYPE, "TYPE", 0,
	  "The type of raw and text numbers, such as F32 (default for text: F64)" },
	{ 0 },
};

int main(int argc, char **argv)
{
	const struct argp_child children[] = { { &fl_listing_argp }, { &fl_no_sync_argp }, { 0 } };
	const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.args_doc = "info MODEL\ncat MODEL [NAME]\nconvert IN OUT\ndiff A B\n"
			    "pack --base B --compress MODE MODEL\nunpack --base B FILE",
		.doc = "List, print, convert, compare and compress models.\v"
		       "A model is a safetensors, .npy, .npz, PyTorch, text or raw file, a Hugging Face "
		       "folder, or - for standard input.",
		.children = children,
	};
	struct fl_model_job job = { 0 };
	struct fl_error error;

	fl_cli_parse(&argp, argv, &job);

	const enum fl_code code = job.verb->run(&job, &error);

	fl_model_close(job.models[0]);
	fl_model_close(job.models[1]);
	return code == FL_NO ? FL_NO : fl_cli_status(code, &error);
}
