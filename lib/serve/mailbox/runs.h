/* The runs that the server knows, with their letters and models. */
#pragma once
#include "serve/mailbox/mailboxes.h"

enum fl_code fl_runs_load(struct fl_mailboxes *mailboxes, struct fl_error *err) FL_MUST_USE;
/* Remove the item with this serial, and return its run. NULL if there is no such item. */
struct fl_mail_run *fl_runs_drop_item(struct fl_mailboxes *mailboxes, uint64_t serial);
void fl_runs_free(struct fl_mailboxes *mailboxes);
void fl_runs_put_status(const struct fl_mailboxes *mailboxes, struct fl_buffer *lines);

struct fl_mail_run *fl_run_new(struct fl_mailboxes *mailboxes, const char *name, uint64_t token);
struct fl_mail_run *fl_run_named(const struct fl_mailboxes *mailboxes, const char *name);
/* The item's run; NULL if there is none, or a run with another token has taken its name. */
struct fl_mail_run *fl_run_of(const struct fl_mailboxes *mailboxes,
			      const struct fl_mail_item *item);

/* These three queue disk jobs, which the caller awaits before it answers. Opening with a new token
 * drops all that the name held before. */
struct fl_mail_run *fl_run_open(struct fl_mail_peer *coordinator, const char *name, uint64_t token);
/* Drop unfinished uploads, shared letters, and each model that is neither in the list `kept` nor
 * enclosed. `spared` lists the checksums of the ids of sites whose models stay; with it, uploads
 * stay too. */
void fl_run_sweep(struct fl_mailboxes *mailboxes, struct fl_mail_run *run, const char *kept,
		  const char *spared);
/* Mark the run as ended, call fl_run_clear_ended, and tell the sites. */
void fl_run_end(struct fl_mail_peer *coordinator, bool keeps_models);

/* Drop each of the site's models that is not in the list `kept`. */
void fl_run_sweep_own(struct fl_mailboxes *mailboxes, struct fl_mail_run *run, const char *site,
		      const char *kept);
/* Drop all but the lasting letters, the models that they enclose, and any that the run keeps. */
void fl_run_clear_ended(struct fl_mailboxes *mailboxes, struct fl_mail_run *run);
void fl_run_announce_end(const struct fl_mailboxes *mailboxes, const struct fl_mail_run *run);
/* Drop the run and all its items. It must have no coordinator. `request` may be NULL. */
void fl_run_forget(struct fl_mailboxes *mailboxes, struct fl_mail_run *run,
		   struct fl_forget_request *request);
/* Drop what runs that have ended still hold for the site. */
void fl_runs_drop_mail_to(struct fl_mailboxes *mailboxes, const char *site);

/* The item that this one would replace, or NULL. */
struct fl_spooled_item *fl_run_find(const struct fl_mail_run *run, const struct fl_mail_item *item);
/* Whether a letter to the site encloses the model. A NULL `site` stands for any site. */
bool fl_run_encloses(const struct fl_mail_run *run, const char *site, const char *model);
/* Tell a letter's recipient that it has come, and for a shared letter the run's members too. */
void fl_run_announce_item(const struct fl_mailboxes *mailboxes, const struct fl_mail_run *run,
			  const struct fl_mail_item *item);
/* Take over an item whose file is in place, with any survey. */
void fl_run_add(struct fl_mailboxes *mailboxes, struct fl_mail_run *run, struct fl_mail_item *item,
		uint64_t payload_at, struct fl_survey *survey);
/* Queue the removal of an item's files. */
void fl_item_remove(struct fl_mailboxes *mailboxes, uint64_t serial, bool is_apart);
/* An item's file, that of a payload which lies apart, and the folder for a run's uploads. The
 * caller frees them. */
char *fl_item_path(const struct fl_mailboxes *mailboxes, uint64_t serial);
char *fl_payload_path(const struct fl_mailboxes *mailboxes, uint64_t serial);
char *fl_parts_path(const struct fl_mailboxes *mailboxes, uint64_t token);

/* Tell a new peer of each letter that waits for it, and a site of each run that has ended. */
void fl_runs_announce(struct fl_mail_peer *peer);
/* Drop the peer's letter with this serial, if it is still there. */
void fl_runs_acknowledge(struct fl_mail_peer *peer, uint64_t serial);
