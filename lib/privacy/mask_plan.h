/* What all who mask for one sum must agree on. It is text: a head, a line for each site in the
 * order of their ids, and perhaps a line for each tensor. Its SHA-256 is the context that every
 * signature and key depends on, so sites that were shown different plans cannot work together. */
#pragma once
#include "keys/kit.h"
#include "keys/primitives.h"
#include "model/layout.h"

#define FL_SECURE_SITES_MAX 256
#define FL_MIN_SITES 3 /* The default of --min-sites. */

struct fl_plan_site {
	const char *id, *card;
};

/* Zeroed, it may be freed. */
struct fl_mask_plan {
	char *text, *parts; /* The strings below lie in `parts`. */
	struct fl_digest context;
	struct fl_record head;
	struct fl_plan_site sites[FL_SECURE_SITES_MAX];
	size_t count;
	struct fl_layout layout;
};

/* Append a plan's head, of which `fields` are the caller's own, and its sites, which it sorts. */
void fl_mask_plan_put(struct fl_buffer *text, const char *fields, struct fl_plan_site *sites,
		      size_t count);
/* The text need not be trusted, and the messages have no place. Free the plan, on failure too. */
enum fl_code fl_mask_plan_parse(struct fl_mask_plan *plan, const char *text,
				struct fl_error *err) FL_MUST_USE;
void fl_mask_plan_free(struct fl_mask_plan *plan); /* Leaves it zeroed. */

/* The site's place in the plan, or plan->count. */
size_t fl_mask_plan_find(const struct fl_mask_plan *plan, const char *id);
/* Find the kit's own place. FL_EDENIED if it has none, or if its CA did not certify a site. */
enum fl_code fl_mask_plan_verify(const struct fl_mask_plan *plan, const struct fl_kit *kit,
				 size_t *self, struct fl_error *err) FL_MUST_USE;
/* The public key of a site's certificate, which the caller frees, or NULL. */
EVP_PKEY *fl_mask_plan_key(const struct fl_mask_plan *plan, size_t site);
bool fl_mask_plan_has_signed(const struct fl_mask_plan *plan, size_t site,
			     const struct fl_digest *digest, const void *signature, size_t size);
