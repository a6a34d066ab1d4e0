#include "flow/site/send.h"

#include <stdlib.h>

#include "base/memory.h"
#include "flow/mailbox/mail_models.h"
#include "flow/runner/trainer_log.h"
#include "flow/site/consent.h"
#include "flow/site/receipts.h"
#include "flow/site/transfers.h"
#include "flow/task/boxes.h"
#include "flow/task/kept.h"

struct fl_mail_item fl_site_run_item(const struct fl_site_run *run, const char *name)
{
	return (struct fl_mail_item){ .run = run->orders.run,
				      .token = run->orders.token,
				      .name = name };
}

enum fl_code fl_site_repeat_word(struct fl_site *site, struct fl_error *err)
{
	if (!site->word.size || !fl_mail_is_up(&site->client.mail))
		return FL_OK;
	FL_TRY(fl_log_letter(site, (struct fl_transfer){ site->word_run, 0, true, "server" },
			     "word", &site->word, err));
	return fl_mail_tell(&site->client.mail, &site->word, NULL, err);
}

enum fl_code fl_site_send_word(struct fl_site *site, const struct fl_mail_item *run,
			       struct fl_site_word word, struct fl_error *err)
{
	struct fl_buffer *line = &site->word;

	free(site->word_run);
	site->word_run = fl_strdup(run->run);
	fl_buffer_resize(line, 0);
	fl_put(line, "kind", "word");
	fl_put(line, "run", run->run);
	fl_put_checksum(line, "token", run->token);
	fl_put_u64(line, "round", word.round);
	fl_put_given(line, "action", word.action);
	fl_put_given(line, "error", word.error);
	fl_put_given(line, "done", word.is_done ? "yes" : NULL);
	fl_put_end(line);
	return fl_site_repeat_word(site, err);
}

/* End `line`, send it as a letter, and free it and `readers`. If the run is not open at the server
 * the letter is dropped, since the coordinator will ask again. */
static enum fl_code send_line(struct fl_site *site, struct fl_mail_item letter, uint32_t round,
			      struct fl_buffer *line, struct fl_readers readers,
			      struct fl_error *err)
{
	const struct fl_site_run *run = fl_site_run_named(&site->folder, letter.run);
	const struct fl_orders none = { 0 };
	const char *peer = fl_coordinator_name(
		run && run->orders.token == letter.token ? &run->orders : &none);

	fl_put_end(line);

	enum fl_code code =
		fl_log_letter(site, (struct fl_transfer){ letter.run, round, true, peer },
			      letter.name, line, err);

	if (code == FL_OK)
		code = fl_send_letter(&site->client, letter, line, &readers, err);
	fl_buffer_free(line);
	free(readers.items);
	return code == FL_NO ? FL_OK : code;
}

enum fl_code fl_site_send_trouble(struct fl_site *site, const struct fl_mail_item *about,
				  const struct fl_error *why, struct fl_buffer *line,
				  struct fl_error *err)
{
	const struct fl_mail_item letter = { about->run, about->token, .name = FL_TROUBLE_LETTER };
	const struct fl_site_run *run = fl_site_run_named(&site->folder, about->run);

	fl_warn(site->options->observer, "%s: %s", about->run, why->message);
	fl_put(line, "reason", why->message);
	if (run)
		fl_put_u64(line, "serial", run->orders.serial);
	FL_TRY(send_line(site, letter, 0, line, (struct fl_readers){ 0 }, err));
	return fl_site_send_word(site, about, (struct fl_site_word){ .error = why->message }, err);
}

static enum fl_code log_model(struct fl_site *site, const struct fl_orders *orders,
			      const struct fl_finished_task *finished, struct fl_error *err)
{
	const struct fl_transfer transfer = { orders->run, finished->result.name.round, true,
					      finished->audience == FL_FOR_COORDINATOR ?
						      fl_coordinator_name(orders) :
						      fl_audience_names[finished->audience] };
	struct fl_model_digest digest;

	FL_TRY(fl_digest_stored(&site->digests, &site->folder.store, &finished->result.model,
				&digest, err));
	return fl_log_model(site, transfer, &digest, err);
}

static enum fl_code send_model(struct fl_site *site, const struct fl_site_run *run,
			       const struct fl_finished_task *finished, bool must_replace,
			       struct fl_error *err)
{
	const struct fl_orders *orders = &run->orders;
	const struct fl_label *label = &finished->result.model;
	const bool is_sealed =
		fl_label_is_box(label) ? orders->seals_boxes : orders->party_count > 0;
	struct fl_readers readers = is_sealed ? fl_orders_readers(orders, finished->audience) :
						(struct fl_readers){ 0 };
	const struct fl_parcel parcel = {
		label, &readers, must_replace,
		fl_update_difference(
			must_replace ? NULL : fl_orders_task(orders, finished->result.name), label)
	};
	const enum fl_code code =
		is_sealed && !readers.count ?
			fl_fail(err, FL_EDATA, "%s: nobody to seal it to", label->text) :
			fl_send_model(&site->client, fl_site_run_item(run, NULL), &parcel, err);

