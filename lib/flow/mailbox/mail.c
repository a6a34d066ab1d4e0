#include "flow/mailbox/mail.h"

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "net/socket.h"
#include "net/wire.h"

#define LEAST_PATIENCE 30.0 /* We wait this long for a server, whatever its --silence. */
#define FIRST_PAUSE 0.005
#define LONGEST_PAUSE 0.5
#define SHORTEST_BEAT 0.01
#define DIAL_TIMEOUT 5.0
#define LONGEST_DIAL 30.0 /* A request to stop is not seen during a dial. */
#define CLOSING_TIMEOUT 1.0

static double patience_of(const struct fl_mail *mail)
{
	return FL_MAX(mail->silence, LEAST_PATIENCE);
}

double fl_mail_deadline(const struct fl_mail *mail)
{
	return mail->heard_at + patience_of(mail);
}

static enum fl_code fail_silent(const struct fl_mail *mail, struct fl_error *err)
{
	return fl_fail(err, FL_EUNREACHABLE, "the server was silent for %gs", patience_of(mail));
}

/* Sort out a failure of the link since `began`. net/dial.h reports silence as FL_ELATER, but here
 * it means that the link must be replaced. FL_EIO can only be an error that the server sent. */
static enum fl_code after_wait(struct fl_mail *mail, enum fl_code code, double began,
			       struct fl_error *err)
{
	if (code == FL_EIO) {
		fl_error_prefix(err, "the server cannot write");
		return err->code = FL_ELATER;
	}
	if (code != FL_ELATER || mail->was_cut_off)
		return code;
	if (fl_monotonic() - began >= patience_of(mail))
		return fail_silent(mail, err);
	mail->was_turned_away = true;
	return code;
}

enum fl_code fl_mail_send(struct fl_mail *mail, const struct fl_buffer *line, const void *payload,
			  size_t size, struct fl_error *err)
{
	const double began = fl_monotonic();

	return after_wait(mail,
			  fl_link_send(&mail->link, line, payload, size, patience_of(mail), err),
			  began, err);
}

enum fl_code fl_mail_payload(struct fl_mail *mail, void *bytes, size_t size, struct fl_error *err)
{
	const double began = fl_monotonic();

	FL_TRY(after_wait(mail,
			  fl_link_receive_payload(&mail->link, bytes, size, patience_of(mail), err),
			  began, err));
	mail->heard_at = fl_monotonic();
	return FL_OK;
}

/* A failure is left for later, since an exchange under way may still read the server's reason. */
static void beat(struct fl_mail *mail)
{
	struct fl_buffer line = { 0 };

	mail->beat_at = fl_monotonic();
	fl_buffer_add_text(&line, "kind=beat\n");
	if (fl_mail_is_up(mail) && mail->beat_fault.code == FL_OK)
		mail->beat_fault.code = fl_mail_send(mail, &line, NULL, 0, &mail->beat_fault);
	fl_buffer_free(&line);
}

/* An exchange holds the lock, so it sends the heartbeats itself while it waits for input. */
static enum fl_code on_wait(void *context, int events, struct fl_error *err)
{
	struct fl_mail *mail = context;
	const double now = fl_monotonic();

	if (now - mail->looked_at < FL_WAIT_STEP / 2)
		return FL_OK;
	mail->looked_at = now;
	if (mail->stopped_at == INFINITY && fl_is_readable(mail->stop))
		mail->stopped_at = now;
	mail->was_cut_off =
		now > fmax(fmin(mail->stopped_at, mail->cut_off), mail->connected_at) + mail->grace;
	if (mail->was_cut_off)
		return fl_fail(err, FL_ELATER,
			       "stopped during a transfer; the same command goes on");
	if (events == POLLIN && now - mail->beat_at >= mail->beat)
		beat(mail);
	return FL_OK;
}

void fl_mail_cut_off_at(struct fl_mail *mail, double time)
{
	pthread_mutex_lock(&mail->lock);
	mail->cut_off = time;
	pthread_mutex_unlock(&mail->lock);
}

