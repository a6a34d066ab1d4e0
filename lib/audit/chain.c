#include "audit/chain.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/number.h"
#include "keys/certificate.h"
#include "net/mail_item.h"
#include "state/entry.h"

/* A receipt that has come since the last entry. */
struct pending_receipt {
	char sha256[FL_DIGEST_TEXT_SIZE]; /* First, so that strcmp compares these structs. */
	char *line; /* NULL if it was erased. */
};

struct chain {
	struct fl_findings *findings;
	struct fl_buffer entry_start, receipt_start; /* What the run's lines begin with. */
	struct pending_receipt *receipts;
	size_t count, capacity;
	fl_entry_visitor *visit;
	void *context;
	/* The visitor's own error, kept because fl_log_scan would blame it on a line of the
	 * state. */
	struct fl_error visitors_fault;
};

static double time_of(const struct fl_statement *entry)
{
	return fl_stored_real(fl_statement_get(entry, "time"));
}

/* Verify the statement. Its signer's kit must have been valid at some time between the entry
 * `since` and the newest entry. */
static enum fl_code check_signer(struct fl_findings *findings, struct fl_statement *statement,
				 enum fl_role role, const struct fl_statement *since,
				 const char **name, struct fl_error *err)
{
	const char *card = fl_history_card(&findings->state->tables,
					   fl_statement_get(statement, "certificate"));
	const struct fl_signer *signer;
	char date[FL_DATE_SIZE];

	if (card)
		fl_record_set(&statement->record, "card", card);
	FL_TRY(fl_statement_verify(statement, &findings->signers, role, &signer, err));
	*name = signer->holder.name;

	const time_t end = fl_certificate_last_valid(signer->certificate, findings->revoked);

	if (time_of(since) < (double)end + 1 &&
	    time_of(&findings->entry) >= (double)fl_certificate_start(signer->certificate))
		return FL_OK;
	return fl_fail(err, FL_EDATA, "the kit of %s was not valid at %s", *name,
		       fl_print_date(date, (time_t)time_of(&findings->entry)));
}

static enum fl_code expect(const struct fl_statement *statement, const char *key,
			   const char *wanted, const char *fault, struct fl_error *err)
{
	return fl_statement_has(statement, key, wanted) ? FL_OK :
							  fl_fail(err, FL_EDATA, "%s", fault);
}

/* `base` is the model that the site must have begun with, or NULL if only an erased receipt named
 * it. */
static enum fl_code check_receipt(struct fl_findings *findings, struct fl_statement *receipt,
				  const char *base, struct fl_error *err)
{
	const struct fl_statement *plan = &findings->plan;
	const char *signer;

	if (fl_statement_has(plan, "venue", "server") ||
	    fl_statement_has(plan, "venue", "private")) {
		FL_TRY(check_signer(findings, receipt, FL_ROLE_SITE, &findings->previous, &signer,
				    err));
		if (!fl_statement_has(receipt, "id", signer))
			return fl_fail(err, FL_EDATA, "it is signed by %s", signer);
	}
	FL_TRY(expect(receipt, "token", fl_statement_get(plan, "token"), "it is from another run",
		      err));
	FL_TRY(expect(receipt, "seen", findings->previous.sha256,
		      "the site had seen another history", err));
	return base ? expect(receipt, "base", base, "the site began with another model", err) :
		      FL_OK;
}

static enum fl_code add_update(struct fl_findings *findings, const struct pending_receipt *found,
			       const char *base, struct fl_error *err)
{
	struct fl_audited_update *update = &findings->updates[findings->update_count++];
	struct fl_statement receipt;

	memcpy(update->receipt, found->sha256, sizeof(update->receipt));
	if (!found->line)
		return FL_OK;

	enum fl_code code = fl_statement_parse(&receipt, found->line, &fl_receipt_format, err);

	update->site = fl_strdup(fl_statement_get(&receipt, "id"));
	update->weight = fl_stored_real(fl_statement_get(&receipt, "weight"));
	update->epsilon = fl_stored_real(fl_statement_get(&receipt, "epsilon"));
	update->delta = fl_stored_real(fl_statement_get(&receipt, "delta"));
	snprintf(update->sha256, sizeof(update->sha256), "%s",
		 fl_statement_get(&receipt, "update"));
	if (code == FL_OK)
		code = check_receipt(findings, &receipt, base, err);
	fl_statement_free(&receipt);
	return code == FL_OK ? FL_OK : fl_fail_at(err, "the receipt of %s", update->site);
}

static int compare_receipts(const void *a, const void *b)
{
	return strncmp(a, b, FL_DIGEST_TEXT_SIZE - 1);
}

static enum fl_code check_distinct(const struct fl_findings *findings, struct fl_error *err)
{
	const char **sites = fl_alloc(findings->update_count, sizeof(*sites));
	enum fl_code code = FL_OK;
	size_t count = 0;

