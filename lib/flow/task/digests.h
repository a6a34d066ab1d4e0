/* The SHA-256 of models, for signatures and logs. A label's XXH3 guards only against accidents. */
#pragma once
#include "flow/task/store.h"
#include "keys/primitives.h"

struct fl_model_digest {
	struct fl_label label;
	uint64_t bytes;
	char sha256[FL_DIGEST_TEXT_SIZE];
};

/* A cache of the latest digests, so that a round hashes each model only once. Start it zeroed. */
struct fl_digests {
	struct fl_model_digest latest[4];
};

/* Read the model at `path`, which has this label, and remember its digest. */
enum fl_code fl_digest_model(struct fl_digests *digests, const char *path,
			     const struct fl_label *label, struct fl_model_digest *digest,
			     struct fl_error *err) FL_MUST_USE;
/* The digest of a model of the store, which is read unless it is remembered. */
enum fl_code fl_digest_stored(struct fl_digests *digests, const struct fl_store *store,
			      const struct fl_label *label, struct fl_model_digest *digest,
			      struct fl_error *err) FL_MUST_USE;