static void *keep_beating(void *context)
{
	struct fl_mail *mail = context;

	pthread_mutex_lock(&mail->lock);
	while (!mail->is_closing) {
		const double when = fl_monotonic() + mail->beat;
		const struct timespec until = { (time_t)when, (long)((when - floor(when)) * 1e9) };

		if (pthread_cond_clockwait(&mail->changed, &mail->lock, CLOCK_MONOTONIC, &until))
			beat(mail);
	}
	pthread_mutex_unlock(&mail->lock);
	return NULL;
}

enum fl_code fl_mail_open(struct fl_mail *mail, const struct fl_endpoint *endpoint,
			  const char *fields, struct fl_error *err)
{
	sigset_t all, before;

	*mail = (struct fl_mail){ .lock = PTHREAD_MUTEX_INITIALIZER,
				  .changed = PTHREAD_COND_INITIALIZER,
				  .link = FL_LINK_CLOSED,
				  .beat = LEAST_PATIENCE,
				  .stopped_at = INFINITY,
				  .cut_off = INFINITY,
				  .grace = FL_MAIL_GRACE };
	fl_wire_request(&mail->greeting, "mailbox");
	fl_buffer_printf(&mail->greeting, " %s\n", fields);
	FL_TRY(fl_dialer_open(&mail->dialer, endpoint, false, err));
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_mutex_lock(&mail->lock);
	mail->has_heartbeat = pthread_create(&mail->heartbeat, NULL, keep_beating, mail) == 0;
	pthread_mutex_unlock(&mail->lock);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return mail->has_heartbeat ? FL_OK : fl_fail(err, FL_EIO, "no thread for the heartbeat");
}

/* Closing with input unread would reset the link, and our last lines might be lost. */
static void close_gently(struct fl_mail *mail)
{
	const double deadline = fl_monotonic() + CLOSING_TIMEOUT;
	struct fl_link bare = { .fd = mail->link.fd };
	struct fl_error ignored;
	char unwanted[4096];
	size_t got;

	shutdown(bare.fd, SHUT_WR);
	while (fl_link_wait(&bare, POLLIN, deadline) && fl_monotonic() < deadline)
		if (fl_link_read(&bare, unwanted, sizeof(unwanted), &got, &ignored) != FL_OK)
			break;
}

void fl_mail_close(struct fl_mail *mail)
{
	if (mail->has_heartbeat) {
		pthread_mutex_lock(&mail->lock);
		mail->is_closing = true;
		pthread_cond_signal(&mail->changed);
		pthread_mutex_unlock(&mail->lock);
		pthread_join(mail->heartbeat, NULL);
		if (fl_mail_is_up(mail))
			close_gently(mail);
		fl_link_close(&mail->link);
	}
	fl_dialer_close(&mail->dialer);
	fl_buffer_free(&mail->greeting);
	fl_buffer_free(&mail->notices);
	fl_buffer_free(&mail->notice);
}

enum fl_code fl_mail_begin(struct fl_mail *mail, struct fl_error *err)
{
	pthread_mutex_lock(&mail->lock);
	if (!fl_mail_is_up(mail))
		return fl_mail_end(mail, fl_fail(err, FL_EUNREACHABLE, "not connected"), err);
	if (mail->beat_fault.code == FL_OK)
		return FL_OK;
	*err = mail->beat_fault;
	return fl_mail_end(mail, err->code, err);
}

enum fl_code fl_mail_end(struct fl_mail *mail, enum fl_code code, struct fl_error *err)
{
	if (code != FL_OK) {
		fl_link_close(&mail->link);
		fl_error_prefix(err, "%s", mail->dialer.address.text);
	}
	pthread_mutex_unlock(&mail->lock);
	return code;
}

static bool is_one_of(const struct fl_record *line, const char *kinds)
{
	const char *kind = fl_record_get(line, "kind");

	return kind && fl_mail_list_has(kinds, kind);
}

