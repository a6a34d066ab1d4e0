/* The sites as a coordinator knows them. */
#pragma once
#include <sys/queue.h>

#include "flow/mailbox/mail_client.h"
#include "flow/workflow/plan.h"

struct fl_contact {
	char *id, *keys;
	char *card; /* Its certificate in a private run, or NULL if it has no usable one. */
	bool is_known; /* The server that we are connected to has listed it. */
	bool is_online, has_kit;
	uint64_t serial; /* The serial of its last orders. */
	uint64_t orders_version; /* The newest version of orders that it reads. */
	bool needs_orders;
	bool is_stalled; /* It waits for a model that another site is to send again. */
	struct fl_label resend; /* The model that it has been asked to send again, or empty. */
	struct fl_label lost; /* The last model that it could not send again. */
	struct fl_label held; /* Under --compress: the input of its last result, or empty. */
	uint32_t held_round;
	unsigned troubles; /* Bad exchanges since its last result. */
	STAILQ_ENTRY(fl_contact) all;
};

STAILQ_HEAD(fl_roster, fl_contact);

/* Find a site. One that is not in the roster is added, as unknown to the server. */
struct fl_contact *fl_roster_find(struct fl_roster *roster, const char *id);
/* Take in a kind=site line. The client has a kit only if the run is private. */
enum fl_code fl_roster_update(struct fl_roster *roster, const struct fl_record *line,
			      const struct fl_mail_client *client,
			      struct fl_error *err) FL_MUST_USE;
void fl_roster_free(struct fl_roster *roster);

/* A bit for each enum fl_audience that the plan puts the site in. */
unsigned fl_contact_audiences(const struct fl_contact *contact, const struct fl_plan *plan);
/* Refuse a plan that asks more of the site than it can do. */
enum fl_code fl_contact_check(const struct fl_contact *site, const struct fl_plan *plan,
			      struct fl_error *err) FL_MUST_USE;

/* Whether the site is online and reads only the first release's orders. */
static inline bool fl_contact_is_old(const struct fl_contact *site)
{
	return site->is_known && site->is_online && site->orders_version < 2;
}
