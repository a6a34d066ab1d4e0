#include "serve/mailbox/sites.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "keys/certificate.h"
#include "record/field.h"
#include "select/site_row.h"
#include "serve/mailbox/files.h"

#define SITES_MAX 10000
#define WORDS_PAUSE 1.0 /* Seconds between writes of words, lest a fast run fill the state. */

struct fl_mail_site *fl_site_named(const struct fl_mailboxes *mailboxes, const char *id)
{
	struct fl_mail_site *site;

	STAILQ_FOREACH(site, &mailboxes->sites, all)
		if (fl_text_is(site->id, id))
			break;
	return site;
}

double fl_site_silence_limit(const struct fl_mail_site *site)
{
	return site->silence ? site->silence : site->mailboxes->server->options->silence;
}

static double silence_of(const struct fl_mail_site *site)
{
	return site->peer ? fl_mail_peer_silence(site->peer) :
			    fl_server_clock(site->mailboxes->server) - site->heard_at;
}

static void put_site(struct fl_buffer *line, const struct fl_mail_site *site)
{
	fl_put(line, "site", site->id);
	fl_put(line, "online", site->is_online ? "yes" : "no");
	if (*site->keys)
		fl_put(line, "keys", site->keys);
	if (*site->card)
		fl_put(line, "card", site->card);
	if (site->orders_version)
		fl_put_u64(line, "orders", site->orders_version);
}

static void announce(struct fl_mail_peer *coordinator, const struct fl_mail_site *site)
{
	if (!coordinator || !coordinator->is_open)
		return;

	struct fl_buffer *line = fl_mail_peer_line(coordinator, "site");

	put_site(line, site);
	fl_put_end(line);
}

void fl_sites_announce(struct fl_mail_peer *coordinator)
{
	const struct fl_mail_site *site;

	STAILQ_FOREACH(site, &coordinator->mailboxes->sites, all)
		announce(coordinator, site);
}

void fl_site_announce_return(const struct fl_mail_site *site)
{
	const struct fl_mail_run *run;
	const struct fl_spooled_item *entry;

	STAILQ_FOREACH(run, &site->mailboxes->runs, all) {
		STAILQ_FOREACH(entry, &run->items, all)
			if (fl_text_is(entry->item->to, site->id))
				break;
		if (entry || !run->coordinator || !run->coordinator->is_open)
			continue;

		struct fl_buffer *line = fl_mail_peer_line(run->coordinator, "site");

		put_site(line, site);
		fl_put(line, "returned", "yes");
		fl_put_end(line);
	}
}

static enum fl_code add_lines(struct fl_state *state, const char *lines, struct fl_error *err)
{
	FL_TRY(fl_state_begin(state, FL_STATE_CREATE, err));
	return fl_state_end(state, fl_state_add(state, lines, strlen(lines), err), err);
}

static enum fl_code add_to_state(const struct fl_disk_job *job, struct fl_error *err)
{
	return add_lines(FL_OWNER(job->queue, struct fl_mailboxes, disk)->state, job->text, err);
}

static void register_site(const struct fl_mail_site *site)
{
	struct fl_buffer row = { 0 };
	struct fl_error unused; /* The keys were checked when they came. */

	if (site->mailboxes->state &&
	    fl_gather_site(&row, site->id, site->keys, site->is_online, &unused) == FL_OK)
		fl_mailboxes_write(site->mailboxes, site->peer, add_to_state, NULL, row.data);
	else
		fl_buffer_free(&row);
}

/* The text of its file, which the caller frees. */
static char *describe(const struct fl_mail_site *site)
{
	struct fl_buffer line = { 0 };

	fl_put_format(&line, &fl_mail_format);
	put_site(&line, site);
	if (site->silence)
		fl_put_real(&line, "silence", site->silence);
	if (site->expires)
		fl_put_u64(&line, "expires", site->expires);
	fl_put_end(&line);
	return line.data;
}

static void save(struct fl_mail_site *site)
{
	struct fl_mailboxes *mailboxes = site->mailboxes;

	site->changed_at = fl_wall_clock();
	site->disk_failures = mailboxes->disk.failures;
	fl_mailboxes_write(mailboxes, site->peer, fl_disk_write,
			   fl_mail_path(mailboxes, "sites", site->id), describe(site));
}

static void publish(struct fl_mail_site *site)
{
	struct fl_mailboxes *mailboxes = site->mailboxes;
	const struct fl_mail_run *run;

	save(site);
	STAILQ_FOREACH(run, &mailboxes->runs, all)
		announce(run->coordinator, site);
	fl_server_log(mailboxes->server, site->is_online ? "online" : "offline", "site", site->id);
}

static void set_offline(struct fl_mail_site *site)
{
	site->is_online = false;
	publish(site);
	register_site(site);
}

