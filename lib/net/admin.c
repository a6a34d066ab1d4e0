#include "net/admin.h"

#include "base/memory.h"
#include "net/wire.h"

#define FORGET_TIMEOUT 600.0 /* A large spool takes a while to remove. */
#define STATUS_MAX ((uint64_t)256 << 20)

struct request {
	struct fl_buffer line;
	double timeout;
	const char *answer_kind;
	struct fl_buffer *payload; /* Gets the answer's payload, unless it is NULL. */
};

static enum fl_code exchange(struct fl_link *link, const struct request *request,
			     struct fl_error *err)
{
	struct fl_buffer *payload = request->payload;
	struct fl_record answer;

	FL_TRY(fl_link_send(link, &request->line, NULL, 0, request->timeout, err));
	FL_TRY(fl_link_receive(link, &answer, request->timeout, err));

	const uint64_t size = link->payload_left;

	if (!fl_wire_is(&answer, request->answer_kind) || size > STATUS_MAX)
		return fl_fail(err, FL_EDATA, "the answer is not that of fl-serve");
	if (!payload)
		return FL_OK;
	FL_TRY(fl_link_receive_payload(link, fl_buffer_reserve(payload, size), size,
				       request->timeout, err));
	fl_buffer_resize(payload, payload->size + size);
	return FL_OK;
}

/* End the request's line, send it, read the answer, and free the line. */
static enum fl_code ask(const struct fl_endpoint *endpoint, struct request *request,
			struct fl_error *err)
{
	struct fl_link link = FL_LINK_CLOSED;
	struct fl_dialer dialer;
	enum fl_code code = fl_dialer_open(&dialer, endpoint, false, err);

	fl_put_end(&request->line);
	if (code == FL_OK)
		code = fl_dial(&dialer, &link, err);
	if (code == FL_OK && exchange(&link, request, err) != FL_OK)
		code = fl_fail_at(err, "%s", dialer.address.text);
	fl_link_close(&link);
	fl_dialer_close(&dialer);
	fl_buffer_free(&request->line);
	return code;
}

enum fl_code fl_server_status(const struct fl_endpoint *endpoint, struct fl_buffer *records,
			      struct fl_error *err)
{
	struct request request = { .timeout = FL_MAX(endpoint->connect_timeout, FL_CONNECT_TIMEOUT),
				   .answer_kind = "status",
				   .payload = records };

	fl_wire_request(&request.line, "status");
	return ask(endpoint, &request, err);
}

enum fl_code fl_server_forget(const struct fl_endpoint *endpoint, const char *kind,
			      const char *name, struct fl_error *err)
{
	struct request request = { .timeout = FORGET_TIMEOUT, .answer_kind = "forgot" };

	fl_wire_request(&request.line, "forget");
	fl_put(&request.line, kind, name);
	return ask(endpoint, &request, err);
}
