#include "cli/endpoint.h"

#include <stdlib.h>

#include "base/memory.h"
#include "cli/cli.h"

enum {
	KEY_KIT = FL_FIRST_KEY,
	KEY_INSECURE,
	KEY_SERVER,
	KEY_SERVER_NAME,
	KEY_PROXY,
	KEY_CONNECT_TIMEOUT
};

static error_t parse_security(int key, char *arg, struct argp_state *state)
{
	struct fl_endpoint *endpoint = state->input;

	switch (key) {
	case KEY_KIT:
		endpoint->kit = arg;
		return 0;
	case KEY_INSECURE:
		endpoint->insecure = true;
		return 0;
	case ARGP_KEY_END:
		if (endpoint->kit && endpoint->insecure)
			fl_cli_usage("--kit and --insecure exclude each other");
		if (!endpoint->kit && !endpoint->insecure)
			endpoint->kit = fl_cli_env("FL_KIT");
		endpoint->observer = &fl_cli_observer;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_option security_options[] = {
	{ .doc = "Connections:", .group = FL_HELP_CONNECTIONS },
	{ "kit", KEY_KIT, "KIT", 0, "Use mutual TLS with this kit from fl-keys (default: FL_KIT)" },
	{ "insecure", KEY_INSECURE, NULL, 0, "Allow plain text beyond this host" },
	{ 0 },
};

const struct argp fl_security_argp = { .options = security_options, .parser = parse_security };

/* Return a copy of the URL, and blot out its password in the command line, which ps shows. */
static const char *take_proxy(char *url)
{
	static char *copy;
	const char *at_sign = strrchr(url, '@');

	free(copy);
	copy = fl_strdup(url);
	memset(url, '*', at_sign ? (size_t)(at_sign - url) : 0);
	return copy;
}

static error_t parse_endpoint(int key, char *arg, struct argp_state *state)
{
	struct fl_endpoint *endpoint = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = endpoint;
		endpoint->connect_timeout = FL_CONNECT_TIMEOUT;
		return 0;
	case KEY_SERVER:
		endpoint->server = arg;
		return 0;
	case KEY_SERVER_NAME:
		if (!fl_is_host(arg))
			fl_cli_usage(
				"--server-name: give a host's name or IP address, without a port");
		endpoint->server_name = arg;
		return 0;
	case KEY_PROXY:
		endpoint->proxy = take_proxy(arg);
		return 0;
	case ARGP_KEY_END: /* The child has looked at FL_KIT by now. */
		if (endpoint->server_name && !endpoint->kit)
			fl_cli_usage("--server-name needs --kit, as only TLS checks a name");
		return 0;
	case KEY_CONNECT_TIMEOUT:
		endpoint->connect_timeout = fl_cli_time("--connect-timeout", arg);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_option endpoint_options[] = {
	{ "server", KEY_SERVER, "ADDR", 0, "The server: a path with a slash, or HOST:PORT",
	  FL_HELP_CONNECTIONS },
	{ "server-name", KEY_SERVER_NAME, "NAME", 0,
	  "Expect NAME in the server's certificate, when ADDR is a tunnel's" },
	{ "proxy", KEY_PROXY, "URL", 0,
	  "Dial through the HTTP proxy http://[USER:PASSWORD@]HOST:PORT (default: FL_PROXY)" },
	{ "connect-timeout", KEY_CONNECT_TIMEOUT, "TIME", 0,
	  "Keep trying to reach the server for TIME (default: 10s)" },
	{ 0 },
};

static const struct argp_child endpoint_children[] = { { .argp = &fl_security_argp }, { 0 } };

const struct argp fl_endpoint_argp = { .options = endpoint_options,
				       .parser = parse_endpoint,
				       .children = endpoint_children };

void fl_endpoint_choose_server(struct fl_endpoint *endpoint)
{
	if (!endpoint->server)
		endpoint->server = fl_cli_env("FL_SERVER");
	if (!endpoint->server)
		endpoint->server = FL_DEFAULT_SERVER;
}
