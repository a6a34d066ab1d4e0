/* An HTTP proxy: its URL, our CONNECT request, and its answer. net/dial.h does the talking.
 *
 * A URL may hold a password and an answer may repeat it, so no message quotes either. Messages have
 * no "where: " prefix. */
#pragma once
#include "base/buffer.h"
#include "net/address.h"

#define FL_PROXY_ANSWER_MAX 32768

struct fl_proxy {
	struct fl_address address; /* Its text is "proxy HOST:PORT", for messages. */
	struct fl_buffer request; /* Asks for a tunnel to the server. The owner frees it. */
	uint16_t server_port;
	bool has_user;
};

/* Parse [http://][USER[:PASSWORD]@]HOST[:PORT][/]. Anything else is FL_EUSAGE. */
enum fl_code fl_proxy_parse(struct fl_proxy *proxy, const char *url,
			    const struct fl_address *server, struct fl_error *err) FL_MUST_USE;

/* Add the next byte of the proxy's answer to `head`, which starts empty. FL_NO asks for another,
 * and FL_OK means that the tunnel begins after this one. A refusal that another try would meet too
 * is FL_EDENIED, and any other failure FL_EUNREACHABLE. */
enum fl_code fl_proxy_take_byte(const struct fl_proxy *proxy, struct fl_buffer *head, char byte,
				struct fl_error *err) FL_MUST_USE;
