#include "base/name_summary.h"

#define NAMES_SHOWN 10

void fl_roll_add(struct fl_roll *roll, const char *name)
{
	const char *before = roll->count ? ", " : roll->lead;

	if (roll->count++ < NAMES_SHOWN)
		fl_buffer_printf(roll->text, "%s%s", before ? before : "", name);
}

void fl_roll_end(const struct fl_roll *roll)
{
	if (roll->count > NAMES_SHOWN)
		fl_buffer_printf(roll->text, " and %zu more", roll->count - NAMES_SHOWN);
}
