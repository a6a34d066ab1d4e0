#include "audit/summary.h"

#include <math.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "keys/certificate.h"
#include "state/entry.h"

struct participant {
	char site[FL_ID_MAX + 1]; /* First, so that the tree compares these structs as strings. */
	uint32_t rounds;
	double weight, epsilon, delta;
};

static int compare_sites(const void *a, const void *b)
{
	return fl_natural_compare(a, b);
}

void fl_participation_add(struct fl_participation *participation,
			  const struct fl_findings *findings)
{
	for (const struct fl_audited_update *update = findings->updates;
	     update && update < findings->updates + findings->update_count; update++) {
		participation->erased += !update->site;
		if (!update->site)
			continue;

		struct participant *added = fl_alloc(1, sizeof(*added));

		snprintf(added->site, sizeof(added->site), "%s", update->site);

		struct participant **found = tsearch(added, &participation->sites, compare_sites);

		fl_must(found);
		if (*found != added)
			free(added);
		(*found)->weight += update->weight;
		(*found)->delta = update->delta;
		/* One update that left without noise voids the site's guarantee. */
		if (!isnan((*found)->epsilon))
			(*found)->epsilon = update->epsilon;
		(*found)->rounds++;
	}
}

void fl_participation_free(struct fl_participation *participation)
{
	tdestroy(participation->sites, free);
}

FL_PRINTF(3, 4)
static void put_line(struct fl_buffer *text, const char *heading, const char *format, ...)
{
	char line[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	fl_text_make_printable(line);
	fl_buffer_printf(text, "%-13s%s\n", heading, line);
}

static const char *plural(size_t count)
{
	return count == 1 ? "" : "s";
}

static void put_participant(const void *node, VISIT order, void *text)
{
	const struct participant *site = *(const struct participant *const *)node;
	char budget[96] = "";

	if (order != postorder && order != leaf)
		return;
	if (!isnan(site->epsilon))
		snprintf(budget, sizeof(budget), ", own epsilon %.15g at delta %.15g",
			 site->epsilon, site->delta);
	put_line(text, "Took part", "%s: %u round%s, reporting a mean weight of %g%s", site->site,
		 site->rounds, plural(site->rounds), site->weight / site->rounds, budget);
}

static const char *describe_venue(const struct fl_statement *plan)
{
	if (fl_statement_has(plan, "secure", "yes"))
		return "at sites, which masked their updates, so that only each sum was seen";
	if (fl_statement_has(plan, "venue", "private"))
		return "at sites, with models sealed against the server";
	if (fl_statement_has(plan, "venue", "server"))
		return "at sites, with models that the server could read";
	return "on the coordinator's machine, so no client signed its receipts";
}

static void put_plan(struct fl_buffer *text, const struct fl_findings *findings)
{
	const struct fl_statement *plan = &findings->plan, *last = &findings->entry;
	char first_date[FL_DATE_SIZE], last_date[FL_DATE_SIZE];

	put_line(text, "Run", "%s: its history is whole, and every signature holds", findings->run);
	put_line(text, "Signed by", "%s", findings->admins.data);
	put_line(text, "Rounds", "%u, from %s to %s", fl_findings_round(findings),
		 fl_print_date(first_date, (time_t)fl_record_real(&plan->record, "time")),
		 fl_print_date(last_date, (time_t)fl_record_real(&last->record, "time")));
	put_line(text, "Workflow", "%s, %s", fl_statement_get(plan, "workflow"),
		 describe_venue(plan));
	put_line(text, "Rule", "%s",
		 *fl_statement_get(plan, "reduce") ? "a program of the coordinator's" :
						     fl_statement_get(plan, "rule"));
	if (findings->steered)
		put_line(text, "Rule",
			 "%u round%s had another clip or rate, which each entry states",
			 findings->steered, plural(findings->steered));
	if (*fl_statement_get(last, "epsilon"))
		put_line(text, "Privacy",
			 "epsilon %s at delta %s for each client, of a budget of %s",
			 fl_statement_get(last, "epsilon"), fl_statement_get(plan, "delta"),
			 fl_statement_get(plan, "budget"));
	else
		put_line(text, "Privacy", "the coordinator charged no privacy budget");
}

void fl_audit_put_summary(struct fl_buffer *text, const struct fl_findings *findings,
			  const struct fl_participation *participation,
			  const struct fl_site_copy *copy)
{
	const struct fl_audit_options *options = findings->options;

	if (text->size)
		fl_put_end(text);
	put_plan(text, findings);
	twalk_r(participation->sites, put_participant, text);
	if (participation->erased)
		put_line(text, "Took part", "clients that were erased since: %zu update%s",
			 participation->erased, plural(participation->erased));
	put_line(text, "Last model", "SHA-256 %s", fl_statement_get(&findings->entry, "result"));
	put_line(text, "Last entry", "SHA-256 %s", findings->entry.sha256);
	if (options->out)
		put_line(text, "Files", "those in %s that the history names are unchanged%s",
			 options->out, findings->gap.code == FL_EDATA ? ", but some are gone" : "");
	if (findings->best)
		put_line(text, "Best model", "%s; that choice is not signed", findings->best);
	if (options->recomputes)
		put_line(text, "Recomputed", "%u of %u rounds, to the same bytes",
			 findings->recomputed, fl_findings_round(findings));
	if (options->site)
		put_line(text, "Site's copy", "%s agrees: %u update%s counted, and %u did not",
			 options->site, copy->counted, plural(copy->counted), copy->uncounted);
	else
		put_line(
			text, "Site's copy",
			"none was given, so a history that its signer cut or rewrote would not show");
}