/* False for a line that answers a request. Heartbeats and unknown kinds are skipped. */
static bool take_unasked(struct fl_mail *mail, const struct fl_record *line)
{
	mail->heard_at = fl_monotonic();
	if (!is_one_of(line, "mail,site,ended,fault"))
		return !is_one_of(line, "open,reply,send,item,data");
	fl_put_record(&mail->notices, line);
	fl_put_end(&mail->notices);
	return true;
}

enum fl_code fl_mail_answer(struct fl_mail *mail, struct fl_record *line, struct fl_error *err)
{
	do {
		const double began = fl_monotonic();

		FL_TRY(after_wait(mail, fl_link_receive(&mail->link, line, patience_of(mail), err),
				  began, err));
	} while (take_unasked(mail, line));
	return FL_OK;
}

static enum fl_code greet(struct fl_mail *mail, struct fl_error *err)
{
	struct fl_buffer greeting = { 0 };
	struct fl_record line;

	mail->beat_fault.code = FL_OK;
	fl_buffer_resize(&mail->notices, mail->notices_taken = 0);
	mail->link.on_wait = on_wait;
	mail->link.owner = mail;
	mail->connected_at = mail->beat_at = fl_monotonic();
	mail->may_link = mail->wants_links && !mail->dialer.proxy && fl_peer_is_here(mail->link.fd);
	fl_buffer_add(&greeting, mail->greeting.data, mail->greeting.size - 1);
	fl_buffer_add_text(&greeting, mail->may_link ? " links=yes\n" : "\n");

	const enum fl_code code = fl_mail_send(mail, &greeting, NULL, 0, err);

	fl_buffer_free(&greeting);
	FL_TRY(code);
	if (fl_mail_answer(mail, &line, err) != FL_OK) {
		/* A proxy with nobody behind it answers in a protocol of its own. */
		if (err->code == FL_EDATA && mail->dialer.is_proven)
			err->code = FL_EUNREACHABLE;
		return fl_failure(err);
	}
	FL_TRY(fl_field_real(&line, "silence", FL_REQUIRED, &mail->silence, err));
	FL_TRY(fl_field_real(&line, "uptime", FL_REQUIRED, &mail->uptime, err));
	FL_TRY(fl_field_real(&line, "beat", FL_REQUIRED, &mail->beat, err));
	mail->beat = FL_MIN(FL_MAX(mail->beat, SHORTEST_BEAT), FL_SILENCE_MAX);
	mail->admits_readers = fl_field_yes(&line, "readers");
	mail->dialer.is_proven = true;
	pthread_cond_signal(&mail->changed);
	return FL_OK;
}

/* A proxy checks the password, looks the server up and dials it before it answers. That can be
 * slow every time, so --connect-timeout may lengthen each try. */
static double dial_timeout(const struct fl_dialer *dialer)
{
	return dialer->proxy ? fmin(fmax(dialer->connect_timeout, DIAL_TIMEOUT), LONGEST_DIAL) :
			       DIAL_TIMEOUT;
}

static enum fl_code connect_once(struct fl_mail *mail, int stop, struct fl_error *err)
{
	const double timeout = dial_timeout(&mail->dialer);

	pthread_mutex_lock(&mail->lock);
	mail->stop = stop;
	mail->was_cut_off = mail->was_turned_away = false;
	fl_link_close(&mail->link);
	if (fl_dial_once(&mail->dialer, &mail->link, fl_monotonic() + timeout, err) == FL_OK)
		return fl_mail_end(mail, greet(mail, err), err);
	pthread_mutex_unlock(&mail->lock);
	return fl_failure(err);
}

enum fl_code fl_mail_connect(struct fl_mail *mail, double patience, int stop, struct fl_error *err)
{
	const double deadline = fl_monotonic() + patience;
	double pause = FIRST_PAUSE;
	enum fl_code code;

