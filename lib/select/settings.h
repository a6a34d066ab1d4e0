/* The settings that `fl-select --set` stores. fl-select(1) says what each means. */
#pragma once
#include "select/view.h"
#include "state/state.h"

/* Checked NAME=VALUE pairs, not yet stored. Zeroed, there are none. */
#define FL_SETTING_COUNT 21
struct fl_assignments {
	char values[FL_SETTING_COUNT][32]; /* Empty where none was given. */
	bool has_any;
};

/* Take one NAME=VALUE. A mistake is FL_EUSAGE. */
enum fl_code fl_assign(struct fl_assignments *assignments, const char *text,
		       struct fl_error *err) FL_MUST_USE;
/* The defaults, then what is stored, then `assignments` unless that is NULL. */
enum fl_code fl_settings_load(struct fl_settings *settings, struct fl_tables *tables,
			      const struct fl_assignments *assignments,
			      struct fl_error *err) FL_MUST_USE;
/* Append the fields of those assignments that differ from what is in force. */
void fl_settings_put_changes(struct fl_buffer *line, struct fl_tables *tables,
			     const struct fl_assignments *assignments);
enum fl_code fl_settings_store(struct fl_state *state, const struct fl_assignments *assignments,
			       struct fl_error *err) FL_MUST_USE;
