/* Files that any of several kits can open.
 *
 * The contents are encrypted once, under a random key, and that key is sealed to each reader as
 * keys/seal.h describes. The readers must trust one another, since each learns the key. */
#pragma once
#include "keys/group_key.h"

struct fl_addressee {
	const char *name, *card;
	bool is_group; /* The card is then that of a group's key. */
};

/* Who sealed an envelope, and the groups' keys that its reader holds, if any. */
struct fl_opener {
	const char *sealer, *issuer;
	const struct fl_group_key *keys;
	size_t key_count;
};

/* seal->peer is not used. A reader whose card is refused is left out. It fails if all are. */
enum fl_code fl_envelope_seal(const struct fl_seal *seal, const struct fl_addressee *readers,
			      size_t count, struct fl_error *err) FL_MUST_USE;
/* As fl_unseal, but `opener` names the sealer in place of seal->peer. seal->from is a regular file,
 * which is read from its start. */
enum fl_code fl_envelope_open(const struct fl_seal *seal, const struct fl_opener *opener,
			      struct fl_error *err) FL_MUST_USE;
