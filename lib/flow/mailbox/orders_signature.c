/* The last line of signed orders, by which a site knows their admin in a run that is not sealed. */
#include "flow/mailbox/orders.h"

static const struct fl_stored_format signature_format = { "flpipe-orders-signature", 1 };

enum fl_code fl_orders_sign(struct fl_buffer *text, const char *site, const struct fl_kit *kit,
			    struct fl_error *err)
{
	char sha256[FL_DIGEST_TEXT_SIZE];
	struct fl_buffer line = { 0 };

	fl_put_format(&line, &signature_format);
	fl_put(&line, "site", site);
	fl_put(&line, "sha256", fl_print_sha256(sha256, text->data, text->size));

	const enum fl_code code = fl_statement_sign(&line, &signature_format, kit, err);

	fl_buffer_printf(text, "%s\n", line.data);
	fl_buffer_free(&line);
	return code;
}

/* Nothing may follow the signature's line, since it would be parsed as part of the orders. */
static enum fl_code check(const struct fl_statement *statement, const char *text, const char *line,
			  const char *site, struct fl_error *err)
{
	char sha256[FL_DIGEST_TEXT_SIZE];
	const char *end = strchr(line, '\n');

	if (end && !end[1] && fl_statement_has(statement, "site", site) &&
	    fl_statement_has(statement, "sha256",
			     fl_print_sha256(sha256, text, (size_t)(line - text))))
		return FL_OK;
	return fl_fail(err, FL_EDATA, "it is for other orders");
}

enum fl_code fl_orders_find_signer(const char **admin, const char *text,
				   const struct fl_mail_client *site, struct fl_signers *signers,
				   struct fl_error *err)
{
	const char *before = strstr(text, "\nformat=flpipe-orders-signature ");
	const struct fl_signer *signer;
	struct fl_statement statement;

	if (!before)
		return FL_OK;

	enum fl_code code = fl_statement_parse(&statement, before + 1, &signature_format, err);

	if (code == FL_OK)
		code = check(&statement, text, before + 1, site->site, err);
	if (code == FL_OK)
		code = fl_statement_verify_now(&statement, signers, &site->kit, FL_ROLE_ADMIN,
					       &signer, err);
	fl_statement_free(&statement);
	if (code != FL_OK)
		return fl_fail_at(err, "their signature");
	*admin = signer->holder.name;
	return FL_OK;
}
