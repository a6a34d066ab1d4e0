/* fl-keys: keep a certificate authority, and issue, renew and revoke kits. */
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/cli.h"
#include "cli/records.h"
#include "keys/authority.h"
#include "keys/certificate.h"
#include "keys/enrolment.h"
#include "net/call.h"

#define HOSTS_MAX 100

enum {
	ROLE = FL_FIRST_KEY,
	HOST,
	RANK,
	GROUP,
	VALID,
	RENEW,
	SUPERSEDED,
	PUBLIC
};
/* The sets of options that a verb may take. */
enum {
	GRANTS = 1,
	WRITES_KIT = 2,
	RENEWS = 4,
	LISTS = 8,
	RETIRES = 16,
	PUBLISHES = 32
};

struct arguments {
	const struct verb *verb;
	const char *operands[2], *kit, *hosts[HOSTS_MAX];
	unsigned operand_count, given;
	struct fl_grant grant;
	struct fl_listing listing;
	struct fl_buffer printed;
};

static const char *checked_name(const char *name)
{
	struct fl_error err;

	if (fl_id_check(name, &err) != FL_OK)
		fl_cli_usage("NAME: %s", err.message);
	return name;
}

static enum fl_code run_init(struct arguments *args, struct fl_error *err)
{
	return fl_authority_init(args->operands[0], err);
}

static enum fl_code run_issue(struct arguments *args, struct fl_error *err)
{
	snprintf(args->grant.holder.name, sizeof(args->grant.holder.name), "%s",
		 checked_name(args->operands[1]));
	if (fl_text_is(args->kit, "-") && isatty(STDOUT_FILENO))
		fl_cli_usage("a kit holds a secret key, so it is not shown on a terminal");
	return fl_authority_issue(args->operands[0], &args->grant, args->kit, err);
}

static enum fl_code run_request(struct arguments *args, struct fl_error *err)
{
	return fl_kit_request(args->kit, checked_name(args->operands[0]), &args->printed, err);
}

static enum fl_code run_sign(struct arguments *args, struct fl_error *err)
{
	return fl_authority_sign(args->operands[0], &args->grant, args->operands[1],
				 args->given & RENEWS, &args->printed, err);
}

static enum fl_code run_accept(struct arguments *args, struct fl_error *err)
{
	return fl_kit_accept(args->operands[0], args->operands[1], err);
}

static enum fl_code run_revoke(struct arguments *args, struct fl_error *err)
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

static enum fl_code run_export(struct arguments *args, struct fl_error *err)
{
	return fl_kit_export(args->operands[0], args->operands[1], args->given & PUBLISHES, err);
}

static enum fl_code run_list(struct arguments *args, struct fl_error *err)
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

static const struct verb {
	const char *name, *usage;
	unsigned operand_count, takes;
	enum fl_code (*run)(struct arguments *args, struct fl_error *err);
} verbs[] = {
	{ "init", "CA", 1, 0, run_init },
	{ "issue", "CA NAME -o KIT", 2, GRANTS | WRITES_KIT, run_issue },
	{ "request", "NAME -o KIT", 1, WRITES_KIT, run_request },
	{ "sign", "CA REQUEST", 2, GRANTS | RENEWS, run_sign },
	{ "accept", "KIT REPLY", 2, 0, run_accept },
	{ "revoke", "CA NAME", 2, RETIRES, run_revoke },
	{ "list", "CA|KIT|REQUEST|REPLY", 1, LISTS, run_list },
	{ "export", "KIT DIR", 2, PUBLISHES, run_export },
};
#define VERB_NAMES "init, issue, request, sign, accept, revoke, list, export"

static const struct argp_option options[] = {
	{ "output", 'o', "KIT", 0, "The kit that issue or request writes" },
	{ "renew", RENEW, NULL, 0, "Sign although the name has a live kit" },
	{ "superseded", SUPERSEDED, NULL, 0, "Revoke only kits that a later one has replaced" },
	{ "public", PUBLIC, NULL, 0, "Export the certificates and the revocations, and no key" },
	{ .doc = "What issue and sign grant:" },
	{ "role", ROLE, "ROLE", 0, "site (default), server or admin" },
	{ "host", HOST, "NAME", 0, "A name or address that callers dial a server by; repeatable" },
	{ "rank", RANK, "R", 0, "The only rank that the holder may take" },
	{ "group", GROUP, "GLOB", 0, "The live groups that the holder may join; repeatable" },
	{ "valid", VALID, "TIME", 0, "How long the kit lasts (default: 365d)" },
	{ 0 },
};

static void take_operand(struct arguments *args, const char *operand)
{
	if (args->verb && args->operand_count == args->verb->operand_count)
		fl_cli_usage("%s: unexpected operand", operand);
	if (args->verb) {
		args->operands[args->operand_count++] = operand;
		return;
	}
	for (size_t i = 0; i < FL_COUNT(verbs); i++)
		if (fl_text_is(operand, verbs[i].name))
			args->verb = &verbs[i];
	if (!args->verb)
		fl_cli_usage("\"%s\" is not one of " VERB_NAMES, operand);
}