	for (size_t i = 0; i < findings->update_count; i++)
		if (findings->updates[i].site)
			sites[count++] = findings->updates[i].site;
	qsort(sites, count, sizeof(*sites), fl_text_compare);
	for (size_t i = 1; i < count && code == FL_OK; i++)
		if (fl_text_is(sites[i - 1], sites[i]))
			code = fl_fail(err, FL_EDATA, "%s counts twice", sites[i]);
	free(sites);
	return code;
}

/* In a cyclic round each site begins with the update before its own, and the last is the result. */
static enum fl_code check_list(struct chain *chain, const char *list, struct fl_error *err)
{
	struct fl_findings *findings = chain->findings;
	const bool is_serial = fl_statement_has(&findings->plan, "workflow", "cyclic");
	const char *base = fl_statement_get(&findings->entry, "base");
	const size_t count = strlen(list) / FL_DIGEST_TEXT_SIZE;
	char sha256[FL_DIGEST_TEXT_SIZE];

	FL_TRY(expect(&findings->entry, "list", fl_print_sha256(sha256, list, strlen(list)),
		      "the entry's list of receipts was changed", err));
	findings->updates = fl_alloc(count, sizeof(*findings->updates));
	for (size_t i = 0; i < count; i++) {
		const struct pending_receipt *found =
			bsearch(list + i * FL_DIGEST_TEXT_SIZE, chain->receipts, chain->count,
				sizeof(*found), compare_receipts);

		if (!found)
			return fl_fail(err, FL_EDATA,
				       "receipt %zu of its %zu is missing or was changed", i + 1,
				       count);
		FL_TRY(add_update(findings, found, base, err));
		if (is_serial)
			base = found->line ? findings->updates[i].sha256 : NULL;
	}
	return is_serial && base ? expect(&findings->entry, "result", base,
					  "the result is not the last site's update", err) :
				   FL_OK;
}

static enum fl_code check_receipts(struct chain *chain, struct fl_error *err)
{
	const char *list = fl_record_get(&chain->findings->entry.record, "receipts");

	qsort(chain->receipts, chain->count, sizeof(*chain->receipts), compare_receipts);
	for (size_t i = 1; i < chain->count; i++)
		if (!compare_receipts(&chain->receipts[i - 1], &chain->receipts[i]))
			return fl_fail(err, FL_EDATA, "a receipt is repeated");
	FL_TRY(check_list(chain, list ? list : "", err));
	return check_distinct(chain->findings, err);
}

/* Append the entry's rule without what a hook or a budget may change from round to round. */
static enum fl_code put_fixed_rule(struct fl_buffer *line, const struct fl_statement *entry,
				   struct fl_error *err)
{
	char *text = fl_strdup(fl_statement_get(entry, "rule"));
	struct fl_record rule;
	const enum fl_code code = fl_record_parse(&rule, text, FL_FIELDS_MAX, err);

	if (code == FL_OK) {
		fl_record_remove(&rule, "clip");
		fl_record_remove(&rule, "rate");
		fl_put_record(line, &rule);
	}
	free(text);
	return code;
}

static enum fl_code check_rule(struct fl_findings *findings, struct fl_error *err)
{
	struct fl_buffer planned = { 0 }, used = { 0 };
	enum fl_code code = put_fixed_rule(&planned, &findings->plan, err);

	if (code == FL_OK)
		code = put_fixed_rule(&used, &findings->entry, err);
	if (code == FL_OK && !fl_text_is(planned.data, used.data))
		code = fl_fail(err, FL_EDATA, "its rule is not the plan's, but %s",
			       fl_buffer_text(&used));
	findings->steered += !fl_statement_has(&findings->entry, "rule",
					       fl_statement_get(&findings->plan, "rule"));
	fl_buffer_free(&planned);
	fl_buffer_free(&used);
	return code;
}

static enum fl_code check_entry(struct fl_findings *findings, struct fl_error *err)
{
	struct fl_statement *entry = &findings->entry;
	const struct fl_statement *previous = &findings->previous;
	char round[FL_NUMBER_SIZE];
	const char *admin;

	FL_TRY(check_signer(findings, entry, FL_ROLE_ADMIN, entry, &admin, err));
	if (!fl_mail_list_has(findings->admins.data, admin))
		fl_buffer_printf(&findings->admins, "%s%s", findings->admins.size ? "," : "",
				 admin);
	FL_TRY(expect(entry, "run", findings->run, "it is from another run", err));
	if (!fl_statement_has(entry, "round", fl_print_u64(round, findings->count)))
		return fl_fail(err, FL_EDATA, "it is missing, and that of round %s is in its place",
			       fl_statement_get(entry, "round"));
	if (!findings->count)
		return FL_OK;
	FL_TRY(expect(entry, "previous", previous->sha256, "it does not follow the entry before it",
		      err));
	FL_TRY(expect(entry, "base", fl_statement_get(previous, "result"),
		      "its base is not the result of the round before", err));
	FL_TRY(check_rule(findings, err));
	return time_of(entry) >= time_of(previous) ?
		       FL_OK :
		       fl_fail(err, FL_EDATA, "it is older than the entry before it");
}

