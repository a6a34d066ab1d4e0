#include "flow/runner/remote.h"

#include <inttypes.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/maths.h"
#include "base/memory.h"
#include "flow/runner/dispatch.h"
#include "flow/task/report.h"
#include "keys/certificate.h"
#include "privacy/mask_plan.h"
#include "select/site_row.h"

#define HELD_ROUNDS 4 /* For this many rounds, a model is kept as a base of differences. */
#define RESENDING_PATIENCE (24 * 3600.0)

struct remote {
	struct fl_runner runner;
	struct fl_dispatch dispatch;
	struct fl_mail *mail;
	double connect_timeout;
	uint64_t unacknowledged; /* The serial of the letter with the last result, or 0. */
};

typedef enum fl_code action(struct remote *remote, void *context, struct fl_error *err);

static enum fl_code connect_within(struct remote *remote, double patience, struct fl_error *err)
{
	const enum fl_code code = fl_mail_connect(remote->mail, patience, remote->runner.wake, err);

	if (code == FL_NO)
		return fl_fail(err, FL_ELATER, "stopped while the server was away");
	if (code == FL_OK)
		fl_dispatch_restart(&remote->dispatch);
	remote->unacknowledged = 0;
	return code;
}

/* Repeat `act` until the link holds. The server may stay away for as long as a site may. */
static enum fl_code with_reconnect(struct remote *remote, action *act, void *context,
				   struct fl_error *err)
{
	enum fl_code code;

	while ((code = act(remote, context, err)) == FL_EUNREACHABLE) {
		if (!remote->mail->was_cut_off)
			fl_warn(remote->dispatch.client.observer, "%s; connecting again",
				err->message);
		FL_TRY(connect_within(remote,
				      FL_MAX(remote->connect_timeout, remote->mail->silence), err));
	}
	return code;
}

static enum fl_code take_notices(struct remote *remote, void *unused, struct fl_error *err)
{
	enum fl_code code;

	if (remote->unacknowledged)
		FL_TRY(fl_mail_acknowledge(remote->mail, remote->unacknowledged, err));
	remote->unacknowledged = 0;
	while ((code = fl_dispatch_take_notice(&remote->dispatch, err)) == FL_OK)
		continue;
	return code == FL_NO ? FL_OK : code;
}

/* Take notices and send orders until neither calls for the other. Notices come last, because more
 * of them may arrive while orders are being sent. */
static enum fl_code catch_up(struct remote *remote, struct fl_error *err)
{
	struct fl_dispatch *dispatch = &remote->dispatch;
	uint64_t before;

	FL_TRY(take_notices(remote, NULL, err));
	FL_TRY(fl_dispatch_send(dispatch, err));
	do {
		FL_TRY(take_notices(remote, NULL, err));
		FL_TRY(fl_dispatch_collect(dispatch, err));
		fl_dispatch_review(dispatch);
		before = dispatch->serial;
		FL_TRY(fl_dispatch_send(dispatch, err));
	} while (dispatch->serial != before || fl_mail_has_news(remote->mail));
	return FL_OK;
}

/* False at the deadline, or when `wake` is readable. */
static bool wait_for_news(const struct remote *remote, double deadline)
{
	struct pollfd polled[] = { { remote->mail->link.fd, POLLIN },
				   { remote->runner.wake, POLLIN },
				   { remote->dispatch.fetched, POLLIN } };
	const double check_at = fmin(fl_mail_deadline(remote->mail), remote->dispatch.known_by);

	if (fl_monotonic() >= deadline)
		return false;
	poll(polled, FL_COUNT(polled), fl_milliseconds_until(fmin(deadline, check_at)));
	return !polled[1].revents;
}

static enum fl_code submit(struct fl_runner *runner, const struct fl_task *task,
			   struct fl_error *err)
{
	fl_dispatch_add(&((struct remote *)runner)->dispatch, task);
	return FL_OK;
}

static void cancel(struct fl_runner *runner, const struct fl_task_name *name)
{
	struct fl_dispatch *dispatch = &((struct remote *)runner)->dispatch;

	for (struct fl_pending_task *pending = TAILQ_FIRST(&dispatch->pending), *later; pending;
	     pending = later) {
		later = TAILQ_NEXT(pending, all);
		if (!fl_task_matches(pending->task, name))
			continue;
		pending->contact->needs_orders |= pending->task->action != FL_KEEP;
		fl_dispatch_remove(dispatch, pending);
	}
}

