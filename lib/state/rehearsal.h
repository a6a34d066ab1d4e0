/* Applying many client lines before taking the lock, in the hope that nobody writes meanwhile.
 * Whenever one of these says no, or to give up, just begin a transaction as usual. */
#pragma once
#include "state/state.h"

/* Take a snapshot to rehearse on. A missing file is an empty state. */
bool fl_state_begin_rehearsal(struct fl_state *state);
/* Apply lines to the tables alone. False if one fails or changes nothing. */
bool fl_state_rehearse(struct fl_state *state, const char *lines, size_t size);
/* Lock the state, if it is still as the snapshot had it. The caller then appends the rehearsed
 * lines to the log, and ends the transaction. */
bool fl_state_keep_rehearsal(struct fl_state *state);
