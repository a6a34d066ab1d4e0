/* The secret of a ledger, in LEDGER.key. A new one waits in LEDGER.key.new until the ledger's head
 * is stored. So a key without a ledger, or a ledger without either file, is a loss and never the
 * trace of a killed creation. Callers that create or read a key hold the ledger's lock. */
#pragma once
#include "keys/primitives.h"

bool fl_ledger_key_exists(const char *ledger);
/* Store a new secret in LEDGER.key.new. `check` identifies it, and is for the ledger's head. */
enum fl_code fl_ledger_key_create(const char *ledger, struct fl_digest *check,
				  struct fl_error *err) FL_MUST_USE;
/* Read the secret, and give it its final name if it is still waiting. A key that `check` does not
 * identify is FL_EDATA. */
enum fl_code fl_ledger_key_read(const char *ledger, const struct fl_digest *check,
				struct fl_digest *secret, struct fl_error *err) FL_MUST_USE;
