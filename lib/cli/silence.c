#include "cli/silence.h"

#include "cli/cli.h"
#include "net/mail_item.h"

double fl_cli_silence(const char *text)
{
	const double seconds = fl_cli_time("--silence", text);

	if (seconds < FL_SILENCE_MIN || seconds > FL_SILENCE_MAX)
		fl_cli_usage("--silence: %s is not from 100ms to 365d", text);
	return seconds;
}