static bool take_result(struct remote *remote, struct fl_result *result)
{
	struct fl_pending_task *pending;

	TAILQ_FOREACH(pending, &remote->dispatch.pending, all)
		if (pending->has_result && !pending->awaits_model) {
			*result = pending->result;
			pending->result = (struct fl_result){ 0 };
			remote->unacknowledged = pending->letter;
			fl_dispatch_remove(&remote->dispatch, pending);
			return true;
		}
	return false;
}

struct waiting {
	double deadline;
	struct fl_result *result;
};

/* Past a round's deadline, a fetch gets FL_MAIL_GRACE, as a transfer on the main link does. */
static bool wait_for_late_fetch(const struct remote *remote)
{
	const double cut_off = remote->runner.cut_off;
	const struct fl_pending_task *pending;

	TAILQ_FOREACH(pending, &remote->dispatch.pending, all)
		if (pending->fetch && cut_off && fl_monotonic() >= cut_off)
			return wait_for_news(remote, cut_off + FL_MAIL_GRACE);
	return false;
}

static enum fl_code await_result(struct remote *remote, void *context, struct fl_error *err)
{
	const struct waiting *waiting = context;

	do {
		FL_TRY(catch_up(remote, err));
		if (take_result(remote, waiting->result))
			return FL_OK;
	} while ((!remote->dispatch.has_news && wait_for_news(remote, waiting->deadline)) ||
		 wait_for_late_fetch(remote));
	remote->dispatch.has_news = false;
	return FL_NO;
}

static enum fl_code next(struct fl_runner *runner, double deadline, struct fl_result *result,
			 struct fl_error *err)
{
	struct remote *remote = (struct remote *)runner;
	enum fl_code code = FL_NO;

	if (!runner->cut_off || !remote->mail->was_cut_off || fl_monotonic() < runner->cut_off) {
		fl_mail_cut_off_at(remote->mail, runner->cut_off ? runner->cut_off : INFINITY);
		code = with_reconnect(remote, await_result, &(struct waiting){ deadline, result },
				      err);
		fl_mail_cut_off_at(remote->mail, INFINITY);
	}
	if (!remote->mail->was_cut_off)
		return code;
	return take_result(remote, result) ? FL_OK : FL_NO;
}

static double now(struct fl_runner *runner)
{
	return fl_monotonic();
}

static enum fl_code await_resending(struct remote *remote, const struct fl_contact *maker,
				    struct fl_error *err)
{
	const double deadline = fl_monotonic() + RESENDING_PATIENCE;

	do {
		FL_TRY(catch_up(remote, err));
		if (!*maker->resend.text)
			return FL_OK;
	} while (wait_for_news(remote, deadline));
	return fl_fail(err, FL_ELATER, "%s waiting for %s to send a model again",
		       fl_monotonic() < deadline ? "stopped while" : "gave up after a day of",
		       maker->id);
}

static enum fl_code fetch_model(struct remote *remote, void *context, struct fl_error *err)
{
	const struct fl_task_input *input = context;
	struct fl_dispatch *dispatch = &remote->dispatch;

	for (unsigned tries = 1;; tries++) {
		const enum fl_code code =
			fl_dispatch_take_model(dispatch, &input->model, input->maker, err);

		if (code == FL_OK || code == FL_EIO || !fl_mail_is_up(remote->mail))
			return code;
		err->code = FL_ELATER;
		if (tries == FL_TROUBLES_MAX || !input->maker)
			return fl_fail_at(err, "cannot fetch a model");

		struct fl_contact *maker = fl_roster_find(&dispatch->roster, input->maker);

		if (tries == 1)
			fl_warn(dispatch->client.observer, "%s: %s; sending again", maker->id,
				err->message);
		fl_dispatch_ask_again(maker, &input->model);
		FL_TRY(await_resending(remote, maker, err));
		if (*maker->lost.text)
			return fl_fail(err, FL_ENOINPUT, FL_MODEL_LOST, input->model.text,
				       maker->id);
	}
}

static enum fl_code fetch(struct fl_runner *runner, const struct fl_task_input *model,
			  struct fl_error *err)
{
	return with_reconnect((struct remote *)runner, fetch_model, (void *)model, err);
}

