#include "serve/mailbox/runs.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "serve/core/disk_queue.h"
#include "serve/mailbox/files.h"
#include "serve/mailbox/sites.h"

char *fl_item_path(const struct fl_office *office, uint64_t serial)
{
	char name[FL_NUMBER_SIZE];

	return fl_office_path(office, "items", fl_print_u64(name, serial));
}

char *fl_parts_path(const struct fl_office *office, uint64_t token)
{
	char name[FL_CHECKSUM_SIZE];

	return fl_office_path(office, "parts", fl_print_checksum(name, token));
}

struct fl_mail_run *fl_run_named(const struct fl_office *office, const char *name)
{
	struct fl_mail_run *run;

	STAILQ_FOREACH(run, &office->runs, all)
		if (fl_text_is(run->name, name))
			break;
	return run;
}

struct fl_mail_run *fl_run_of(const struct fl_office *office, const struct fl_mail_item *item)
{
	struct fl_mail_run *run = fl_run_named(office, item->run);

	return run && run->token == item->token ? run : NULL;
}

struct fl_held *fl_run_find(const struct fl_mail_run *run, const struct fl_mail_item *item)
{
	struct fl_held *held;

	STAILQ_FOREACH(held, &run->items, all)
		if (fl_mail_items_match(held->item, item))
			break;
	return held;
}

size_t fl_run_count_from(const struct fl_mail_run *run, const char *site, uint64_t *length)
{
	const struct fl_held *held;
	size_t count = 0;

	*length = 0;
	STAILQ_FOREACH(held, &run->items, all)
		if (fl_text_is(held->item->from, site)) {
			count++;
			*length += held->item->length;
		}
	return count;
}

/* A NULL `site` stands for any. */
bool fl_run_encloses(const struct fl_mail_run *run, const char *site, const char *model)
{
	const struct fl_held *held;

	STAILQ_FOREACH(held, &run->items, all)
		if (held->item->to && (!site || fl_text_is(held->item->to, site)) &&
		    fl_mail_lists(held->item->encloses, model))
			return true;
	return false;
}

static void unlist(struct fl_mail_run *run, struct fl_held *held)
{
	STAILQ_REMOVE(&run->items, held, fl_held, all);
	free(held->item);
	free(held);
}

static void drop(struct fl_office *office, struct fl_mail_run *run, struct fl_held *held)
{
	fl_chore_add(office, NULL, fl_chore_remove, fl_item_path(office, held->item->serial), NULL);
	unlist(run, held);
}

static void announce_letter(struct fl_visitor *visitor, const struct fl_mail_item *item)
{
	if (!visitor || !visitor->is_welcomed || item->is_model)
		return;

	struct fl_buffer *line = fl_visitor_line(visitor, "mail");

	fl_mail_item_put_address(line, item);
	fl_put_end(line);
}

/* Of two that match, the later one stays, whichever reached the disk first. */
void fl_run_add(struct fl_office *office, struct fl_mail_run *run, struct fl_mail_item *item,
		uint64_t payload_at)
{
	struct fl_held *other = fl_run_find(run, item), *held = fl_alloc(1, sizeof(*held));
	const struct fl_mail_site *site = item->to ? fl_site_named(office, item->to) : NULL;

	*held = (struct fl_held){ .item = item, .payload_at = payload_at };
	STAILQ_INSERT_TAIL(&run->items, held, all);
	if (site || !item->to)
		announce_letter(site ? site->visitor : run->coordinator, item);
	if (other)
		drop(office, run, other->item->serial < item->serial ? other : held);
}

static void drop_letters(struct fl_office *office, struct fl_mail_run *run, bool lasting_too)
{
	for (struct fl_held *held = STAILQ_FIRST(&run->items), *next; held; held = next) {
		next = STAILQ_NEXT(held, all);
		if (!held->item->is_model && (lasting_too || !held->item->is_lasting))
			drop(office, run, held);
	}
}

static void drop_parts(struct fl_office *office, uint64_t token)
{
	fl_chore_add(office, NULL, fl_chore_remove, fl_parts_path(office, token), NULL);
}

void fl_run_sweep(struct fl_office *office, struct fl_mail_run *run, const char *kept)
{
	for (struct fl_held *held = STAILQ_FIRST(&run->items), *next; held; held = next) {
		next = STAILQ_NEXT(held, all);
		if (held->item->is_model && !fl_mail_lists(kept, held->item->name) &&
		    !fl_run_encloses(run, NULL, held->item->name))
			drop(office, run, held);
	}
	drop_parts(office, run->token);
}

void fl_run_clear_ended(struct fl_office *office, struct fl_mail_run *run)
{
	drop_letters(office, run, false);
	if (run->keeps_models)
		drop_parts(office, run->token);
	else
		fl_run_sweep(office, run, NULL);
}

static void drop_all(struct fl_office *office, struct fl_mail_run *run)
{
	drop_letters(office, run, true);
	fl_run_sweep(office, run, NULL);
}

void fl_run_forget(struct fl_office *office, struct fl_mail_run *run, struct fl_forgetting *asker)
{
	drop_all(office, run);
	fl_chore_forget(office, fl_office_path(office, "runs", run->name), asker);
	fl_server_log_forgotten(office->server, "run", run->name);
	STAILQ_REMOVE(&office->runs, run, fl_mail_run, all);
	free(run->name);
	free(run);
}

