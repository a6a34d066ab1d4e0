#include "serve/mailbox/runs.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "keys/certificate.h"
#include "serve/mailbox/files.h"
#include "serve/mailbox/sites.h"

char *fl_item_path(const struct fl_mailboxes *mailboxes, uint64_t serial)
{
	char name[FL_NUMBER_SIZE];

	return fl_mail_path(mailboxes, "items", fl_print_u64(name, serial));
}

char *fl_payload_path(const struct fl_mailboxes *mailboxes, uint64_t serial)
{
	char name[FL_NUMBER_SIZE];

	return fl_mail_path(mailboxes, FL_PAYLOADS_FOLDER, fl_print_u64(name, serial));
}

void fl_item_remove(struct fl_mailboxes *mailboxes, uint64_t serial, bool is_apart)
{
	fl_disk_queue_remove(&mailboxes->disk, fl_item_path(mailboxes, serial), NULL);
	if (is_apart)
		fl_disk_queue_remove(&mailboxes->disk, fl_payload_path(mailboxes, serial), NULL);
}

char *fl_parts_path(const struct fl_mailboxes *mailboxes, uint64_t token)
{
	char name[FL_CHECKSUM_SIZE];

	return fl_mail_path(mailboxes, "parts", fl_print_checksum(name, token));
}

struct fl_mail_run *fl_run_named(const struct fl_mailboxes *mailboxes, const char *name)
{
	struct fl_mail_run *run;

	STAILQ_FOREACH(run, &mailboxes->runs, all)
		if (fl_text_is(run->name, name))
			break;
	return run;
}

struct fl_mail_run *fl_run_of(const struct fl_mailboxes *mailboxes, const struct fl_mail_item *item)
{
	struct fl_mail_run *run = fl_run_named(mailboxes, item->run);

	return run && run->token == item->token ? run : NULL;
}

static int by_address(const void *a, const void *b)
{
	return fl_mail_items_compare(((const struct fl_spooled_item *)a)->item,
				     ((const struct fl_spooled_item *)b)->item);
}

struct fl_spooled_item *fl_run_find(const struct fl_mail_run *run, const struct fl_mail_item *item)
{
	struct fl_spooled_item *const *found =
		tfind(&(struct fl_spooled_item){ (struct fl_mail_item *)item }, &run->by_address,
		      by_address);

	return found ? *found : NULL;
}

bool fl_run_encloses(const struct fl_mail_run *run, const char *site, const char *model)
{
	const struct fl_spooled_item *entry;

	STAILQ_FOREACH(entry, &run->items, all)
		if (entry->item->to && (!site || fl_text_is(entry->item->to, site)) &&
		    fl_mail_list_has(entry->item->encloses, model))
			return true;
	return false;
}

static void unlist(struct fl_mail_run *run, struct fl_spooled_item *entry)
{
	tdelete(entry, &run->by_address, by_address);
	STAILQ_REMOVE(&run->items, entry, fl_spooled_item, all);
	fl_survey_free(entry->survey);
	free(entry->item);
	free(entry);
}

static void drop(struct fl_mailboxes *mailboxes, struct fl_mail_run *run,
		 struct fl_spooled_item *entry)
{
	fl_item_remove(mailboxes, entry->item->serial, !entry->payload_at);
	unlist(run, entry);
}

static void announce_letter(struct fl_mail_peer *peer, const struct fl_mail_item *item)
{
	if (!peer || !peer->is_open || item->is_model)
		return;

	struct fl_buffer *line = fl_mail_peer_line(peer, "mail");

	fl_mail_item_put_address(line, item);
	fl_put_end(line);
}

static void announce_to_members(const struct fl_mailboxes *mailboxes, const struct fl_mail_run *run,
				const struct fl_mail_item *item)
{
	const struct fl_spooled_item *entry;

	STAILQ_FOREACH(entry, &run->items, all) {
		const struct fl_mail_site *site =
			fl_mail_list_has(entry->item->encloses, FL_ALL_MODELS) ?
				fl_site_named(mailboxes, entry->item->to) :
				NULL;

		announce_letter(site ? site->peer : NULL, item);
	}
}