	while ((code = connect_once(mail, stop, err)) == FL_EUNREACHABLE && patience > 0) {
		const double now = fl_monotonic();
		const struct fl_error last = *err;

		if (now >= deadline)
			return fl_fail(err, code, "%s; no server there after %gs", last.message,
				       patience);
		if (poll(&(struct pollfd){ stop, POLLIN }, 1,
			 fl_milliseconds_until(FL_MIN(now + pause, deadline))) > 0)
			return FL_NO;
		pause = FL_MIN(pause * 1.5, LONGEST_PAUSE);
	}
	return code;
}

static enum fl_code read_notices(struct fl_mail *mail, struct fl_error *err)
{
	struct fl_record line;
	bool got;

	while (!mail->notices.size && fl_link_wait(&mail->link, POLLIN, 0)) {
		FL_TRY(fl_link_line(&mail->link, &line, &got, err));
		if (!got)
			continue;
		FL_TRY(after_wait(mail, fl_wire_error(&line, err), fl_monotonic(), err));
		if (!take_unasked(mail, &line))
			return fl_fail(err, FL_EDATA, "the server answered what nobody asked");
	}
	return fl_monotonic() < fl_mail_deadline(mail) ? FL_OK : fail_silent(mail, err);
}

bool fl_mail_has_news(struct fl_mail *mail)
{
	pthread_mutex_lock(&mail->lock);

	const bool has_news = fl_mail_is_up(mail) && (mail->notices_taken < mail->notices.size ||
						      fl_link_has_input(&mail->link));

	pthread_mutex_unlock(&mail->lock);
	return has_news;
}

enum fl_code fl_mail_notice(struct fl_mail *mail, struct fl_record *notice, struct fl_error *err)
{
	if (mail->notices_taken == mail->notices.size) {
		fl_buffer_resize(&mail->notices, mail->notices_taken = 0);
		FL_TRY(fl_mail_begin(mail, err));
		FL_TRY(fl_mail_end(mail, read_notices(mail, err), err));
		if (!mail->notices.size)
			return FL_NO;
	}

	const char *line = mail->notices.data + mail->notices_taken;

	fl_buffer_resize(&mail->notice, 0);
	fl_buffer_add(&mail->notice, line, strcspn(line, "\n"));
	mail->notices_taken += mail->notice.size + 1;
	return fl_record_parse(notice, mail->notice.data, FL_FIELDS_MAX, err);
}

enum fl_code fl_mail_parse_reply(const struct fl_record *line, enum fl_mail_reply *reply,
				 struct fl_error *err)
{
	for (*reply = 0; *reply < FL_MAIL_REPLY_COUNT && fl_wire_is(line, "reply"); ++*reply)
		if (fl_text_is(fl_record_get(line, "status"), fl_mail_reply_names[*reply]))
			return FL_OK;
	return fl_fail(err, FL_EDATA, "the server's answer makes no sense");
}

static enum fl_code tell(struct fl_mail *mail, const struct fl_buffer *line,
			 enum fl_mail_reply *reply, struct fl_error *err)
{
	struct fl_record answer;

	FL_TRY(fl_mail_send(mail, line, NULL, 0, err));
	if (!reply)
		return FL_OK;
	FL_TRY(fl_mail_answer(mail, &answer, err));
	return fl_mail_parse_reply(&answer, reply, err);
}

enum fl_code fl_mail_tell(struct fl_mail *mail, const struct fl_buffer *line,
			  enum fl_mail_reply *reply, struct fl_error *err)
{
	FL_TRY(fl_mail_begin(mail, err));
	return fl_mail_end(mail, tell(mail, line, reply, err), err);
}

enum fl_code fl_mail_acknowledge(struct fl_mail *mail, uint64_t serial, struct fl_error *err)
{
	struct fl_buffer line = { 0 };

	fl_put(&line, "kind", "ack");
	fl_put_u64(&line, "serial", serial);
	fl_put_end(&line);

	const enum fl_code code = fl_mail_tell(mail, &line, NULL, err);

	fl_buffer_free(&line);
	return code;
}
