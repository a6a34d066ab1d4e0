#include "flow/runner/roster.h"

#include <stdlib.h>

#include "base/memory.h"
#include "flow/task/task.h"
#include "flow/workflow/workflow.h"
#include "record/field.h"
#include "select/site_row.h"

struct fl_contact *fl_roster_find(struct fl_roster *roster, const char *id)
{
	struct fl_contact *contact;

	STAILQ_FOREACH(contact, roster, all)
		if (fl_text_is(contact->id, id))
			return contact;
	contact = fl_alloc(1, sizeof(*contact));
	contact->id = fl_strdup(id);
	STAILQ_INSERT_TAIL(roster, contact, all);
	return contact;
}

/* The server relays the cards, so each is checked: the server must not make itself a reader. */
static enum fl_code check_card(const struct fl_kit *kit, const char *id, const char *card,
			       struct fl_error *err)
{
	struct fl_identity holder;

	if (!card)
		return fl_fail(err, FL_EDENIED, "it has no kit");
	FL_TRY(fl_card_holder(kit, card, &holder, err));
	if (!fl_text_is(holder.name, id) || holder.role == FL_ROLE_SERVER)
		return fl_fail(err, FL_EDENIED, "it shows the certificate of the %s %s",
			       fl_role_names[holder.role], holder.name);
	return FL_OK;
}

enum fl_code fl_roster_update(struct fl_roster *roster, const struct fl_record *line,
			      const struct fl_mail_client *client, struct fl_error *err)
{
	const char *id, *keys = fl_record_get(line, "keys"), *card = fl_record_get(line, "card");
	struct fl_error why;

	FL_TRY(fl_mail_name(line, "site", &id, err));
	if (!id)
		return fl_fail(err, FL_EDATA, "site= is missing");

	struct fl_contact *contact = fl_roster_find(roster, id);

	free(contact->keys);
	free(contact->card);
	contact->keys = fl_strdup(keys ? keys : "");
	contact->card = NULL;
	contact->is_known = true;
	contact->is_online = fl_field_yes(line, "online");
	contact->has_kit = card;
	contact->orders_version = 1;
	FL_TRY(fl_field_count(line, "orders", FL_OPTIONAL, UINT32_MAX, &contact->orders_version,
			      err));
	if (!client->card)
		return FL_OK;
	if (check_card(&client->kit, id, card, &why) == FL_OK) {
		contact->card = fl_strdup(card);
	} else if (contact->is_online) {
		fl_warn(client->observer, "%s: left out of a private run: %s", id, why.message);
		contact->is_online = false;
	}
	return FL_OK;
}

void fl_roster_free(struct fl_roster *roster)
{
	for (struct fl_contact *contact = STAILQ_FIRST(roster), *next; contact; contact = next) {
		next = STAILQ_NEXT(contact, all);
		free(contact->id);
		free(contact->keys);
		free(contact->card);
		free(contact);
	}
}

static bool has(const struct fl_names *names, const char *id)
{
	return fl_names_find(names, id) < names->count;
}

unsigned fl_contact_audiences(const struct fl_contact *contact, const struct fl_plan *plan)
{
	const char *id = contact->id;
	const bool is_member = !plan->sites.count || has(&plan->sites, id);
	const bool aggregates = plan->aggregators.count ? has(&plan->aggregators, id) : is_member;
	const bool reads = is_member || aggregates || has(&plan->results_to, id) ||
			   fl_text_is(plan->start, id);

	return (aggregates ? 1U << FL_FOR_AGGREGATORS : 0) | (reads ? 1U << FL_FOR_ALL : 0);
}

/* An option of the plan that a site of the first release would ignore or fail at, or NULL. */
static const char *newer_option(const struct fl_plan *plan)
{
	if (plan->is_secure)
		return "--secure";
	if (plan->signs)
		return "--sign";
	if (plan->recipe.method.rule->traits & FL_RULE_LORA)
		return "--op lora";
	if (plan->is_unattended)
		return "--unattended";
	if (plan->buffer)
		return "--workflow fedbuff";
	if (plan->select.task_time)
		return "--task-time";
	if (plan->recipe.plain.count && !plan->recipe.optimizer)
		return "--plain";
	if (plan->hooks[FL_HOOK_BEFORE])
		return "--before";
	return plan->recipe.choice.except.count ? "--except" : plan->params.size ? "--param" : NULL;
}

enum fl_code fl_contact_check(const struct fl_contact *site, const struct fl_plan *plan,
			      struct fl_error *err)
{
	const bool takes_part = !plan->sites.count || has(&plan->sites, site->id);

	if (plan->sites.count && takes_part && !plan->is_secure && site->keys &&
	    fl_text_ends(site->keys, FL_SECURE_ONLY))
		return fl_fail(
			err, FL_EDENIED,
			"%s takes part in secure runs only%s leave it out of --sites", site->id,
			plan->workflow == &fl_fedavg ? "; give --secure, or" :
						       ", which are all of the workflow fedavg;");
	if (plan->signs && takes_part && site->is_online && site->orders_version >= 2 &&
	    !site->has_kit)
		return fl_fail(
			err, FL_EUSAGE,
			"--sign: %s has no kit to sign with; give it one, or leave it out with --sites",
			site->id);
	if (!fl_contact_is_old(site) || !newer_option(plan) || !takes_part)
		return FL_OK;
	return fl_fail(
		err, FL_EUSAGE,
		"%s: the fl-site of %s, or the server, is too old for it; upgrade that, or leave the site out with --sites",
		newer_option(plan), site->id);
}
