/* fl-keys: keep a certificate authority, and issue, renew and revoke kits. */
#include <stdio.h>

#include "cli/cli.h"
#include "cli/records.h"
#include "keys/certificate.h"
#include "net/call.h"
#include "verbs.h"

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

static void take_operand(struct fl_keys_command *args, const char *operand)
{
	if (args->verb && args->operand_count == args->verb->operand_count)
		fl_cli_usage("%s: unexpected operand", operand);
	if (args->verb) {
		args->operands[args->operand_count++] = operand;
		return;
	}
	args->verb = fl_keys_verb(operand);
	if (!args->verb)
		fl_cli_usage("\"%s\" is not one of " VERB_NAMES, operand);
}

static void take_host(struct fl_keys_command *args, const char *host)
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

static void take_group(struct fl_keys_command *args, const char *glob)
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

static void take_lifetime(struct fl_keys_command *args, const char *text)
{
	args->grant.lifetime = fl_cli_time("--valid", text);
	if (args->grant.lifetime > 0 && args->grant.lifetime < FL_AUTHORITY_YEARS * 366 &&
	    !text[strspn(text, "0123456789")])
		fl_cli_say("--valid: %s is in seconds; for days, give %sd", text, text);
}

static void check_arguments(const struct fl_keys_command *args)
{
	static const char *const sets[] = { "--role, --host, --rank, --group or --valid",
					    "-o",
					    "--renew",
					    "--format or --fields",
					    "--superseded",
					    "--public" };
	const unsigned given = args->given | (args->listing.is_chosen ? LISTS : 0);
	const struct fl_keys_verb *verb = args->verb;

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
	struct fl_keys_command *args = state->input;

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
	struct fl_keys_command args = {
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
