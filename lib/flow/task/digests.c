#include "flow/task/digests.h"

#include <stdlib.h>

#include "base/folder.h"
#include "base/text.h"

/* The label's place, or else the last, which holds the digest that was used longest ago. */
static size_t place_of(const struct fl_digests *digests, const struct fl_label *label)
{
	size_t place = 0;

	while (place + 1 < FL_COUNT(digests->latest) &&
	       !fl_text_is(digests->latest[place].label.text, label->text))
		place++;
	return place;
}

static void put_first(struct fl_digests *digests, const struct fl_model_digest *digest)
{
	memmove(digests->latest + 1, digests->latest,
		place_of(digests, &digest->label) * sizeof(*digest));
	digests->latest[0] = *digest;
}

enum fl_code fl_digest_model(struct fl_digests *digests, const char *path,
			     const struct fl_label *label, struct fl_model_digest *digest,
			     struct fl_error *err)
{
	*digest = (struct fl_model_digest){ *label };
	FL_TRY(fl_path_bytes(path, &digest->bytes, err));
	FL_TRY(fl_print_sha256_path(digest->sha256, path, err));
	put_first(digests, digest);
	return FL_OK;
}

enum fl_code fl_digest_stored(struct fl_digests *digests, const struct fl_store *store,
			      const struct fl_label *label, struct fl_model_digest *digest,
			      struct fl_error *err)
{
	*digest = digests->latest[place_of(digests, label)];
	if (fl_text_is(digest->label.text, label->text) && fl_store_has(store, label)) {
		put_first(digests, digest);
		return FL_OK;
	}

	char *path = fl_store_path(store, label);
	const enum fl_code code = fl_digest_model(digests, path, label, digest, err);

	free(path);
	return code;
}
