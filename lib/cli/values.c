/* Parsing options' values, and the options --no-sync and --options. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/text.h"
#include "cli/cli.h"
#include "privacy/accountant.h"

uint64_t fl_cli_count(const char *flag, const char *text, uint64_t least, uint64_t most)
{
	uint64_t value;

	if ((fl_parse_u64(text, &value) || fl_parse_count(text, &value)) && value >= least &&
	    value <= most)
		return value;
	if (most == UINT64_MAX)
		fl_cli_usage("%s: \"%s\" is not a whole number of %" PRIu64 " or more", flag, text,
			     least);
	fl_cli_usage("%s: \"%s\" is not a whole number from %" PRIu64 " to %" PRIu64, flag, text,
		     least, most);
}

double fl_cli_real(const char *flag, const char *text, double least, double most)
{
	double value;

	if (!fl_parse_real(text, &value))
		fl_cli_usage("%s: \"%s\" is not a number", flag, text);
	if (value < least && isinf(most))
		fl_cli_usage("%s: %s is less than %g", flag, text, least);
	if (value < least || value > most)
		fl_cli_usage("%s: %s is not from %g to %g", flag, text, least, most);
	return value;
}

double fl_cli_sample_rate(const char *text)
{
	return fl_cli_real("--sample-rate", text, FL_SAMPLE_RATE_MIN, 1);
}

double fl_cli_time(const char *flag, const char *text)
{
	double seconds;

	if (!fl_parse_time(text, &seconds))
		fl_cli_usage("%s: \"%s\" is not a time, such as 90, 500ms, 10m or 2h", flag, text);
	return seconds;
}

uint64_t fl_cli_size(const char *flag, const char *text)
{
	uint64_t bytes;

	if (!fl_parse_size(text, &bytes))
		fl_cli_usage("%s: \"%s\" is not a size, such as 4096, 64K, 100M or 2G", flag, text);
	return bytes;
}

int fl_cli_choice(const char *flag, const char *text, const char *const *names)
{
	struct fl_buffer known = { 0 };

	for (int i = 0; names[i]; i++)
		if (fl_text_is(text, names[i]))
			return i;
	for (int i = 0; names[i]; i++)
		fl_buffer_printf(&known, "%s%s", i ? ", " : "", names[i]);
	fl_cli_usage("%s: \"%s\" is not one of %s", flag, text, fl_buffer_text(&known));
}

const char *fl_cli_env(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static error_t parse_no_sync(int key, char *arg, struct argp_state *state)
{
	if (key != FL_FIRST_KEY)
		return ARGP_ERR_UNKNOWN;
	*(bool *)state->input = true;
	return 0;
}

static const struct argp_option no_sync_options[] = {
	{ "no-sync", FL_FIRST_KEY, NULL, 0,
	  "Do not wait for the disk; a power cut may undo the work", FL_HELP_GENERAL },
	{ 0 },
};

const struct argp fl_no_sync_argp = { .options = no_sync_options, .parser = parse_no_sync };

static error_t parse_options_file(int key, char *arg, struct argp_state *state)
{
	return key == FL_FIRST_KEY ? 0 : ARGP_ERR_UNKNOWN;
}

static const struct argp_option options_file_options[] = {
	{ "options", FL_FIRST_KEY, "FILE", 0, "Read options from FILE, one a line as --name=value",
	  FL_HELP_GENERAL },
	{ 0 },
};

const struct argp fl_options_file_argp = { options_file_options, parse_options_file };
