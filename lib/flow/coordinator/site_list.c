#include "flow/coordinator/site_list.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/name_summary.h"

static enum fl_code take_row(struct fl_site_list *list, const struct fl_names *wanted, char *row,
			     struct fl_error *err)
{
	struct fl_record record;

	FL_TRY(fl_record_parse(&record, row, FL_FIELDS_MAX, err));

	const char *id = fl_record_get(&record, "id");

	if (!id || (wanted->count && fl_names_find(wanted, id) == wanted->count))
		return FL_OK;
	fl_buffer_add(&list->ids, id, strlen(id) + 1);
	if (!fl_text_is(fl_record_get(&record, "online"), "no"))
		fl_buffer_add(&list->online, id, strlen(id) + 1);
	return FL_OK;
}

enum fl_code fl_site_list_load(struct fl_site_list *list, struct fl_run *run,
			       const struct fl_names *wanted, struct fl_error *err)
{
	if (!run->runner->list_sites)
		return FL_OK;
	FL_TRY(run->runner->list_sites(run->runner, &list->rows, err));

	char *copy = fl_strdup(fl_buffer_text(&list->rows));
	enum fl_code code = FL_OK;

	for (char *rest = copy; rest && *rest && code == FL_OK;)
		code = take_row(list, wanted, strsep(&rest, "\n"), err);
	free(copy);
	return code;
}

void fl_site_list_free(struct fl_site_list *list)
{
	fl_buffer_free(&list->rows);
	fl_buffer_free(&list->ids);
	fl_buffer_free(&list->online);
}

enum fl_code fl_run_list_sites(struct fl_run *run, struct fl_buffer *ids, struct fl_error *err)
{
	const struct fl_names *sites = &run->plan->sites;
	struct fl_site_list list = { 0 };
	const enum fl_code code = sites->count ? FL_OK : fl_site_list_load(&list, run, sites, err);

	fl_buffer_add(ids, list.ids.data, list.ids.size);
	for (size_t i = 0; i < sites->count; i++)
		fl_buffer_add(ids, sites->items[i], strlen(sites->items[i]) + 1);
	fl_site_list_free(&list);
	return code;
}

/* Append `lead` and the sites that are not among `ids`, if there are any. */
static void put_absent(struct fl_buffer *text, const char *lead, const struct fl_names *sites,
		       const struct fl_buffer *ids)
{
	struct fl_name_summary summary = { text, lead };
	struct fl_names present = { 0 };

	fl_names_split(&present, ids);
	for (size_t i = 0; i < sites->count; i++)
		if (fl_names_find(&present, sites->items[i]) == present.count)
			fl_name_summary_add(&summary, sites->items[i]);
	fl_name_summary_end(&summary);
	free(present.items);
}

void fl_name_absent_sites(struct fl_error *err, const struct fl_names *sites,
			  const struct fl_buffer *online)
{
	struct fl_buffer text = { 0 };

	fl_buffer_add_text(&text, err->message);
	put_absent(&text, "; not connected: ", sites, online);
	fl_error_set(err, err->code, "%s", text.data);
	fl_buffer_free(&text);
}

void fl_run_show_wait(const struct fl_run *run, const struct fl_names *sites,
		      const struct fl_buffer *present)
{
	struct fl_buffer text = { 0 };

	if (run->runner->list_sites)
		put_absent(&text, "waiting for ", sites, present);
	fl_progress(run->observer, text.size ? text.data : "waiting for clients", run->record.done,
		    run->record.rounds);
	fl_buffer_free(&text);
}

enum fl_code fl_run_idle(struct fl_run *run, double until, struct fl_error *err)
{
	struct fl_result stray = { 0 };
	const enum fl_code code = run->runner->next(run->runner, until, &stray, err);

	fl_result_free(&stray);
	return code == FL_OK || code == FL_NO ? fl_run_check_stop(run, err) : code;
}

/* The pauses grow with the wait, so that they lengthen it by a fiftieth at most. */
enum fl_code fl_run_pause(struct fl_run *run, double began, double end, struct fl_error *err)
{
	const double now = run->runner->now(run->runner);

	return fl_run_idle(run, FL_MIN(now + 0.25 + (now - began) / 50, end), err);
}

/* FL_NO if the server has never seen one of them. */
static enum fl_code check_known(struct fl_run *run, const struct fl_names *sites,
				struct fl_error *err)
{
	struct fl_site_list list = { 0 };
	struct fl_names known = { 0 };
	const enum fl_code code = fl_site_list_load(&list, run, sites, err);

	fl_names_split(&known, &list.ids);
	if (known.count < sites->count)
		fl_run_show_wait(run, sites, &list.ids);
	free(known.items);
	fl_site_list_free(&list);
	return code == FL_OK && known.count < sites->count ? FL_NO : code;
}

enum fl_code fl_run_await_sites(struct fl_run *run, const struct fl_names *sites, double patience,
				struct fl_error *err)
{
	const double began = run->runner->now(run->runner);
	const double end = began + FL_MIN(patience, run->plan->wait - run->waited);
	enum fl_code code = FL_OK;

	while (run->runner->list_sites && (code = check_known(run, sites, err)) == FL_NO &&
	       run->runner->now(run->runner) < end)
		FL_TRY(fl_run_idle(run, FL_MIN(run->runner->now(run->runner) + 1, end), err));
	run->waited += run->runner->now(run->runner) - began;
	return code == FL_NO ? FL_OK : code;
}
