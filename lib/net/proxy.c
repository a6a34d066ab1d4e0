#include "net/proxy.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "keys/pem.h"

#define URL_MAX 8192
#define HTTP_PORT "80"

/* The length of the scheme that `url` starts with, or 0 if it has none. */
static size_t scheme_length(const char *url)
{
	const size_t length = strcspn(url, ":@");

	return fl_text_starts(url + length, "://") ? length : 0;
}

static bool parse_place(struct fl_address *address, const char *place)
{
	const int length = (int)strlen(place) - fl_text_ends(place, "/");
	const char *colon = strrchr(place, ':');
	const bool has_port = colon && !strchr(colon, ']');
	char text[sizeof(address->host) + 16];
	struct fl_error quoting;

	if (snprintf(text, sizeof(text), "%.*s%s", length, place, has_port ? "" : ":" HTTP_PORT) >=
		    (int)sizeof(text) ||
	    fl_address_parse(address, text, &quoting) != FL_OK || !fl_is_host(address->host) ||
	    address->port == 0)
		return false;
	snprintf(address->text, sizeof(address->text), "proxy %s", text);
	return true;
}

/* People paste passwords without encoding them, so a % that starts no escape stands for itself. */
static void add_authorization(struct fl_buffer *request, const char *user, const char *end)
{
	struct fl_buffer plain = { 0 };

	fl_percent_decode(&plain, user, (size_t)(end - user));
	if (user + strcspn(user, ":") > end) /* A user without a password. */
		fl_buffer_add_byte(&plain, ':');

	char *encoded = fl_to_base64((const unsigned char *)plain.data, (int)plain.size);

	fl_buffer_printf(request, "Proxy-Authorization: Basic %s\r\n", encoded);
	free(encoded);
	fl_buffer_free(&plain);
}

enum fl_code fl_proxy_parse(struct fl_proxy *proxy, const char *url,
			    const struct fl_address *server, struct fl_error *err)
{
	const size_t scheme = scheme_length(url);
	const char *user = scheme ? url + scheme + strlen("://") : url;
	const char *at_sign = strrchr(user, '@'); /* Any earlier one is the password's. */

	*proxy = (struct fl_proxy){ .server_port = server->port,
				    .has_user = at_sign && at_sign > user };
	if (strlen(url) > URL_MAX)
		return fl_fail(err, FL_EUSAGE, "the URL is longer than %d bytes", URL_MAX);
	if (scheme && strncasecmp(url, "http://", strlen("http://")) != 0)
		return fl_fail(err, FL_EUSAGE,
			       "%.*s:// proxies are not supported; give an http:// proxy, which "
			       "carries TLS to the server unopened",
			       (int)scheme, url);
	if (!parse_place(&proxy->address, at_sign ? at_sign + 1 : user))
		return fl_fail(err, FL_EUSAGE,
			       "not a proxy's URL: give http://[USER:PASSWORD@]HOST:PORT, with an "
			       "IPv6 address in brackets and no path");
	if (!fl_is_host(server->host))
		return fl_fail(err, FL_EUSAGE, "a proxy cannot be asked for the host \"%s\"",
			       server->host);
	fl_buffer_printf(&proxy->request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", server->text,
			 server->text);
	if (proxy->has_user)
		add_authorization(&proxy->request, user, at_sign);
	fl_buffer_add_text(&proxy->request, "User-Agent: flpipe/" FL_VERSION "\r\n\r\n");
	return FL_OK;
}

/* Whether the proxy lists ways to log in, and Basic is not among them. */
static bool lacks_basic(const char *head)
{
	static const char name[] = "\nProxy-Authenticate:";
	const char *first = strcasestr(head, name);

	for (const char *line = first; line; line = strcasestr(line + 1, name)) {
		const char *basic = strcasestr(line, "Basic");

		if (basic && basic < strchr(line + 1, '\n'))
			return false;
	}
	return first != NULL;
}

static const char *explain_login(const struct fl_proxy *proxy, const char *head)
{
	if (lacks_basic(head))
		return "it does not offer Basic authentication, the only kind that flpipe has";
	return proxy->has_user ? "it refused the user name or password" :
				 "it wants a login, as in http://USER:PASSWORD@HOST:PORT";
}

static enum fl_code explain_refusal(const struct fl_proxy *proxy, const char *head, int status,
				    struct fl_error *err)
{
	/* tinyproxy answers a wrong password with 401. */
	if (status == 407 || status == 401)
		return fl_fail(err, FL_EDENIED, "%s (HTTP %d)", explain_login(proxy, head), status);
	if (status == 403)
		return fl_fail(err, FL_EDENIED, "its rules forbid this tunnel (HTTP 403)%s",
			       proxy->server_port == 443 ?
				       "" :
				       "; many proxies allow only servers on port 443");
	if (status >= 500 && status != 501)
		return fl_fail(err, FL_EUNREACHABLE, "it cannot reach the server (HTTP %d)",
			       status);
	if (status == 408 || status == 429)
		return fl_fail(err, FL_EUNREACHABLE, "it is too busy (HTTP %d)", status);
	return fl_fail(err, FL_EDENIED, "it does not open a tunnel for CONNECT (HTTP %d)", status);
}

/* Whether the newest byte of `head` fits an HTTP status line, or comes after its number. */
static bool fits_status_line(const struct fl_buffer *head)
{
	static const char form[] = "HTTP/1.# ###";
	const size_t last = head->size - 1;
	const char byte = head->data[last];

	if (last >= strlen(form))
		return last == strlen(form) ? isspace((unsigned char)byte) : byte != '\0';
	return form[last] == '#' ? isdigit((unsigned char)byte) : byte == form[last];
}

enum fl_code fl_proxy_take_byte(const struct fl_proxy *proxy, struct fl_buffer *head, char byte,
				struct fl_error *err)
{
	fl_buffer_add_byte(head, byte);
	if (!fits_status_line(head))
		return fl_fail(err, FL_EUNREACHABLE, "its answer is not HTTP");
	if (head->size > FL_PROXY_ANSWER_MAX)
		return fl_fail(err, FL_EUNREACHABLE, "its answer's header is longer than %d bytes",
			       FL_PROXY_ANSWER_MAX);
	if (byte != '\n' ||
	    !(fl_text_ends(head->data, "\n\r\n") || fl_text_ends(head->data, "\n\n")))
		return FL_NO;

	const int status = (int)strtol(head->data + strlen("HTTP/1.1 "), NULL, 10);

	if (status / 100 == 1) { /* An interim answer: the real one follows. */
		fl_buffer_resize(head, 0);
		return FL_NO;
	}
	return status / 100 == 2 ? FL_OK : explain_refusal(proxy, head->data, status, err);
}