void fl_run_announce_item(const struct fl_mailboxes *mailboxes, const struct fl_mail_run *run,
			  const struct fl_mail_item *item)
{
	const struct fl_mail_site *site = item->to ? fl_site_named(mailboxes, item->to) : NULL;

	if (site || !item->to)
		announce_letter(site ? site->peer : run->coordinator, item);
	if (item->is_shared)
		announce_to_members(mailboxes, run, item);
}

/* Of two matching items, the one with the higher serial stays, whichever reached the disk first. */
void fl_run_add(struct fl_mailboxes *mailboxes, struct fl_mail_run *run, struct fl_mail_item *item,
		uint64_t payload_at, struct fl_survey *survey)
{
	struct fl_spooled_item *other = fl_run_find(run, item);

	if (other && other->item->serial >= item->serial) {
		fl_item_remove(mailboxes, item->serial, !payload_at);
		fl_survey_free(survey);
		free(item);
		return;
	}
	if (other)
		drop(mailboxes, run, other);

	struct fl_spooled_item *entry = fl_alloc(1, sizeof(*entry));

	*entry = (struct fl_spooled_item){ item, payload_at, survey };
	STAILQ_INSERT_TAIL(&run->items, entry, all);
	if (!tsearch(entry, &run->by_address, by_address))
		fl_out_of_memory();
}

static void drop_letters(struct fl_mailboxes *mailboxes, struct fl_mail_run *run, bool lasting_too)
{
	for (struct fl_spooled_item *entry = STAILQ_FIRST(&run->items), *next; entry;
	     entry = next) {
		next = STAILQ_NEXT(entry, all);
		if (!entry->item->is_model && (lasting_too || !entry->item->is_lasting))
			drop(mailboxes, run, entry);
	}
}

static void drop_parts(struct fl_mailboxes *mailboxes, uint64_t token)
{
	fl_disk_queue_remove(&mailboxes->disk, fl_parts_path(mailboxes, token), NULL);
}

static bool is_spared(const char *spared, const char *site)
{
	char checksum[FL_CHECKSUM_SIZE];

	return site && fl_mail_list_has(spared, fl_print_checksum(checksum, fl_hash_text(site)));
}

void fl_run_sweep(struct fl_mailboxes *mailboxes, struct fl_mail_run *run, const char *kept,
		  const char *spared)
{
	for (struct fl_spooled_item *entry = STAILQ_FIRST(&run->items), *next; entry;
	     entry = next) {
		next = STAILQ_NEXT(entry, all);
		if (entry->item->is_shared ||
		    (entry->item->is_model && !fl_mail_list_has(kept, entry->item->name) &&
		     !is_spared(spared, entry->item->from) &&
		     !fl_run_encloses(run, NULL, entry->item->name)))
			drop(mailboxes, run, entry);
	}
	if (!spared)
		drop_parts(mailboxes, run->token);
}

void fl_run_sweep_own(struct fl_mailboxes *mailboxes, struct fl_mail_run *run, const char *site,
		      const char *kept)
{
	for (struct fl_spooled_item *entry = STAILQ_FIRST(&run->items), *next; entry;
	     entry = next) {
		next = STAILQ_NEXT(entry, all);
		if (entry->item->is_model && fl_text_is(entry->item->from, site) &&
		    !fl_mail_list_has(kept, entry->item->name))
			drop(mailboxes, run, entry);
	}
}

void fl_run_clear_ended(struct fl_mailboxes *mailboxes, struct fl_mail_run *run)
{
	drop_letters(mailboxes, run, false);
	if (run->keeps_models)
		drop_parts(mailboxes, run->token);
	else
		fl_run_sweep(mailboxes, run, NULL, NULL);
}

static void drop_all(struct fl_mailboxes *mailboxes, struct fl_mail_run *run)
{
	drop_letters(mailboxes, run, true);
	fl_run_sweep(mailboxes, run, NULL, NULL);
}

