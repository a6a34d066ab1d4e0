/* The client side of kind=forget, for fl-serve --forget. */
#include "net/wire.h"
#include "serve/serve.h"

#define TIMEOUT 600.0 /* A large spool takes a while to remove. */

static enum fl_code ask(struct fl_link *link, const char *kind, const char *name,
			struct fl_error *err)
{
	struct fl_buffer request = { 0 };
	struct fl_record answer;

	fl_wire_request(&request, "forget");
	fl_put(&request, kind, name);
	fl_put_end(&request);

	const enum fl_code code = fl_link_send(link, &request, NULL, 0, TIMEOUT, err);

	fl_buffer_free(&request);
	FL_TRY(code);
	FL_TRY(fl_link_receive(link, &answer, TIMEOUT, err));
	if (!fl_wire_is(&answer, "forgot"))
		return fl_fail(err, FL_EDATA, "the answer is not that of fl-serve");
	return FL_OK;
}

enum fl_code fl_serve_forget(const struct fl_endpoint *endpoint, const char *kind, const char *name,
			     struct fl_error *err)
{
	struct fl_link link = FL_LINK_CLOSED;
	struct fl_dialer dialer;
	enum fl_code code = fl_dialer_open(&dialer, endpoint, false, err);

	if (code == FL_OK)
		code = fl_dial(&dialer, &link, err);
	if (code == FL_OK && ask(&link, kind, name, err) != FL_OK)
		code = fl_fail_at(err, "%s", dialer.address.text);
	fl_link_close(&link);
	fl_dialer_close(&dialer);
	return code;
}