void fl_runs_drop_owed(struct fl_office *office, const char *site)
{
	struct fl_mail_run *run;

	STAILQ_FOREACH(run, &office->runs, all) {
		if (!run->has_ended)
			continue;
		for (struct fl_held *held = STAILQ_FIRST(&run->items), *next; held; held = next) {
			next = STAILQ_NEXT(held, all);
			if (fl_text_is(held->item->to, site))
				drop(office, run, held);
		}
		fl_run_clear_ended(office, run);
	}
}

static void put_run(struct fl_buffer *line, const struct fl_mail_run *run)
{
	fl_put(line, "run", run->name);
	fl_put_checksum(line, "token", run->token);
	fl_put(line, "ended", run->has_ended ? "yes" : "no");
	if (run->has_ended && run->keeps_models)
		fl_put(line, "keep", "yes");
}

static void save(struct fl_visitor *coordinator, const struct fl_mail_run *run)
{
	struct fl_office *office = coordinator->office;
	struct fl_buffer line = { 0 };

	fl_put_format(&line, &fl_mail_format);
	put_run(&line, run);
	fl_put_end(&line);
	fl_chore_add(office, coordinator, fl_chore_write, fl_office_path(office, "runs", run->name),
		     line.data);
	put_run(fl_server_log_begin(office->server, "run"), run);
	fl_server_log_end(office->server);
}

struct fl_mail_run *fl_run_new(struct fl_office *office, const char *name, uint64_t token)
{
	struct fl_mail_run *run = fl_alloc(1, sizeof(*run));

	*run = (struct fl_mail_run){ .name = fl_strdup(name), .token = token };
	STAILQ_INIT(&run->items);
	STAILQ_INSERT_TAIL(&office->runs, run, all);
	return run;
}

struct fl_mail_run *fl_run_open(struct fl_visitor *coordinator, const char *name, uint64_t token)
{
	struct fl_office *office = coordinator->office;
	struct fl_mail_run *run = fl_run_named(office, name);

	if (!run)
		run = fl_run_new(office, name, token);

	const uint64_t old_token = run->token;

	run->token = token;
	run->has_ended = false;
	save(coordinator, run);
	if (token != old_token) {
		fl_chores_chain(office, true);
		drop_all(office, run);
		drop_parts(office, old_token);
		fl_chores_chain(office, false);
	}
	return run;
}

static void announce_end(struct fl_visitor *visitor, const struct fl_mail_run *run)
{
	if (!visitor || !visitor->is_welcomed)
		return;

	struct fl_buffer *line = fl_visitor_line(visitor, "ended");

	fl_put(line, "run", run->name);
	fl_put_u64(line, "serial", visitor->office->last_serial);
	fl_put_end(line);
}

void fl_run_announce_end(const struct fl_office *office, const struct fl_mail_run *run)
{
	const struct fl_mail_site *site;

	STAILQ_FOREACH(site, &office->sites, all)
		announce_end(site->visitor, run);
}

void fl_run_end(struct fl_visitor *coordinator, bool keeps_models)
{
	struct fl_office *office = coordinator->office;
	struct fl_mail_run *run = coordinator->run;

	run->has_ended = true;
	run->keeps_models = keeps_models;
	save(coordinator, run);
	fl_chores_chain(office, true);
	fl_run_clear_ended(office, run);
	fl_chores_chain(office, false);
	fl_run_announce_end(office, run);
}

static bool is_for(const struct fl_visitor *visitor, const struct fl_mail_run *run,
		   const struct fl_mail_item *item)
{
	return !item->is_model && (visitor->site || visitor->run == run) &&
	       fl_mail_same_party(item->to, fl_visitor_party(visitor));
}

void fl_runs_announce(struct fl_visitor *visitor)
{
	const struct fl_mail_run *run;
	const struct fl_held *held;

	STAILQ_FOREACH(run, &visitor->office->runs, all) {
		STAILQ_FOREACH(held, &run->items, all)
			if (is_for(visitor, run, held->item))
				announce_letter(visitor, held->item);
		if (visitor->site && run->has_ended)
			announce_end(visitor, run);
	}
}

void fl_runs_acknowledge(struct fl_visitor *visitor, uint64_t serial)
{
	struct fl_mail_run *run;
	struct fl_held *held;

	STAILQ_FOREACH(run, &visitor->office->runs, all)
		STAILQ_FOREACH(held, &run->items, all) {
			if (held->item->serial != serial || !is_for(visitor, run, held->item))
				continue;
			drop(visitor->office, run, held);
			run->used_at = fl_wall_clock();
			if (run->has_ended)
				fl_run_clear_ended(visitor->office, run);
			return;
		}
}

void fl_runs_free(struct fl_office *office)
{
	for (struct fl_mail_run *run = STAILQ_FIRST(&office->runs), *later; run; run = later) {
		later = STAILQ_NEXT(run, all);
		for (struct fl_held *held = STAILQ_FIRST(&run->items), *next; held; held = next) {
			next = STAILQ_NEXT(held, all);
			unlist(run, held);
		}
		free(run->name);
		free(run);
	}
}

void fl_runs_put_status(const struct fl_office *office, struct fl_buffer *lines)
{
	const struct fl_mail_run *run;
	const struct fl_held *held;

	STAILQ_FOREACH(run, &office->runs, all) {
		uint64_t letters = 0, models = 0, size = 0;

		STAILQ_FOREACH(held, &run->items, all) {
			++*(held->item->is_model ? &models : &letters);
			size += held->item->length;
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
		fl_put_end(lines);
	}
}