static void forget_receipts(struct chain *chain)
{
	struct fl_findings *findings = chain->findings;

	while (chain->count)
		free(chain->receipts[--chain->count].line);
	while (findings->update_count)
		free(findings->updates[--findings->update_count].site);
	free(findings->updates);
	findings->updates = NULL;
}

/* A run that has completed no round may be begun anew, with another plan and token. */
static enum fl_code take_entry(struct chain *chain, const char *line, struct fl_error *err)
{
	struct fl_findings *findings = chain->findings;
	struct fl_statement *entry = &findings->entry;

	fl_statement_free(&findings->previous);
	findings->previous = *entry;
	if (fl_statement_parse(entry, line, &fl_entry_format, err) != FL_OK)
		return fl_fail_at(err, "its entry");
	if (findings->count == 1 && fl_statement_has(entry, "round", "0") &&
	    !fl_statement_has(entry, "token", fl_statement_get(&findings->plan, "token")))
		findings->count = 0;
	if (check_entry(findings, err) != FL_OK)
		return fl_fail_at(err, "its entry");
	if (findings->count)
		return check_receipts(chain, err);
	fl_statement_free(&findings->plan);
	return fl_statement_parse(&findings->plan, line, &fl_entry_format, err);
}

static void add_receipt(struct chain *chain, const char *sha256, const char *line)
{
	struct pending_receipt receipt = { .line = line ? fl_strdup(line) : NULL };

	snprintf(receipt.sha256, sizeof(receipt.sha256), "%s", sha256);
	chain->receipts =
		fl_grow(chain->receipts, &chain->capacity, chain->count + 1, sizeof(receipt));
	chain->receipts[chain->count++] = receipt;
}

/* The line of an erased receipt is no statement, and has only the receipt's SHA-256. */
static enum fl_code take_receipt(struct chain *chain, const char *line, struct fl_error *err)
{
	struct fl_statement receipt;
	enum fl_code code = fl_statement_parse(&receipt, line, &fl_receipt_format, err);
	const char *erased = fl_record_get(&receipt.record, "erased");

	if (erased) {
		add_receipt(chain, erased, NULL);
		code = FL_OK;
	} else if (code == FL_OK) {
		if (fl_stored_real(fl_statement_get(&receipt, "round")) == chain->findings->count)
			add_receipt(chain, receipt.sha256, line);
		else
			code = fl_fail(err, FL_EDATA,
				       "it is out of place, or an entry before it is missing");
	}
	fl_statement_free(&receipt);
	return code == FL_OK ? FL_OK : fl_fail_at(err, "a receipt");
}

static enum fl_code count_entry(struct chain *chain, struct fl_error *err)
{
	struct fl_findings *findings = chain->findings;

	findings->entries =
		fl_resize(findings->entries, findings->count + 1, sizeof(*findings->entries));

	struct fl_audited_entry *kept = &findings->entries[findings->count++];

	memcpy(kept->sha256, findings->entry.sha256, sizeof(kept->sha256));
	snprintf(kept->result, sizeof(kept->result), "%s",
		 fl_statement_get(&findings->entry, "result"));

	const enum fl_code code = chain->visit(chain->context, err);

	if (code != FL_OK)
		chain->visitors_fault = *err;
	forget_receipts(chain);
	return code;
}

static enum fl_code take_line(void *context, const struct fl_log_line *line, struct fl_error *err)
{
	struct chain *chain = context;
	const bool is_entry = fl_text_starts(line->text, chain->entry_start.data);

	if (!is_entry && !fl_text_starts(line->text, chain->receipt_start.data))
		return FL_OK;

	char *text = fl_strndup(line->text, line->size - 1);
	const enum fl_code code = (is_entry ? take_entry : take_receipt)(chain, text, err);

	free(text);
	if (code != FL_OK)
		return fl_fail_at(err, "run %s: round %u", chain->findings->run,
				  chain->findings->count);
	return is_entry ? count_entry(chain, err) : FL_OK;
}

enum fl_code fl_chain_check(struct fl_findings *findings, fl_entry_visitor *visit, void *context,
			    struct fl_error *err)
{
	const struct fl_log *log = &findings->state->log;
	struct chain chain = { findings, .receipts = fl_alloc(1, sizeof(struct pending_receipt)),
			       .visit = visit, .context = context };

	fl_put_history_note(&chain.entry_start, FL_ENTRY_NOTE, findings->run);
	fl_put_history_note(&chain.receipt_start, FL_RECEIPT_NOTE, findings->run);

	const enum fl_code code =
		fl_log_scan(log, (struct fl_mark){ 0 }, log->end.offset, take_line, &chain, err);

	if (chain.visitors_fault.code != FL_OK)
		*err = chain.visitors_fault;
	forget_receipts(&chain);
	fl_buffer_free(&chain.entry_start);
	fl_buffer_free(&chain.receipt_start);
	free(chain.receipts);
	return code;
}