/* Send one request, after the orders that cancel tasks. */
static enum fl_code request(struct remote *remote, void *line, struct fl_error *err)
{
	enum fl_mail_reply reply;

	FL_TRY(catch_up(remote, err));
	fl_buffer_resize(&remote->dispatch.posted, 0);
	return fl_mail_tell(remote->mail, line, &reply, err);
}

static enum fl_code ask(struct fl_runner *runner, const char *kind, const char *keep,
			const char *spare, struct fl_error *err)
{
	struct fl_buffer line = { 0 };

	fl_put(&line, "kind", kind);
	fl_put_given(&line, "keep", keep);
	fl_put_given(&line, "spare", spare);
	fl_put_end(&line);

	const enum fl_code code = with_reconnect((struct remote *)runner, request, &line, err);

	fl_buffer_free(&line);
	return code;
}

/* A site that has a task may be sending its update, so the server is to spare its models. The list
 * has checksums, since ids may be long and hold commas. */
static enum fl_code retain(struct fl_runner *runner, struct fl_labels *models, struct fl_error *err)
{
	const struct fl_dispatch *dispatch = &((struct remote *)runner)->dispatch;
	const struct fl_pending_task *pending;
	const struct fl_contact *site;
	struct fl_buffer list = { 0 }, sites = { 0 };

	for (size_t i = 0; i < models->count; i++)
		fl_buffer_printf(&list, "%s%s", i ? "," : "",
				 fl_label_short(&models->items[i]).text);
	TAILQ_FOREACH(pending, &dispatch->pending, all)
		fl_buffer_printf(&sites, "%s%016" PRIx64, sites.size ? "," : "",
				 fl_hash_text(pending->contact->id));

	const enum fl_code code = ask(runner, "sweep", list.data, sites.data, err);

	TAILQ_FOREACH(pending, &dispatch->pending, all)
		fl_labels_add(models, &pending->result.model);
	STAILQ_FOREACH(site, &dispatch->roster, all)
		if (site->held_round + HELD_ROUNDS > dispatch->newest_round)
			fl_labels_add(models, &site->held);
	fl_buffer_free(&list);
	fl_buffer_free(&sites);
	return code;
}

static enum fl_code finish(struct fl_runner *runner, bool keeps_models, struct fl_error *err)
{
	return ask(runner, "end", keeps_models ? "yes" : NULL, NULL, err);
}

static enum fl_code send_handout(struct remote *remote, void *handout, struct fl_error *err)
{
	FL_TRY(take_notices(remote, NULL, err));
	return fl_dispatch_hand_out(&remote->dispatch, handout, err);
}

static enum fl_code hand_out(struct fl_runner *runner, const struct fl_buffer *handout,
			     struct fl_error *err)
{
	return with_reconnect((struct remote *)runner, send_handout, (void *)handout, err);
}

static enum fl_code read_shared(struct remote *remote, void *follower, struct fl_error *err)
{
	FL_TRY(take_notices(remote, NULL, err));
	return fl_dispatch_follow(&remote->dispatch, follower, err);
}

static enum fl_code follow(struct fl_runner *runner, struct fl_follower *follower,
			   struct fl_error *err)
{
	return with_reconnect((struct remote *)runner, read_shared, follower, err);
}

static struct fl_traffic traffic(struct fl_runner *runner)
{
	const struct fl_mail *mail = ((struct remote *)runner)->mail;

	return (struct fl_traffic){ mail->sent, mail->received };
}

/* This comes before each draw, so a site that cannot follow the plan is refused before anybody
 * trains. */
static enum fl_code list_sites(struct fl_runner *runner, struct fl_buffer *rows,
			       struct fl_error *err)
{
	struct remote *remote = (struct remote *)runner;
	struct fl_dispatch *dispatch = &remote->dispatch;
	const struct fl_contact *site;

	FL_TRY(with_reconnect(remote, take_notices, NULL, err));
	dispatch->has_news = false;
	STAILQ_FOREACH(site, &dispatch->roster, all) {
		FL_TRY(fl_contact_check(site, dispatch->run->plan, err));
		runner->has_old_sites |=
			fl_contact_is_old(site) && fl_contact_audiences(site, dispatch->run->plan);
		if (site->keys && (site->card || !dispatch->client.card))
			FL_TRY(fl_gather_site(rows, site->id, site->keys,
					      !fl_dispatch_is_gone(dispatch, site), err));
	}
	return FL_OK;
}

