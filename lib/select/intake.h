/* Registering all that a command's operands hold, as one transaction. */
#pragma once
#include "record/reader.h"
#include "state/state.h"

/* Begins and ends its own transaction. With `only_new`, an id already registered is FL_NO. */
enum fl_code fl_register_input(struct fl_state *state, const struct fl_input *input, bool only_new,
			       struct fl_error *err) FL_MUST_USE;
