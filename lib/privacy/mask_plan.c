#include "privacy/mask_plan.h"

#include <stdlib.h>

#include "base/memory.h"
#include "keys/seal.h"
#include "record/stored_format.h"

static const struct fl_stored_format plan_format = { "flpipe-mask-plan", 1 };

void fl_mask_plan_put(struct fl_buffer *text, const char *fields, struct fl_plan_site *sites,
		      size_t count)
{
	fl_put_format(text, &plan_format);
	fl_buffer_printf(text, " %s\n", fields);
	qsort(sites, count, sizeof(*sites), fl_text_compare);
	for (size_t i = 0; i < count; i++) {
		fl_put(text, "site", sites[i].id);
		fl_put(text, "card", sites[i].card);
		fl_put_end(text);
	}
}

static enum fl_code take_line(struct fl_mask_plan *plan, char *text, struct fl_error *err)
{
	struct fl_record line;

	FL_TRY(fl_record_parse(&line, text, FL_KEYS_MAX, err));

	const struct fl_plan_site site = { fl_record_get(&line, "site"),
					   fl_record_get(&line, "card") };

	if (!site.id || !site.card)
		return fl_layout_add_record(&plan->layout, &line, err);
	FL_TRY(fl_id_check(site.id, err));
	if (plan->count == FL_SECURE_SITES_MAX)
		return fl_fail(err, FL_EDATA, "more than %d sites", FL_SECURE_SITES_MAX);
	if (plan->count && strcmp(plan->sites[plan->count - 1].id, site.id) >= 0)
		return fl_fail(err, FL_EDATA, "%s is named twice, or out of order", site.id);
	plan->sites[plan->count++] = site;
	return FL_OK;
}

enum fl_code fl_mask_plan_parse(struct fl_mask_plan *plan, const char *text, struct fl_error *err)
{
	char *rest = fl_strdup(text);

	*plan = (struct fl_mask_plan){ fl_strdup(text), rest, fl_sha256(text, strlen(text)) };

	struct fl_buffer head = { strsep(&rest, "\n") };

	head.size = strlen(head.data);
	FL_TRY(fl_parse_format(&plan->head, &head, &plan_format, err));
	while (rest && *rest)
		FL_TRY(take_line(plan, strsep(&rest, "\n"), err));
	return fl_layout_finish(&plan->layout, err);
}

void fl_mask_plan_free(struct fl_mask_plan *plan)
{
	free(plan->text);
	free(plan->parts);
	fl_layout_free(&plan->layout);
	*plan = (struct fl_mask_plan){ 0 };
}

size_t fl_mask_plan_find(const struct fl_mask_plan *plan, const char *id)
{
	size_t site = 0;

	while (site < plan->count && !fl_text_is(plan->sites[site].id, id))
		site++;
	return site;
}

enum fl_code fl_mask_plan_verify(const struct fl_mask_plan *plan, const struct fl_kit *kit,
				 size_t *self, struct fl_error *err)
{
	char *own = fl_card_of(kit->certificate);
	struct fl_identity holder;

	for (*self = 0; *self < plan->count && !fl_text_is(plan->sites[*self].card, own);)
		++*self;
	free(own);
	if (*self == plan->count)
		return fl_fail(err, FL_EDENIED, "the certificate of this kit is not among them");
	for (const struct fl_plan_site *site = plan->sites; site < plan->sites + plan->count;
	     site++) {
		FL_TRY(fl_card_holder(kit, site->card, &holder, err));
		if (holder.role != FL_ROLE_SITE || !fl_text_is(holder.name, site->id))
			return fl_fail(err, FL_EDENIED, "%s shows the certificate of the %s %s",
				       site->id, fl_role_names[holder.role], holder.name);
	}
	return FL_OK;
}

EVP_PKEY *fl_mask_plan_key(const struct fl_mask_plan *plan, size_t site)
{
	X509 *certificate = fl_card_parse(plan->sites[site].card);
	EVP_PKEY *key = certificate ? X509_get_pubkey(certificate) : NULL;

	X509_free(certificate);
	return key;
}

bool fl_mask_plan_has_signed(const struct fl_mask_plan *plan, size_t site,
			     const struct fl_digest *digest, const void *signature, size_t size)
{
	EVP_PKEY *key = fl_mask_plan_key(plan, site);
	const bool has_signed = fl_is_signature(signature, size, key, digest);

	EVP_PKEY_free(key);
	return has_signed;
}