static const char *card_of(struct fl_runner *runner, const char *id, size_t *min_sites)
{
	struct fl_dispatch *dispatch = &((struct remote *)runner)->dispatch;
	const struct fl_contact *site = fl_roster_find(&dispatch->roster, id);
	const double asked = fl_if_nan(fl_report_figure(site->keys, "min_sites"), FL_MIN_SITES);

	if (!site->card || fl_dispatch_is_gone(dispatch, site))
		return NULL;
	*min_sites = (size_t)fmax((double)*min_sites, fmin(asked, FL_SECURE_SITES_MAX));
	return site->card;
}

static void release(struct fl_runner *runner)
{
	struct fl_dispatch *dispatch = &((struct remote *)runner)->dispatch;
	struct fl_error why;

	/* A run that halts has cancelled its tasks, and the sites should hear of it. */
	if (fl_mail_is_up(&dispatch->client.mail) && TAILQ_EMPTY(&dispatch->pending) &&
	    fl_dispatch_send(dispatch, &why) != FL_OK)
		fl_warn(dispatch->client.observer, "%s", why.message);
	cancel(runner, NULL);
	fl_mail_client_close(&dispatch->client);
	fl_kit_free(&dispatch->signing_kit);
	fl_roster_free(&dispatch->roster);
	fl_orders_free(&dispatch->keyring.issued);
	fl_buffer_free(&dispatch->posted);
	fl_close(&dispatch->fetched);
	free(runner);
}

static enum fl_code load_kit(struct fl_dispatch *dispatch, const char *kit, struct fl_error *err)
{
	const char *flag = dispatch->run->plan->is_secure ? "--secure" : "--private";

	FL_TRY(fl_mail_client_load_kit(&dispatch->client, kit, err));
	fl_certificate_identity(dispatch->client.kit.certificate, &dispatch->self);
	if (dispatch->self.role != FL_ROLE_ADMIN)
		return fl_fail(err, FL_EDENIED, "%s: %s needs an admin's kit", kit, flag);
	dispatch->keyring =
		(struct fl_keyring){ dispatch->run, &dispatch->roster, &dispatch->client.kit };
	return fl_keyring_load(&dispatch->keyring, err);
}

static enum fl_code start(struct remote *remote, const struct fl_remote_options *options,
			  struct fl_error *err)
{
	const struct fl_run_context *run = remote->dispatch.run;
	struct fl_buffer fields = { 0 };

	if (options->is_private)
		FL_TRY(load_kit(&remote->dispatch, options->endpoint->kit, err));
	if ((remote->dispatch.fetched = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
		return fl_fail_errno(err, "eventfd");
	fl_put(&fields, "run", run->plan->name);
	fl_put_checksum(&fields, "token", run->token);

	const enum fl_code code = fl_mail_open(remote->mail, options->endpoint, fields.data, err);

	fl_buffer_free(&fields);
	remote->mail->wants_links = true;
	return code == FL_OK ? connect_within(remote, remote->connect_timeout, err) : code;
}

enum fl_code fl_remote_runner_new(struct fl_runner **runner, const struct fl_run_context *run,
				  const struct fl_remote_options *options, struct fl_error *err)
{
	struct remote *remote = fl_alloc(1, sizeof(*remote));

	*remote = (struct remote){
		.runner = { submit, next, cancel, now, release, fetch, retain, list_sites, card_of,
			    finish, traffic, hand_out, follow, .wake = run->stop },
		.dispatch = { run,
			      { .store = run->store, .observer = options->observer },
			      .endpoint = *options->endpoint,
			      .fetched = -1 },
		.mail = &remote->dispatch.client.mail,
		.connect_timeout = options->endpoint->connect_timeout,
	};
	STAILQ_INIT(&remote->dispatch.roster);
	TAILQ_INIT(&remote->dispatch.pending);

	const enum fl_code code = start(remote, options, err);

	*runner = code == FL_OK ? &remote->runner : NULL;
	if (code != FL_OK)
		release(&remote->runner);
	return code;
}