static void on_watchdog(int fd, short what, void *context)
{
	struct fl_mail_site *site = context;
	const double left = fl_site_silence_limit(site) - silence_of(site);
	struct fl_error why;

	if (left > 0) {
		fl_event_after(site->watchdog, left);
		return;
	}
	fl_error_set(&why, FL_EUNREACHABLE, "nothing was heard for %gs",
		     fl_site_silence_limit(site));
	if (site->peer)
		fl_connection_end(site->peer->connection, &why);
	set_offline(site);
}

static struct fl_mail_site *add_site(struct fl_mailboxes *mailboxes, const char *id)
{
	struct fl_mail_site *site = fl_alloc(1, sizeof(*site));

	*site = (struct fl_mail_site){ .mailboxes = mailboxes,
				       .id = fl_strdup(id),
				       .keys = fl_strdup(""),
				       .card = fl_strdup("") };
	site->watchdog = fl_event_new(mailboxes->server->loop, -1, 0, on_watchdog, site);
	STAILQ_INSERT_TAIL(&mailboxes->sites, site, all);
	mailboxes->site_count++;
	return site;
}

/* What a site says of itself, on its first line or in its file. The strings are the line's. */
struct profile {
	const char *id, *keys, *card;
	double silence;
	uint64_t orders_version;
};

static enum fl_code parse_profile(struct profile *profile, const struct fl_record *line,
				  struct fl_error *err)
{
	const char *keys = fl_record_get(line, "keys"), *card = fl_record_get(line, "card");
	struct fl_buffer row = { 0 };

	*profile = (struct profile){ .keys = keys ? keys : "", .card = card ? card : "" };
	FL_TRY(fl_mail_name(line, "site", &profile->id, err));
	FL_TRY(fl_field_real(line, "silence", FL_OPTIONAL, &profile->silence, err));
	FL_TRY(fl_field_count(line, "orders", FL_OPTIONAL, UINT32_MAX, &profile->orders_version,
			      err));
	if (!profile->id)
		return fl_fail(err, FL_EDATA, "site= is missing");
	if (profile->silence &&
	    (profile->silence < FL_SILENCE_MIN || profile->silence > FL_SILENCE_MAX))
		return fl_fail(err, FL_EDATA, "silence= is not from 100ms to 365d");
	if (strlen(profile->card) > FL_CARD_MAX)
		return fl_fail(err, FL_EDATA, "card= is longer than %d bytes", FL_CARD_MAX);

	const enum fl_code code = fl_gather_site(&row, profile->id, profile->keys, true, err);

	fl_buffer_free(&row);
	return code;
}

static void apply_profile(struct fl_mail_site *site, const struct profile *profile, bool is_online)
{
	free(site->keys);
	free(site->card);
	site->keys = fl_strdup(profile->keys);
	site->card = fl_strdup(profile->card);
	site->silence = profile->silence;
	site->orders_version = profile->orders_version;
	site->is_online = is_online;
	site->heard_at = fl_server_clock(site->mailboxes->server);
	if (is_online)
		fl_event_after(site->watchdog, fl_site_silence_limit(site));
}

enum fl_code fl_site_connect(struct fl_mail_peer *peer, const struct fl_record *line,
			     struct fl_error *err)
{
	const struct fl_identity *identity = fl_connection_identity(peer->connection);
	struct fl_mailboxes *mailboxes = peer->mailboxes;
	struct profile profile;

	FL_TRY(parse_profile(&profile, line, err));

	struct fl_mail_site *site = fl_site_named(mailboxes, profile.id);

	if (!site && mailboxes->site_count >= SITES_MAX)
		return fl_fail(err, FL_ELATER,
			       "the server knows %d sites already; see fl-serve --forget",
			       SITES_MAX);
	if (!site)
		site = add_site(mailboxes, profile.id);

	char *before = describe(site), *after;

	apply_profile(site, &profile, true);
	site->expires = identity ? (uint64_t)identity->expires : 0;
	site->peer = peer;
	peer->site = site;
	if (!fl_text_is(before, after = describe(site)))
		publish(site);
	else if (site->disk_failures != mailboxes->disk.failures)
		save(site);
	register_site(site);
	free(before);
	free(after);
	return FL_OK;
}

void fl_site_disconnect(struct fl_mail_peer *peer)
{
	struct fl_mail_site *site = peer->site;

	if (site->peer != peer)
		return;
	site->heard_at = fl_server_clock(site->mailboxes->server) - fl_mail_peer_silence(peer);
	site->peer = NULL;
}

static void free_site(struct fl_mail_site *site)
{
	fl_event_free(site->watchdog);
	fl_word_free(&site->word);
	free(site->id);
	free(site->keys);
	free(site->card);
	free(site->part);
	free(site);
}

