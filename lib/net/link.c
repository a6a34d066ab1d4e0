#include "net/link.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "record/field.h"

#define READ_AHEAD 1000 /* Small, so that large payloads are read straight into place. */

union descriptor_message {
	struct cmsghdr head;
	char room[CMSG_SPACE(sizeof(int))];
};

/* Close the descriptor in `outgoing` or `incoming`, and put `fd` there, which may be -1. */
static void replace_descriptor(int *slot, int fd)
{
	if (*slot)
		close(*slot - 1);
	*slot = fd + 1;
}

bool fl_link_is_local(const struct fl_link *link)
{
	int domain;
	socklen_t size = sizeof(domain);

	return !link->tls && getsockopt(link->fd, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 &&
	       domain == AF_UNIX;
}

void fl_link_pass_descriptor(struct fl_link *link, int fd)
{
	replace_descriptor(&link->outgoing, fd);
}

int fl_link_take_descriptor(struct fl_link *link)
{
	const int fd = link->incoming - 1;

	link->incoming = 0;
	return fd;
}

void fl_link_close(struct fl_link *link)
{
	replace_descriptor(&link->outgoing, -1);
	replace_descriptor(&link->incoming, -1);
	fl_tls_end(link->tls);
	fl_close(&link->fd);
	fl_buffer_free(&link->input);
	*link = FL_LINK_CLOSED;
}

/* Note what TLS waits for, unless that is `expected`, which the caller polls for anyway. */
static enum fl_code after_tls(struct fl_link *link, enum fl_tls_step step, short expected,
			      const struct fl_error *err)
{
	const int wanted = step == FL_TLS_WANT_READ  ? POLLIN :
			   step == FL_TLS_WANT_WRITE ? POLLOUT :
						       0;

	link->tls_waits_for = (short)(wanted & ~expected);
	return step == FL_TLS_CLOSED || step == FL_TLS_FAILED ? fl_failure(err) : FL_OK;
}

static enum fl_code after_socket(ssize_t result, size_t *count, struct fl_error *err)
{
	*count = result > 0 ? (size_t)result : 0;
	if (result >= 0 || errno == EAGAIN || errno == EINTR)
		return FL_OK;
	return fl_fail(err, FL_EUNREACHABLE, "%s", strerror(errno));
}

enum fl_code fl_link_accept(struct fl_link *link, struct fl_tls *tls, struct fl_error *err)
{
	unsigned char first;

	if (recv(link->fd, &first, 1, MSG_PEEK) != 1)
		return fl_fail(err, FL_EUNREACHABLE, "the connection was closed");
	if (fl_tls_starts(first) != (tls != NULL))
		return FL_NO;
	if (tls)
		link->tls = fl_tls_start(tls, link->fd, NULL);
	return FL_OK;
}

enum fl_code fl_link_handshake(struct fl_link *link, bool *is_done, struct fl_error *err)
{
	const enum fl_tls_step step = link->tls ? fl_tls_handshake(link->tls, err) : FL_TLS_DONE;

	*is_done = step == FL_TLS_DONE;
	return after_tls(link, step, 0, err);
}

/* The room is for exactly one descriptor, so the kernel closes any more. */
static ssize_t receive_with_descriptor(struct fl_link *link, void *bytes, size_t size)
{
	union descriptor_message control = { 0 };
	struct msghdr message = { .msg_iov = &(struct iovec){ bytes, size },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = CMSG_LEN(sizeof(int)) };
	const ssize_t result = recvmsg(link->fd, &message, MSG_CMSG_CLOEXEC);
	int fd;

	if (result > 0 && control.head.cmsg_type == SCM_RIGHTS) {
		memcpy(&fd, CMSG_DATA(&control.head), sizeof(fd));
		replace_descriptor(&link->incoming, fd);
	}
	return result;
}

enum fl_code fl_link_read(struct fl_link *link, void *bytes, size_t size, size_t *got,
			  struct fl_error *err)
{
	*got = 0;
	if (link->tls)
		return after_tls(link, fl_tls_read(link->tls, bytes, size, got, err), POLLIN, err);

	const ssize_t result = link->takes_descriptors ?
				       receive_with_descriptor(link, bytes, size) :
				       recv(link->fd, bytes, size, 0);

	if (result == 0)
		return fl_fail(err, FL_EUNREACHABLE, "the connection was closed");
	return after_socket(result, got, err);
}

/* Short parts are copied into one TLS record, as each record costs a system call. */
static enum fl_code write_tls(struct fl_link *link, const struct iovec *parts, size_t count,
			      size_t *sent, struct fl_error *err)
{
	char record[FL_TLS_RECORD_SIZE];
	size_t total = 0;

	for (; count > 1 && parts->iov_len == 0; count--)
		parts++;
	for (size_t i = 0; i < count; i++)
		total += parts[i].iov_len;

	struct iovec first = parts[0];

	if (count > 1 && first.iov_len < sizeof(record)) {
		first = (struct iovec){ record, 0 };
		for (size_t i = 0; i < count; i++) {
			const size_t size =
				FL_MIN(parts[i].iov_len, sizeof(record) - first.iov_len);

			if (size > 0)
				memcpy(record + first.iov_len, parts[i].iov_base, size);
			first.iov_len += size;
		}
	}

	const enum fl_tls_step step = fl_tls_write(link->tls, first.iov_base, first.iov_len,
						   first.iov_len < total, sent, err);

	return after_tls(link, step, POLLOUT, err);
}

enum fl_code fl_link_write(struct fl_link *link, const struct iovec *parts, size_t count,
			   size_t *sent, struct fl_error *err)
{
	struct msghdr message = { .msg_iov = (struct iovec *)parts, .msg_iovlen = count };
	union descriptor_message control = { { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };

	*sent = 0;
	if (link->tls)
		return write_tls(link, parts, count, sent, err);
	if (link->outgoing) {
		memcpy(CMSG_DATA(&control.head), &(int){ link->outgoing - 1 }, sizeof(int));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}

	const enum fl_code code =
		after_socket(sendmsg(link->fd, &message, MSG_NOSIGNAL), sent, err);

	if (*sent)
		replace_descriptor(&link->outgoing, -1);
	return code;
}

void fl_parts_advance(struct iovec *parts, size_t count, size_t sent)
{
	for (size_t i = 0; i < count && sent > 0; i++) {
		const size_t share = FL_MIN(sent, parts[i].iov_len);

		if (share > 0)
			parts[i].iov_base = (char *)parts[i].iov_base + share;
		parts[i].iov_len -= share;
		sent -= share;
	}
}

bool fl_link_has_input(const struct fl_link *link)
{
	return link->input.size > link->taken + link->searched ||
	       (link->tls && fl_tls_pending(link->tls));
}

enum fl_code fl_link_payload(struct fl_link *link, void *bytes, size_t size, size_t *got,
			     struct fl_error *err)
{
	const size_t wanted = FL_MIN(size, link->payload_left);
	const size_t at_hand = FL_MIN(wanted, link->input.size - link->taken);
	enum fl_code code = FL_OK;
	size_t more = 0;

	if (at_hand > 0)
		memcpy(bytes, link->input.data + link->taken, at_hand);
	link->taken += at_hand;
	if (at_hand < wanted)
		code = fl_link_read(link, (char *)bytes + at_hand, wanted - at_hand, &more, err);
	*got = at_hand + more;
	link->payload_left -= *got;
	return code;
}

static enum fl_code skip_payload(struct fl_link *link, struct fl_error *err)
{
	char unwanted[64 << 10];
	size_t got;

	return fl_link_payload(link, unwanted, sizeof(unwanted), &got, err);
}

static enum fl_code read_ahead(struct fl_link *link, struct fl_error *err)
{
	struct fl_buffer *input = &link->input;
	size_t got;

	if (link->taken == input->size && input->capacity > 4 * READ_AHEAD)
		fl_buffer_free(input); /* Do not keep the memory of a long line. */
	else if (link->taken > 0)
		fl_buffer_drop(input, link->taken);
	link->taken = 0;

	const size_t size = FL_MIN(FL_MAX(READ_AHEAD, input->size), 64 << 10);

	FL_TRY(fl_link_read(link, fl_buffer_reserve(input, size), size, &got, err));
	fl_buffer_resize(input, input->size + got);
	return FL_OK;
}

static char *find_line_end(struct fl_link *link)
{
	const size_t from = link->taken + link->searched;
	char *end = from < link->input.size ?
			    memchr(link->input.data + from, '\n', link->input.size - from) :
			    NULL;

	link->searched = end ? 0 : link->input.size - link->taken;
	return end;
}

static enum fl_code take_line(struct fl_link *link, char *end, struct fl_record *line,
			      struct fl_error *err)
{
	char *start = link->input.data + link->taken;

	link->taken += (size_t)(end - start) + 1;
	if (memchr(start, '\0', (size_t)(end - start)))
		return fl_fail(err, FL_EDATA, "a line holds a NUL byte");
	if (end > start && end[-1] == '\r')
		end--;
	*end = '\0';
	FL_TRY(fl_record_parse(line, start, FL_FIELDS_MAX, err));
	return fl_field_count(line, "bytes", FL_OPTIONAL, INT64_MAX, &link->payload_left, err);
}

enum fl_code fl_link_line(struct fl_link *link, struct fl_record *line, bool *got,
			  struct fl_error *err)
{
	char *end;

	*got = false;
	if (link->payload_left > 0)
		FL_TRY(skip_payload(link, err));
	if (link->payload_left > 0)
		return FL_OK;
	if (!(end = find_line_end(link))) {
		FL_TRY(read_ahead(link, err));
		end = find_line_end(link);
	}
	if ((end ? (size_t)(end - link->input.data) - link->taken : link->searched) > FL_LINE_MAX)
		return fl_fail(err, FL_EDATA, "a line is longer than 1 MiB");
	*got = end != NULL;
	return end ? take_line(link, end, line, err) : FL_OK;
}