void fl_run_forget(struct fl_mailboxes *mailboxes, struct fl_mail_run *run,
		   struct fl_forget_request *request)
{
	drop_all(mailboxes, run);
	fl_disk_queue_remove(&mailboxes->disk, fl_mail_path(mailboxes, "runs", run->name), request);
	fl_server_log(mailboxes->server, "forgot", "run", run->name);
	STAILQ_REMOVE(&mailboxes->runs, run, fl_mail_run, all);
	free(run->name);
	free(run);
}

void fl_runs_drop_mail_to(struct fl_mailboxes *mailboxes, const char *site)
{
	struct fl_mail_run *run;

	STAILQ_FOREACH(run, &mailboxes->runs, all) {
		if (!run->has_ended)
			continue;
		for (struct fl_spooled_item *entry = STAILQ_FIRST(&run->items), *next; entry;
		     entry = next) {
			next = STAILQ_NEXT(entry, all);
			if (fl_text_is(entry->item->to, site))
				drop(mailboxes, run, entry);
		}
		fl_run_clear_ended(mailboxes, run);
	}
}

static void put_run(struct fl_buffer *line, const struct fl_mail_run *run)
{
	fl_put(line, "run", run->name);
	fl_put_checksum(line, "token", run->token);
	fl_put(line, "ended", run->has_ended ? "yes" : "no");
	if (run->has_ended && run->keeps_models)
		fl_put(line, "keep", "yes");
	if (run->admin[0])
		fl_put(line, "admin", run->admin);
}

static void save(struct fl_mail_peer *coordinator, const struct fl_mail_run *run)
{
	struct fl_mailboxes *mailboxes = coordinator->mailboxes;
	struct fl_buffer line = { 0 };

	fl_put_format(&line, &fl_mail_format);
	put_run(&line, run);
	if (run->expires)
		fl_put_u64(&line, "expires", run->expires);
	fl_put_end(&line);
	fl_mailboxes_write(mailboxes, coordinator, fl_disk_write,
			   fl_mail_path(mailboxes, "runs", run->name), line.data);
	put_run(fl_server_log_begin(mailboxes->server, "run"), run);
	fl_server_log_end(mailboxes->server);
}

struct fl_mail_run *fl_run_new(struct fl_mailboxes *mailboxes, const char *name, uint64_t token)
{
	struct fl_mail_run *run = fl_alloc(1, sizeof(*run));

	*run = (struct fl_mail_run){ .name = fl_strdup(name), .token = token };
	STAILQ_INIT(&run->items);
	STAILQ_INSERT_TAIL(&mailboxes->runs, run, all);
	return run;
}

struct fl_mail_run *fl_run_open(struct fl_mail_peer *coordinator, const char *name, uint64_t token)
{
	struct fl_mailboxes *mailboxes = coordinator->mailboxes;
	const struct fl_identity *admin = fl_connection_identity(coordinator->connection);
	struct fl_mail_run *run = fl_run_named(mailboxes, name);

	if (!run)
		run = fl_run_new(mailboxes, name, token);

	const uint64_t old_token = run->token;

	run->token = token;
	run->has_ended = false;
	snprintf(run->admin, sizeof(run->admin), "%s", admin ? admin->name : "");
	run->expires = admin ? (uint64_t)admin->expires : 0;
	save(coordinator, run);
	/* The removals are chained, so the old items stay on disk unless the run's new file was
	 * written. */
	if (token != old_token) {
		mailboxes->disk.is_chaining = true;
		drop_all(mailboxes, run);
		drop_parts(mailboxes, old_token);
		mailboxes->disk.is_chaining = false;
	}
	return run;
}

static void announce_end(struct fl_mail_peer *peer, const struct fl_mail_run *run)
{
	if (!peer || !peer->is_open)
		return;

	struct fl_buffer *line = fl_mail_peer_line(peer, "ended");

	fl_put(line, "run", run->name);
	fl_put_u64(line, "serial", peer->mailboxes->last_serial);
	fl_put_end(line);
}

