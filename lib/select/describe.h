/* A client as --list shows it and --where sees it: its keys, and those that its history gives. */
#pragma once
#include "base/number.h"
#include "record/record.h"
#include "select/view.h"

/* A key whose value is computed. It hides a registered key of the same name. */
struct fl_derived_key {
	const char *name;
	/* NULL if the client has none. */
	const char *(*value)(const struct fl_view *view, uint32_t client,
			     char room[FL_NUMBER_SIZE]);
	bool is_number;
};

#define FL_DERIVED_KEY_COUNT 8
extern const struct fl_derived_key fl_derived_keys[FL_DERIVED_KEY_COUNT];

struct fl_description {
	struct fl_record record;
	char room[FL_DERIVED_KEY_COUNT][FL_NUMBER_SIZE];
};

void fl_describe(const struct fl_view *view, uint32_t client, struct fl_description *description);
/* Put clients in the natural order of their ids. */
void fl_sort_clients(struct fl_tables *tables, uint32_t *clients, size_t count);
