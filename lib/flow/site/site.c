#include "flow/site/site.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/random.h"
#include "flow/runner/local.h"
#include "flow/site/guard.h"
#include "flow/site/mail.h"
#include "flow/site/screen.h"
#include "flow/site/send.h"
#include "flow/site/transfers.h"
#include "flow/site/work.h"
#include "keys/certificate.h"

#define FIRST_PAUSE 0.01
#define LONGEST_PAUSE 10.0

struct agent {
	struct fl_site site;
	struct fl_site_worker worker;
	struct fl_mail *mail;
	struct fl_identity self;
	int wake; /* An epoll over the link and the request to stop. */
	double pause, retry_at; /* The pause between tries to connect, and the next try. */
	struct fl_error last_failure; /* Of those tries. Only a new one gets a warning. */
	struct fl_random jitter; /* Keeps the sites from all meeting a restarted server at once. */
};

static enum fl_code watch(const struct agent *agent, int fd, struct fl_error *err)
{
	struct epoll_event event = { .events = EPOLLIN };

	return epoll_ctl(agent->wake, EPOLL_CTL_ADD, fd, &event) == 0 ? FL_OK :
									fl_fail_errno(err, "epoll");
}

static enum fl_code connect_within(struct agent *agent, double patience, struct fl_error *err)
{
	struct fl_site *site = &agent->site;
	struct fl_site_run *run;

	FL_TRY(fl_mail_connect(agent->mail, patience, site->options->stop, err));
	fl_site_folder_mark_set_up(&site->folder);
	STAILQ_FOREACH(run, &site->folder.runs, all)
		run->letter = 0;
	FL_TRY(watch(agent, agent->mail->link.fd, err));
	return fl_site_repeat_word(site, err);
}

/* The pause stays below the heartbeat's, so the site tries several times before it counts as
 * gone. */
static void back_off(struct agent *agent, const struct fl_error *why)
{
	if (agent->pause == 0 || !fl_text_is(why->message, agent->last_failure.message))
		fl_warn(agent->site.options->observer, "%s; connecting again", why->message);
	agent->last_failure = *why;
	agent->pause = FL_MIN(FL_MAX(agent->pause * 1.5, FIRST_PAUSE),
			      FL_MIN(agent->mail->beat, LONGEST_PAUSE));
	agent->retry_at =
		fl_monotonic() + agent->pause * (0.5 + fl_random_unit(&agent->jitter) / 2);
}

static enum fl_code take_notices(struct agent *agent, struct fl_error *err)
{
	enum fl_code code;

	while ((code = fl_site_take_notice(&agent->site, err)) == FL_OK)
		continue;
	return code == FL_NO ? FL_OK : code;
}

/* Orders are read first, since they may have withdrawn what was about to be sent or begun. */
static enum fl_code exchange_mail(struct agent *agent, struct fl_error *err)
{
	const struct fl_site_options *options = agent->site.options;
	enum fl_code code;

	if (!fl_mail_is_up(agent->mail) && fl_monotonic() < agent->retry_at)
		return fl_site_worker_review(&agent->worker, err);
	if (!fl_mail_is_up(agent->mail))
		FL_TRY(connect_within(agent,
				      options->is_once && !agent->worker.run ?
					      options->endpoint->connect_timeout :
					      0,
				      err));
	FL_TRY(take_notices(agent, err));
	FL_TRY(fl_site_follow_runs(&agent->site, err));
	do
		FL_TRY(fl_site_worker_review(&agent->worker, err));
	while ((code = fl_site_send_results(&agent->site, err)) == FL_NO);
	FL_TRY(code);
	agent->pause = 0;
	return FL_OK;
}

/* Pruning waits until the trainer has been started, so that it does not delay training. */
static enum fl_code work(struct agent *agent, struct fl_error *err)
{
	struct fl_site *site = &agent->site;
	const bool is_up = fl_mail_is_up(agent->mail);
	const double deadline = is_up ? fl_mail_deadline(agent->mail) : agent->retry_at;
	const bool prunes = site->needs_pruning && is_up;
	const enum fl_code code = fl_site_worker_wait(
		&agent->worker, prunes || fl_mail_has_news(agent->mail) ? 0 : deadline, err);

	if (code != FL_NO)
		return code;
	site->needs_pruning &= !prunes;
	return prunes ? fl_site_folder_prune(&site->folder, err) : FL_OK;
}

/* Whether to connect again after this failure. The refusal of our kit is final, and so is being
 * replaced by a site of the same name. Whatever else ends the link may mend. */
static bool is_temporary(const struct agent *agent, enum fl_code code, bool was_up)
{
	if (fl_mail_is_up(agent->mail))
		return false;
	if (agent->site.options->is_once)
		return code == FL_EUNREACHABLE && (was_up || agent->worker.run);
	return code != FL_EDENIED && !(agent->mail->was_turned_away && was_up);
}

static enum fl_code serve(struct agent *agent, struct fl_error *err)
{
	const struct fl_site_options *options = agent->site.options;

	FL_TRY(connect_within(agent, options->endpoint->connect_timeout, err));
	while (!fl_is_readable(options->stop)) {
		const bool was_up = fl_mail_is_up(agent->mail);
		enum fl_code code = exchange_mail(agent, err);

		if (code == FL_OK && options->is_once && !agent->worker.run &&
		    fl_mail_is_up(agent->mail))
			return fl_site_folder_prune(&agent->site.folder, err);
		if (code == FL_OK)
			code = work(agent, err);
		if (code != FL_OK &&
		    (fl_is_readable(options->stop) || !is_temporary(agent, code, was_up)))
			return code;
		if (code != FL_OK)
			back_off(agent, err);
	}
	return FL_OK;
}