void fl_site_forget(struct fl_mail_site *site, struct fl_forget_request *request)
{
	struct fl_mailboxes *mailboxes = site->mailboxes;

	if (site->is_online)
		set_offline(site);
	if (site->part)
		fl_disk_queue_remove(&mailboxes->disk, fl_strdup(site->part), NULL);
	fl_disk_queue_remove(&mailboxes->disk, fl_mail_path(mailboxes, "sites", site->id), request);
	fl_server_log(mailboxes->server, "forgot", "site", site->id);
	STAILQ_REMOVE(&mailboxes->sites, site, fl_mail_site, all);
	mailboxes->site_count--;
	free_site(site);
}

static void note_words(int fd, short what, void *context)
{
	struct fl_mailboxes *mailboxes = context;
	struct fl_buffer lines = { 0 };
	struct fl_mail_site *site;

	STAILQ_FOREACH(site, &mailboxes->sites, all) {
		if (!site->has_new_word || !mailboxes->state)
			continue;

		char *name = fl_format("site %s", site->id);

		fl_put(&lines, "@", "note");
		fl_put(&lines, "name", name);
		fl_word_put(&lines, &site->word);
		fl_put_end(&lines);
		site->has_new_word = false;
		free(name);
	}
	if (lines.data)
		fl_mailboxes_write(mailboxes, NULL, add_to_state, NULL, lines.data);
}

enum fl_code fl_site_hear(struct fl_mail_site *site, const struct fl_record *line,
			  struct fl_error *err)
{
	struct event *soon = site->mailboxes->note_words;

	FL_TRY(fl_word_hear(&site->word, line, &site->has_new_word, err));
	if (site->has_new_word && !evtimer_pending(soon, NULL))
		fl_event_after(soon, WORDS_PAUSE);
	return FL_OK;
}

/* A site that was online gets its full time again: the server's downtime is not its silence. */
static enum fl_code load_site(struct fl_mailboxes *mailboxes, const struct fl_mail_file *file,
			      struct fl_error *err)
{
	struct profile profile;
	uint64_t expires = 0;

	FL_TRY(parse_profile(&profile, &file->line, err));
	FL_TRY(fl_field_count(&file->line, "expires", FL_OPTIONAL, INT64_MAX, &expires, err));
	FL_TRY(fl_mail_check_path(file, fl_mail_path(mailboxes, "sites", profile.id), err));

	struct fl_mail_site *site = add_site(mailboxes, profile.id);

	apply_profile(site, &profile, fl_field_yes(&file->line, "online"));
	site->changed_at = file->changed_at;
	site->expires = expires;
	return FL_OK;
}

enum fl_code fl_sites_open(struct fl_mailboxes *mailboxes, struct fl_error *err)
{
	const struct fl_serve_options *options = mailboxes->server->options;

	mailboxes->note_words = fl_event_new(mailboxes->server->loop, -1, 0, note_words, mailboxes);
	if (options->state) {
		mailboxes->state =
			fl_state_new(options->state, options->no_sync ? FL_STATE_NO_SYNC : 0);
		FL_TRY(add_lines(mailboxes->state, "", err)); /* Find a bad state at start-up. */
	}
	return fl_mail_load(mailboxes, "sites", load_site, err);
}

/* With a temporary spool, sites go offline here, since no later server would time them out. */
void fl_sites_stop(struct fl_mailboxes *mailboxes)
{
	struct fl_mail_site *site;

	note_words(-1, 0, mailboxes);
	STAILQ_FOREACH(site, &mailboxes->sites, all)
		if (mailboxes->server->spool.is_temporary && site->is_online) {
			site->is_online = false;
			register_site(site);
		}
}

void fl_sites_free(struct fl_mailboxes *mailboxes)
{
	for (struct fl_mail_site *site = STAILQ_FIRST(&mailboxes->sites), *next; site;
	     site = next) {
		next = STAILQ_NEXT(site, all);
		free_site(site);
	}
	fl_event_free(mailboxes->note_words);
	fl_state_free(mailboxes->state);
}

void fl_sites_put_status(const struct fl_mailboxes *mailboxes, struct fl_buffer *lines)
{
	const struct fl_mail_site *site;

	STAILQ_FOREACH(site, &mailboxes->sites, all) {
		fl_put(lines, "kind", "site");
		fl_put(lines, "id", site->id);
		fl_put(lines, "online", site->is_online ? "yes" : "no");
		fl_put(lines, "connected", site->peer ? "yes" : "no");
		fl_put_real(lines, "silent", round(silence_of(site) * 1000) / 1000);
		fl_word_put(lines, &site->word);
		fl_put_expiry(lines, (time_t)site->expires);
		fl_put_end(lines);
	}
}