void fl_run_announce_end(const struct fl_mailboxes *mailboxes, const struct fl_mail_run *run)
{
	const struct fl_mail_site *site;

	STAILQ_FOREACH(site, &mailboxes->sites, all)
		announce_end(site->peer, run);
}

void fl_run_end(struct fl_mail_peer *coordinator, bool keeps_models)
{
	struct fl_mailboxes *mailboxes = coordinator->mailboxes;
	struct fl_mail_run *run = coordinator->run;

	run->has_ended = true;
	run->keeps_models = keeps_models;
	save(coordinator, run);
	mailboxes->disk.is_chaining = true;
	fl_run_clear_ended(mailboxes, run);
	mailboxes->disk.is_chaining = false;
	fl_run_announce_end(mailboxes, run);
}

static bool is_for(const struct fl_mail_peer *peer, const struct fl_mail_run *run,
		   const struct fl_mail_item *item)
{
	return !item->is_model && !item->is_shared && (peer->site || peer->run == run) &&
	       fl_mail_same_party(item->to, fl_mail_peer_site_id(peer));
}

void fl_runs_announce(struct fl_mail_peer *peer)
{
	const struct fl_mail_run *run;
	const struct fl_spooled_item *entry;

	STAILQ_FOREACH(run, &peer->mailboxes->runs, all) {
		STAILQ_FOREACH(entry, &run->items, all)
			if (is_for(peer, run, entry->item))
				announce_letter(peer, entry->item);
		if (peer->site && run->has_ended)
			announce_end(peer, run);
	}
}

void fl_runs_acknowledge(struct fl_mail_peer *peer, uint64_t serial)
{
	struct fl_mail_run *run;
	struct fl_spooled_item *entry;

	STAILQ_FOREACH(run, &peer->mailboxes->runs, all)
		STAILQ_FOREACH(entry, &run->items, all) {
			if (entry->item->serial != serial || !is_for(peer, run, entry->item))
				continue;
			drop(peer->mailboxes, run, entry);
			run->used_at = fl_wall_clock();
			if (run->has_ended)
				fl_run_clear_ended(peer->mailboxes, run);
			return;
		}
}

struct fl_mail_run *fl_runs_drop_item(struct fl_mailboxes *mailboxes, uint64_t serial)
{
	struct fl_mail_run *run;
	struct fl_spooled_item *entry;

	STAILQ_FOREACH(run, &mailboxes->runs, all)
		STAILQ_FOREACH(entry, &run->items, all)
			if (entry->item->serial == serial) {
				drop(mailboxes, run, entry);
				return run;
			}
	return NULL;
}

void fl_runs_free(struct fl_mailboxes *mailboxes)
{
	for (struct fl_mail_run *run = STAILQ_FIRST(&mailboxes->runs), *later; run; run = later) {
		later = STAILQ_NEXT(run, all);
		for (struct fl_spooled_item *entry = STAILQ_FIRST(&run->items), *next; entry;
		     entry = next) {
			next = STAILQ_NEXT(entry, all);
			unlist(run, entry);
		}
		free(run->name);
		free(run);
	}
}

void fl_runs_put_status(const struct fl_mailboxes *mailboxes, struct fl_buffer *lines)
{
	const struct fl_mail_run *run;
	const struct fl_spooled_item *entry;

	STAILQ_FOREACH(run, &mailboxes->runs, all) {
		uint64_t letters = 0, models = 0, size = 0;

		STAILQ_FOREACH(entry, &run->items, all) {
			++*(entry->item->is_model ? &models : &letters);
			size += entry->item->length;
		}
		fl_put(lines, "kind", "run");
		fl_put(lines, "run", run->name);
		fl_put(lines, "state",
		       run->has_ended	? "ended" :
		       run->coordinator ? "open" :
					  "paused");
		fl_put_u64(lines, "letters", letters);
		fl_put_u64(lines, "models", models);
		fl_put_u64(lines, "length", size);
		fl_put_expiry(lines, (time_t)run->expires);
		if (run->admin[0])
			fl_put(lines, "admin", run->admin);
		fl_put_end(lines);
	}
}
