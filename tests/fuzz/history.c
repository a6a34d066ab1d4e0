/* What an auditor or a site reads and cannot trust: a state with a signed history, a site's
 * receipts, and signed orders. The first byte says which. Nothing but what was signed may pass. */
#include "audit/audit.h"
#include "base/file.h"
#include "base/memory.h"
#include "flow/mailbox/orders.h"
#include "states.h"

#define SAMPLE "tests/data/formats/history-1/"

static void try_audit(const char *path, const char *site)
{
	struct fl_state *state = fl_state_new(path, FL_STATE_NO_INDEX);
	const struct fl_audit_options options = { SAMPLE "ca.pem", "study", .site = site };
	struct fl_buffer summary = { 0 };

	if (is_accepted(fl_audit(state, &options, &summary, &error), ""))
		expect(strstr(summary.data, "Signed by    lead\n") &&
		       strstr(summary.data, "Rule         op=mean optimizer=avgm "));
	fl_buffer_free(&summary);
	fl_state_free(state);
}

static void try_state(const char *text)
{
	char *path = scratch_path("fl.state");
	struct fl_buffer log = { 0 };

	add_with_checksums(&log, &(struct fl_mark){ 0 }, text, strlen(text));
	overwrite(path, log.data, log.size);
	try_audit(path, NULL);
	fl_buffer_free(&log);
	free(path);
}

static void try_receipts(const char *bytes, size_t size)
{
	char *site = scratch_path("site"), *folder = fl_format("%s/runs/study", site);
	char *path = fl_format("%s/receipts", folder);

	expect_ok(fl_make_folders(folder, false, &error));
	overwrite(path, bytes, size);
	try_audit(SAMPLE "fl.state", site);
	free(path);
	free(folder);
	free(site);
}

static void try_orders(char *text)
{
	static struct fl_mail_client site = { .site = "sample" };
	static struct fl_signers signers;
	struct fl_orders orders;
	const char *admin = NULL;

	if (!site.card)
		expect_ok(fl_mail_client_load_kit(&site, "tests/data/formats/site-1.kit", &error));
	if (fl_orders_find_signer(&admin, text, &site, &signers, &error) != FL_OK || !admin)
		return;
	expect(fl_text_is(admin, "lead"));
	expect_ok(fl_orders_parse(&orders, text, &error));
	expect(fl_text_is(orders.run, "study") && orders.task_count == 1 && !orders.party_count &&
	       !orders.key_count && !orders.finished_count);
	fl_orders_free(&orders);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	char *text = fl_strndup((const char *)data + 1, size - 1);

	if (*data == 's')
		try_state(text);
	else if (*data == 'r')
		try_receipts((const char *)data + 1, size - 1);
	else if (*data == 'o')
		try_orders(text);
	free(text);
	return 0;
}
