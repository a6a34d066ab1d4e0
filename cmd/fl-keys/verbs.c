#include "verbs.h"

#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/cli.h"
#include "keys/enrolment.h"

static const char *checked_name(const char *name)
{
	struct fl_error err;

	if (fl_id_check(name, &err) != FL_OK)
		fl_cli_usage("NAME: %s", err.message);
	return name;
}

static enum fl_code run_init(struct fl_keys_command *args, struct fl_error *err)
{
	return fl_authority_init(args->operands[0], err);
}

static enum fl_code run_issue(struct fl_keys_command *args, struct fl_error *err)
{
	snprintf(args->grant.holder.name, sizeof(args->grant.holder.name), "%s",
		 checked_name(args->operands[1]));
	if (fl_text_is(args->kit, "-") && isatty(STDOUT_FILENO))
		fl_cli_usage("a kit holds a secret key, so it is not shown on a terminal");
	return fl_authority_issue(args->operands[0], &args->grant, args->kit, err);
}

static enum fl_code run_request(struct fl_keys_command *args, struct fl_error *err)
{
	return fl_kit_request(args->kit, checked_name(args->operands[0]), &args->printed, err);
}

static enum fl_code run_sign(struct fl_keys_command *args, struct fl_error *err)
{
	return fl_authority_sign(args->operands[0], &args->grant, args->operands[1],
				 args->given & RENEWS, &args->printed, err);
}

static enum fl_code run_accept(struct fl_keys_command *args, struct fl_error *err)
{
	return fl_kit_accept(args->operands[0], args->operands[1], err);
}

static enum fl_code run_revoke(struct fl_keys_command *args, struct fl_error *err)
{
	const char *name = args->operands[1];
	struct fl_retired retired;

	if (!(args->given & RETIRES))
		return fl_authority_revoke(args->operands[0], name, err);
	FL_TRY(fl_authority_retire(args->operands[0], name, &retired, err));
	if (!retired.revoked)
		fl_cli_say("%s: nothing to revoke: %s", name,
			   retired.valid ?
				   "no kit of that name is superseded and still unrevoked" :
				   "no kit of that name is valid, so none supersedes another");
	if (retired.valid > 1)
		fl_cli_say("%s: %d kits stay valid, as they are for different roles or ranks", name,
			   retired.valid);
	return FL_OK;
}

static enum fl_code run_export(struct fl_keys_command *args, struct fl_error *err)
{
	return fl_kit_export(args->operands[0], args->operands[1], args->given & PUBLISHES, err);
}

static enum fl_code run_list(struct fl_keys_command *args, struct fl_error *err)
{
	static const char *const columns[] = { "name",	  "role", "rank", "hosts", "status",
					       "expires", "key",  "ca",	  "groups" };
	struct fl_writer *writer = fl_writer_new(stdout, &args->listing);
	struct fl_buffer lines = { 0 };
	const char *path = args->operands[0];
	enum fl_code code =
		(fl_is_folder(path) ? fl_authority_list : fl_kit_list)(path, &lines, err);

	if (code == FL_OK) {
		for (size_t i = 0; i < FL_COUNT(columns); i++)
			fl_writer_declare(writer, columns[i]);
		code = fl_writer_check_fields(writer, err);
	}
	if (code == FL_OK)
		fl_writer_put_lines(writer, fl_buffer_text(&lines));
	fl_writer_end(writer, code);
	fl_buffer_free(&lines);
	return code;
}

static const struct fl_keys_verb verbs[] = {
	{ "init", "CA", 1, 0, run_init },
	{ "issue", "CA NAME -o KIT", 2, GRANTS | WRITES_KIT, run_issue },
	{ "request", "NAME -o KIT", 1, WRITES_KIT, run_request },
	{ "sign", "CA REQUEST", 2, GRANTS | RENEWS, run_sign },
	{ "accept", "KIT REPLY", 2, 0, run_accept },
	{ "revoke", "CA NAME", 2, RETIRES, run_revoke },
	{ "list", "CA|KIT|REQUEST|REPLY", 1, LISTS, run_list },
	{ "export", "KIT DIR", 2, PUBLISHES, run_export },
};

const struct fl_keys_verb *fl_keys_verb(const char *name)
{
	for (size_t i = 0; i < FL_COUNT(verbs); i++)
		if (fl_text_is(name, verbs[i].name))
			return &verbs[i];
	return NULL;
}