static void take_host(struct arguments *args, const char *host)
{
	if (!fl_host_valid(host) && fl_text_starts(host, "*."))
		fl_cli_usage(
			"--host: %s would match no host; a wildcard needs two or more labels after it, as in *.example.org",
			host);
	if (!fl_host_valid(host))
		fl_cli_usage("--host: %s is not a host name or an address without a port", host);
	if (args->grant.host_count == HOSTS_MAX)
		fl_cli_usage("--host: a kit holds at most %d hosts", HOSTS_MAX);
	args->hosts[args->grant.host_count++] = host;
}

static void take_group(struct arguments *args, const char *glob)
{
	char *groups = args->grant.holder.groups;
	const size_t used = strlen(groups), room = FL_GROUPS_MAX + 1 - used;
	struct fl_error err;

	if (fl_id_check(glob, &err) != FL_OK)
		fl_cli_usage("--group: %s", err.message);
	if (strchr(glob, ','))
		fl_cli_usage("--group: %s has a comma; repeat --group for each glob", glob);
	if ((size_t)snprintf(groups + used, room, "%s%s", used ? "," : "", glob) >= room)
		fl_cli_usage("--group: a kit holds at most %d bytes of globs", FL_GROUPS_MAX);
	args->grant.lifts_group_limit |= fl_text_is(glob, "*");
}

static void take_lifetime(struct arguments *args, const char *text)
{
	args->grant.lifetime = fl_cli_time("--valid", text);
	if (args->grant.lifetime > 0 && args->grant.lifetime < FL_AUTHORITY_YEARS * 366 &&
	    !text[strspn(text, "0123456789")])
		fl_cli_say("--valid: %s is in seconds; for days, give %sd", text, text);
}

static void check_arguments(const struct arguments *args)
{
	static const char *const sets[] = { "--role, --host, --rank, --group or --valid",
					    "-o",
					    "--renew",
					    "--format or --fields",
					    "--superseded",
					    "--public" };
	const unsigned given = args->given | (args->listing.is_chosen ? LISTS : 0);
	const struct verb *verb = args->verb;

	if (!verb)
		fl_cli_usage("say what to do: " VERB_NAMES);
	for (size_t i = 0; i < FL_COUNT(sets); i++)
		if (given & ~verb->takes & 1U << i)
			fl_cli_usage("%s does not take %s", verb->name, sets[i]);
	if (args->operand_count < verb->operand_count || (verb->takes & ~given & WRITES_KIT))
		fl_cli_usage("%s needs %s", verb->name, verb->usage);
	if (args->grant.host_count && args->grant.holder.role != FL_ROLE_SERVER)
		fl_cli_usage("--host needs --role server");
	if (args->grant.holder.groups[0] && args->grant.holder.role == FL_ROLE_SERVER)
		fl_cli_usage("--group limits a caller, so it cannot go with --role server");
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct arguments *args = state->input;

	args->given |= key >= ROLE && key <= VALID ? GRANTS : 0;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &args->listing;
		break;
	case 'o':
		args->kit = arg;
		args->given |= WRITES_KIT;
		break;
	case ROLE:
		args->grant.holder.role = fl_cli_choice("--role", arg, fl_role_names);
		break;
	case HOST:
		take_host(args, arg);
		break;
	case RANK:
		args->grant.holder.rank =
			(int32_t)fl_cli_count("--rank", arg, 0, FL_GROUP_SIZE_MAX - 1);
		break;
	case GROUP:
		take_group(args, arg);
		break;
	case VALID:
		take_lifetime(args, arg);
		break;
	case RENEW:
		args->given |= RENEWS;
		break;
	case SUPERSEDED:
		args->given |= RETIRES;
		break;
	case PUBLIC:
		args->given |= PUBLISHES;
		break;
	case ARGP_KEY_ARG:
		take_operand(args, arg);
		break;
	case ARGP_KEY_END:
		if (args->grant.lifts_group_limit)
			args->grant.holder.groups[0] = '\0';
		check_arguments(args);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

int main(int argc, char **argv)
{
	const struct argp_child children[] = { { .argp = &fl_listing_argp }, { 0 } };
	const struct argp argp = {
		.options = options,
		.parser = parse_option,
		.children = children,
		.args_doc = "init CA\nissue CA NAME -o KIT\nrequest NAME -o KIT >REQUEST\n"
			    "sign CA REQUEST >REPLY\naccept KIT REPLY\nrevoke CA NAME\n"
			    "list CA|KIT|REQUEST|REPLY\nexport KIT DIR",
		.doc = "Make and revoke the kits with which servers and sites prove who they are.",
	};
	struct arguments args = {
		.grant = { .holder.rank = FL_ANY_RANK,
			   .hosts = args.hosts,
			   .lifetime = 365 * FL_DAY },
	};
	struct fl_error err;
	enum fl_code code;

	fl_cli_parse(&argp, argv, &args);
	code = args.verb->run(&args, &err);
	if (code == FL_OK)
		fputs(fl_buffer_text(&args.printed), stdout);
	fl_buffer_free(&args.printed);
	return fl_cli_status(code, &err);
}