static enum fl_code identify(struct agent *agent, struct fl_error *err)
{
	const struct fl_site_options *options = agent->site.options;
	struct fl_mail_client *client = &agent->site.client;
	const char *kit = options->endpoint->kit;

	client->site = options->id;
	if (!kit)
		return options->id ? FL_OK : fl_fail(err, FL_EUSAGE, "--name or --kit is needed");
	FL_TRY(fl_mail_client_load_kit(client, kit, err));
	fl_certificate_identity(client->kit.certificate, &agent->self);
	if (agent->self.role != FL_ROLE_SITE) /* Runs would wait for it in vain. */
		return fl_fail(err, FL_EDENIED,
			       "%s: the kit of %s has the role %s; a site needs a site's", kit,
			       agent->self.name, fl_role_names[agent->self.role]);
	if (options->id && !fl_text_is(options->id, agent->self.name))
		return fl_fail(err, FL_EDENIED, "%s: the kit of %s cannot act as %s", kit,
			       agent->self.name, options->id);
	client->site = agent->self.name;
	return FL_OK;
}

static enum fl_code open_mail(struct agent *agent, struct fl_error *err)
{
	const struct fl_site *site = &agent->site;
	struct fl_buffer fields = { 0 };

	fl_put(&fields, "site", site->client.site);
	fl_put_checksum(&fields, "token", site->folder.token);
	fl_put_given(&fields, "keys", site->options->keys);
	fl_put_given(&fields, "card", site->client.card);
	if (site->options->silence)
		fl_put_real(&fields, "silence", site->options->silence);
	fl_put_u64(&fields, "orders", FL_ORDERS_VERSION);

	const enum fl_code code =
		fl_mail_open(agent->mail, site->options->endpoint, fields.data, err);

	agent->mail->dialer.is_proven = site->folder.is_set_up;
	fl_buffer_free(&fields);
	return code;
}

static enum fl_code open_runner(struct agent *agent, struct fl_error *err)
{
	const struct fl_site_options *options = agent->site.options;
	const struct fl_local_options local = { .trainer = options->trainer,
						.is_resident = options->is_resident,
						.is_site = true,
						.sendable = options->sendable,
						.shared_lines = options->shared_lines,
						.store = &agent->site.folder.store,
						.folder = agent->site.home,
						.own_model = options->own_model,
						.jobs = 1,
						.time_limit = options->time_limit,
						.observer = options->observer };

	if ((agent->wake = epoll_create1(EPOLL_CLOEXEC)) < 0)
		return fl_fail_errno(err, "epoll");
	FL_TRY(watch(agent, options->stop, err));
	FL_TRY(fl_local_runner_new(&agent->worker.runner, &local, err));
	agent->worker.runner->wake = agent->wake;
	return fl_local_runner_new(&agent->worker.quick_runner, &local, err);
}

/* A missing --model is reported at the start, and not days later when a run asks for it. */
static enum fl_code check_own_model(const struct fl_site *site, struct fl_error *err)
{
	if (!site->options->own_model)
		return FL_OK;

	char *path = fl_path_expand(site->options->own_model, "{id}", site->client.site);
	const enum fl_code code = access(path, R_OK) == 0 ? FL_OK : fl_fail_input(err, "%s", path);

	free(path);
	return code;
}

static enum fl_code start(struct agent *agent, struct fl_error *err)
{
	struct fl_site *site = &agent->site;
	const struct fl_site_options *options = site->options;

	FL_TRY(identify(agent, err));
	FL_TRY(fl_command_check(options->trainer[0], err));
	FL_TRY(check_own_model(site, err));
	site->home = options->folder ? fl_strdup(options->folder) :
				       fl_path_expand("{id}.site", "{id}", site->client.site);
	FL_TRY(fl_site_folder_open(&site->folder, site->home, site->client.site,
				   options->output_flags, err));
	site->folder.store.observer = options->observer;
	site->needs_pruning = true; /* A kill may have cut the last pruning short. */
	agent->jitter = fl_random_stream(site->folder.token, 0);
	FL_TRY(fl_guard_open(site, err));
	FL_TRY(fl_site_screen_stored(site, err));
	if (fl_site_folder_has_work(&site->folder))
		FL_TRY(fl_site_folder_check(&site->folder, err));
	FL_TRY(open_runner(agent, err));
	FL_TRY(open_mail(agent, err));
	return fl_log_letter(site, (struct fl_transfer){ .is_sent = true, .peer = "server" },
			     "greeting", &agent->mail->greeting, err);
}

enum fl_code fl_site_serve(const struct fl_site_options *options, struct fl_error *err)
{
	struct agent agent = {
		.site = { options,
			  .client = { &agent.site.folder.store, .observer = options->observer } },
		.worker = { &agent.site },
		.mail = &agent.site.client.mail,
		.wake = -1,
	};
	enum fl_code code = start(&agent, err);

	if (code == FL_OK)
		code = serve(&agent, err);
	fl_mail_client_close(&agent.site.client);
	if (agent.worker.runner)
		agent.worker.runner->free(agent.worker.runner);
	if (agent.worker.quick_runner)
		agent.worker.quick_runner->free(agent.worker.quick_runner);
	fl_ledger_close(agent.site.ledger);
	fl_site_folder_close(&agent.site.folder);
	fl_signers_free(&agent.site.admins);
	fl_buffer_free(&agent.site.word);
	free(agent.site.word_run);
	fl_close(&agent.wake);
	free(agent.site.home);
	return code == FL_NO || agent.mail->was_cut_off ||
			       (code == FL_ELATER && fl_is_readable(options->stop)) ?
		       FL_OK :
		       code;
}