	free(readers.items);
	return code == FL_NO ? FL_OK : code;
}

/* Turn a result that cannot or may not leave into a failure, which leaves no kept state. The
 * failure is stored first, so that a restart never sends a result whose state has gone. */
static enum fl_code withhold(struct fl_site *site, const struct fl_site_run *run,
			     struct fl_result *result, bool is_refused, struct fl_error *err)
{
	const struct fl_task *task = fl_orders_task(&run->orders, result->name);

	fl_warn(site->options->observer, "%s: %s", run->orders.run, err->message);
	if (is_refused)
		fl_result_refuse(result, err);
	else
		fl_result_fail(result, FL_FAILED, "%s", err->message);
	FL_TRY(fl_site_run_save(&site->folder, run, err));
	return task && task->action == FL_TRAIN ?
		       fl_kept_discard(site->home, task, site->folder.store.flags, err) :
		       FL_OK;
}

/* If the link or the server is at fault, the result waits. Any other failure, as past the quota,
 * takes its place. */
static enum fl_code release_model(struct fl_site *site, const struct fl_site_run *run,
				  struct fl_finished_task *finished, struct fl_error *err)
{
	struct fl_result *result = &finished->result;

	if (!*result->model.text)
		return FL_OK;
	FL_TRY(log_model(site, &run->orders, finished, err));
	if (send_model(site, run, finished, false, err) == FL_OK)
		return FL_OK;
	if (!fl_mail_is_up(&site->client.mail) && err->code != FL_EIO)
		return fl_failure(err);
	return fl_store_has(&site->folder.store, &result->model) ?
		       withhold(site, run, result, false, err) :
		       FL_NO;
}

enum fl_code fl_site_send_result(struct fl_site *site, const struct fl_site_run *run,
				 struct fl_finished_task *finished, struct fl_error *err)
{
	struct fl_result *result = &finished->result;
	char name[FL_TASK_NAME_SIZE];
	struct fl_buffer line = { 0 };
	enum fl_code code = fl_approve_result(site, run, finished, err);

	if (code == FL_EDENIED)
		code = withhold(site, run, result, true, err);
	if (code == FL_OK)
		code = release_model(site, run, finished, err);
	if (code == FL_OK)
		code = fl_site_put_receipt(&line, site, &run->orders, result, err);
	if (code != FL_OK)
		return code == FL_ENOINPUT ? FL_NO : code;
	if (!run->orders.handout) {
		fl_result_put(&line, result);
		FL_TRY(send_line(site,
				 fl_site_run_item(run, fl_print_task_name(name, result->name)),
				 result->name.round, &line,
				 fl_orders_readers(&run->orders, FL_FOR_COORDINATOR), err));
	} else if (run->follower.replica.stage == FL_REPLICA_WAITING) {
		FL_TRY(fl_share_result(&run->follower, &site->client, &run->orders, *result, err));
	}
	return fl_site_run_mark_sent(&site->folder, run, finished, err);
}

/* A model that may not leave counts as lost. */
enum fl_code fl_site_resend(struct fl_site *site, const struct fl_site_run *run,
			    struct fl_error *err)
{
	const struct fl_orders *orders = &run->orders;
	const struct fl_label wanted = fl_label_short(&orders->resend);
	struct fl_buffer line = { 0 };
	bool has_it = false;

	for (size_t i = orders->finished_count; i-- > 0 && !has_it;) {
		struct fl_finished_task *finished = &orders->finished[i];

		if (!fl_label_is(&finished->result.model, wanted.text))
			continue;

		enum fl_code code = fl_approve_result(site, run, finished, err);

		if (code == FL_OK)
			code = log_model(site, orders, finished, err);
		if (code == FL_EDENIED || code == FL_ENOINPUT)
			continue;
		FL_TRY(code);
		if (send_model(site, run, finished, true, err) != FL_OK &&
		    !fl_mail_is_up(&site->client.mail))
			return fl_failure(err);
		has_it = fl_store_has(&site->folder.store, &finished->result.model);
	}
	fl_put(&line, "model", wanted.text);
	fl_put_given(&line, "lost", has_it ? NULL : "yes");
	return send_line(site, fl_site_run_item(run, FL_RESENT_LETTER), 0, &line,
			 (struct fl_readers){ 0 }, err);
}

enum fl_code fl_site_record_result(struct fl_site *site, struct fl_site_run *run,
				   struct fl_result result, struct fl_error *err)
{
	const struct fl_task *task = fl_orders_task(&run->orders, result.name);

	if (result.reason) {
		char *place = fl_format("%s: round %u", run->orders.run, result.name.round);

		fl_warn_of_failure(site->options->observer, place, result.reason, site->home,
				   task->site);
		free(place);
	}
	if (fl_label_is_box(&result.model))
		run->orders.box = result.model;
	result.task_checksum = fl_task_checksum(task);
	fl_orders_add_finished(&run->orders, (struct fl_finished_task){ result, task->audience });
	return fl_site_run_save(&site->folder, run, err);
}
