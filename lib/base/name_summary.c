#include "base/name_summary.h"

#define NAMES_SHOWN 10

void fl_name_summary_add(struct fl_name_summary *summary, const char *name)
{
	const char *before = summary->count ? ", " : summary->lead;

	if (summary->count++ < NAMES_SHOWN)
		fl_buffer_printf(summary->text, "%s%s", before ? before : "", name);
}

void fl_name_summary_end(const struct fl_name_summary *summary)
{
	if (summary->count > NAMES_SHOWN)
		fl_buffer_printf(summary->text, " and %zu more", summary->count - NAMES_SHOWN);
}
