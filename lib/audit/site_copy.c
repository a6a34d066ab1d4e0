#include "audit/site_copy.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"
#include "record/field.h"
#include "state/rounds.h"

#define FILE_MAX ((size_t)1 << 30)

static enum fl_code add(struct fl_site_copy *copy, struct fl_findings *findings,
			const struct fl_statement *statement, bool is_receipt, struct fl_error *err)
{
	struct fl_copied_statement item = { fl_round_number(fl_statement_get(statement, "round")),
					    .is_receipt = is_receipt };
	const struct fl_signer *signer;

	FL_TRY(fl_statement_verify(statement, &findings->signers,
				   is_receipt ? FL_ROLE_SITE : FL_ROLE_ADMIN, &signer, err));
	FL_TRY(fl_field_checksum(&statement->record, "token", FL_REQUIRED, &item.token, err));
	if (!copy->site && (is_receipt || fl_record_get(&statement->record, "site")))
		copy->site = fl_strdup(is_receipt ? signer->holder.name :
						    fl_record_get(&statement->record, "site"));
	memcpy(item.sha256, statement->sha256, sizeof(item.sha256));
	snprintf(item.seen, sizeof(item.seen), "%s",
		 is_receipt ? fl_statement_get(statement, "seen") : item.sha256);
	copy->items = fl_grow(copy->items, &copy->capacity, copy->count + 1, sizeof(item));
	copy->items[copy->count++] = item;
	return FL_OK;
}

/* The site wrote its receipts itself, so a bad one is a fault of the file. */
static enum fl_code load_line(struct fl_site_copy *copy, struct fl_findings *findings,
			      const char *line, size_t number, struct fl_error *err)
{
	const bool is_receipt = !fl_text_starts(line, "format=flpipe-entry ");
	struct fl_statement statement;
	enum fl_code code = fl_statement_parse(
		&statement, line, is_receipt ? &fl_receipt_format : &fl_entry_format, err);

	if (code == FL_OK)
		code = add(copy, findings, &statement, is_receipt, err);
	fl_statement_free(&statement);
	if (code == FL_OK)
		return FL_OK;
	if (is_receipt)
		return fl_fail_at(err, "%s:%zu", copy->path, number);
	fl_warn(findings->options->observer, "%s:%zu: this entry proves nothing: %s", copy->path,
		number, err->message);
	return FL_OK;
}

enum fl_code fl_site_copy_load(struct fl_site_copy *copy, struct fl_findings *findings,
			       struct fl_error *err)
{
	struct fl_buffer text = { 0 };
	size_t number = 0;

	copy->path = fl_format(FL_SITE_RECEIPTS, findings->options->site, findings->run);

	enum fl_code code = fl_read_file(copy->path, FILE_MAX, &text, err);

	for (char *rest = text.data; code == FL_OK && rest && strchr(rest, '\n');)
		code = load_line(copy, findings, strsep(&rest, "\n"), ++number, err);
	fl_buffer_free(&text);
	return code;
}

void fl_site_copy_free(struct fl_site_copy *copy)
{
	free(copy->path);
	free(copy->site);
	free(copy->items);
}

static bool mark_counted(struct fl_site_copy *copy, uint32_t round, const char *receipt)
{
	for (size_t i = 0; i < copy->count; i++)
		if (copy->items[i].round == round && fl_text_is(copy->items[i].sha256, receipt))
			return copy->items[i].has_counted = true;
	return false;
}

enum fl_code fl_site_copy_check_round(struct fl_site_copy *copy, const struct fl_findings *findings,
				      struct fl_error *err)
{
	const uint32_t round = fl_findings_round(findings);

	for (size_t i = 0; i < findings->update_count; i++) {
		const struct fl_audited_update *update = &findings->updates[i];

		if (update->site && !fl_text_is(update->site, copy->site))
			continue;
		if (mark_counted(copy, round, update->receipt))
			copy->counted++;
		else if (update->site)
			return fl_fail(
				err, FL_EDATA,
				"run %s: round %u: the history has a receipt of %s that %s lacks",
				findings->run, round, copy->site, copy->path);
	}
	return FL_OK;
}

/* Check the entry that an item shows the site to have seen. For a receipt that is the entry of the
 * round before, and for an entry it is that same entry. */
static enum fl_code check_seen(const struct fl_site_copy *copy,
			       const struct fl_copied_statement *item,
			       const struct fl_findings *findings, struct fl_error *err)
{
	const uint32_t round = item->round - item->is_receipt;

	if (round >= findings->count)
		return fl_fail(
			err, FL_EDATA,
			"run %s: the history was cut: it ends at round %u, but %s has seen round %u",
			findings->run, fl_findings_round(findings), copy->path, round);
	if (!fl_text_is(item->seen, findings->entries[round].sha256))
		return fl_fail(
			err, FL_EDATA,
			"run %s: round %u: the history was rewritten: %s has seen another entry",
			findings->run, round, copy->path);
	return FL_OK;
}

/* A site may have signed several receipts for a round. Whether this is the last of them, and none
 * has counted. */
static bool is_last_uncounted(const struct fl_site_copy *copy, size_t place)
{
	const struct fl_copied_statement *item = &copy->items[place];

	for (size_t i = 0; i < copy->count; i++)
		if (copy->items[i].is_receipt && copy->items[i].round == item->round &&
		    copy->items[i].token == item->token &&
		    (i > place || copy->items[i].has_counted))
			return false;
	return true;
}

enum fl_code fl_site_copy_check_rest(struct fl_site_copy *copy, const struct fl_findings *findings,
				     struct fl_error *err)
{
	const struct fl_observer *observer = findings->options->observer;
	uint64_t token = 0;
	size_t foreign = 0;

	fl_parse_checksum(fl_statement_get(&findings->plan, "token"), &token);
	for (size_t i = 0; i < copy->count; i++) {
		const struct fl_copied_statement *item = &copy->items[i];

		if (item->token != token) {
			foreign++;
			continue;
		}
		FL_TRY(check_seen(copy, item, findings, err));
		if (!item->is_receipt || item->has_counted || item->round >= findings->count ||
		    !is_last_uncounted(copy, i))
			continue;
		copy->uncounted++;
		fl_warn(observer, "run %s: round %u: %s sent an update that did not count",
			findings->run, item->round, copy->site);
	}
	if (foreign == copy->count)
		return fl_fail(
			err, FL_EDATA,
			"run %s: the history is not of the run of this name that %s has seen",
			findings->run, copy->path);
	if (foreign)
		fl_warn(observer, "%s: %zu of its lines are from other runs named %s", copy->path,
			foreign, findings->run);
	return FL_OK;
}
