#include "flow/runner/follower.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/memory.h"
#include "state/entry.h"

struct session {
	struct fl_follower *follower;
	struct fl_mail_client *client;
	const struct fl_orders *orders;
};

/* The name has the handout's checksum, so that no result of an earlier one counts. The caller frees
 * it. */
static char *letter_name(const struct fl_follower *follower, struct fl_task_name task)
{
	char name[FL_TASK_NAME_SIZE];

	return fl_format("%016" PRIx64 ".%s", follower->handout, fl_print_task_name(name, task));
}

enum fl_code fl_share_letter(const struct fl_follower *follower, struct fl_mail_client *client,
			     const struct fl_orders *orders, const char *name,
			     const struct fl_buffer *text, struct fl_error *err)
{
	const struct fl_mail_item item = { orders->run, orders->token, .name = name,
					   .is_shared = true };
	const struct fl_party *coordinator = orders->parties;

	if (follower->on_letter)
		FL_TRY(follower->on_letter(follower->context, &item, true, text, err));

	struct fl_readers readers = fl_orders_readers(orders, FL_FOR_ALL);

	if (orders->party_count && !(coordinator->audiences & 1U << FL_FOR_ALL))
		fl_readers_add(&readers,
			       (struct fl_addressee){ coordinator->name, coordinator->card });

	const enum fl_code code = fl_send_letter(client, item, text, &readers, err);

	free(readers.items);
	return code == FL_NO ? FL_OK : code;
}

/* A trainer's last lines are for the coordinator alone, so they are left out. */
enum fl_code fl_share_result(const struct fl_follower *follower, struct fl_mail_client *client,
			     const struct fl_orders *orders, struct fl_result result,
			     struct fl_error *err)
{
	char *name = letter_name(follower, result.name);
	struct fl_buffer line = { 0 };

	result.log = NULL;
	fl_result_put(&line, &result);
	fl_put_real(&line, "time", fl_wall_clock());
	fl_put_end(&line);

	const enum fl_code code = fl_share_letter(follower, client, orders, name, &line, err);

	fl_buffer_free(&line);
	free(name);
	return code;
}

/* FL_NO if the server has no such letter. Free it, on failure too. */
static enum fl_code take(const struct session *session, const char *name, struct fl_letter *letter,
			 struct fl_error *err)
{
	const struct fl_follower *follower = session->follower;
	const struct fl_orders *orders = session->orders;
	const struct fl_mail_item address = { orders->run, orders->token, .name = name,
					      .is_shared = true };
	const struct fl_opener opener = { NULL,
					  orders->party_count ? orders->parties[0].name : NULL,
					  orders->keys, orders->key_count };

	FL_TRY(fl_take_letter(session->client, &address, opener.issuer ? &opener : NULL, letter,
			      err));
	return follower->on_letter ? follower->on_letter(follower->context, letter->item, false,
							 &letter->text, err) :
				     FL_OK;
}

static enum fl_code begin(const struct session *session, struct fl_error *err)
{
	struct fl_follower *follower = session->follower;
	struct fl_letter letter;
	enum fl_code code = take(session, FL_HANDOUT_LETTER, &letter, err);

	if (code == FL_OK &&
	    (letter.item->from || fl_hash_text(fl_buffer_text(&letter.text)) != follower->handout))
		code = FL_NO;
	if (code == FL_OK && !follower->replica.text)
		code = fl_replica_open(&follower->replica, letter.text.data, err);
	follower->has_begun = code == FL_OK;
	follower->time = follower->replica.time;
	fl_letter_free(&letter);
	return code;
}

/* A site speaks for its own task, and any party may say that a site is gone. */
static enum fl_code check_sender(const struct fl_replica *replica, const struct fl_task *task,
				 const struct fl_result *result, const char *from,
				 struct fl_error *err)
{
	if (from && (result->ending == FL_SILENT ? !fl_replica_has_member(replica, from) :
						   !fl_text_is(from, task->site)))
		return fl_fail(err, FL_EDATA, "it comes from %s", from);
	if (!fl_same_task(result->name, task->name) ||
	    result->task_checksum != fl_task_checksum(task))
		return fl_fail(err, FL_EDATA, "it was made from other inputs");
	return FL_OK;
}

/* The coordinator does no task, so a failure that it posts is the order to abort. */
static enum fl_code use(struct fl_follower *follower, struct fl_turn *turn,
			struct fl_letter *letter, struct fl_error *err)
{
	const char *from = letter->item->from;
	struct fl_result result = { 0 };
	struct fl_record line;

	fl_buffer_resize(&letter->text, strcspn(fl_buffer_text(&letter->text), "\n"));
	FL_TRY(fl_record_parse(&line, letter->text.data, FL_KEYS_MAX, err));

	enum fl_code code = fl_result_parse(&result, &line, err);

	if (code == FL_OK)
		code = check_sender(&follower->replica, turn->task, &result, from, err);
	if (code == FL_OK && !from && result.ending != FL_SILENT) {
		fl_replica_halt(&follower->replica, FL_ABORTED);
	} else if (code == FL_OK) {
		follower->time =
			fmax(follower->time, fmin(fl_record_real(&line, "time"), fl_wall_clock()));
		fl_replica_take(&follower->replica, turn, &result);
		if (turn->outcome != FL_REPORT_OK && follower->on_failure)
			follower->on_failure(follower->context, turn, &result);
	}
	fl_result_free(&result);
	return code;
}

/* FL_NO if the turn has no result yet. */
static enum fl_code read_result(const struct session *session, struct fl_turn *turn,
				struct fl_error *err)
{
	struct fl_follower *follower = session->follower;
	char *name = letter_name(follower, turn->task->name);
	struct fl_letter letter;
	enum fl_code code = take(session, name, &letter, err);

	if (code == FL_OK)
		code = use(follower, turn, &letter, err);
	if ((code == FL_EDATA || code == FL_EDENIED) && fl_mail_is_up(&session->client->mail)) {
		fl_error_prefix(err, "the result of %s cannot be used", turn->site);
		fl_replica_halt(&follower->replica, err->message);
		code = FL_OK;
	}
	fl_letter_free(&letter);
	free(name);
	return code;
}

/* FL_NO if the site is offline, or no longer has the run's orders. */
static enum fl_code probe(const struct session *session, const char *site, struct fl_error *err)
{
	enum fl_mail_reply reply = FL_MAIL_DONE;
	struct fl_buffer line = { 0 };

	fl_put(&line, "kind", "probe");
	fl_put(&line, "run", session->orders->run);
	fl_put_checksum(&line, "token", session->orders->token);
	fl_put(&line, "site", site);
	fl_put_end(&line);

	const enum fl_code code = fl_mail_tell(&session->client->mail, &line, &reply, err);

	fl_buffer_free(&line);
	return code == FL_OK && reply == FL_MAIL_ABSENT ? FL_NO : code;
}

/* Post a failure for the turn, if its site is gone or the run is to end. FL_NO if it is to be
 * waited for. A site that the round cannot do without is waited for too, since it may return. */
static enum fl_code pass_over(const struct session *session, const struct fl_turn *turn,
			      struct fl_error *err)
{
	struct fl_follower *follower = session->follower;
	const struct fl_result result = {
		turn->task->name, follower->aborts ? FL_FAILED : FL_SILENT,
		follower->aborts ? FL_ABORTED : "the site is offline, or has left the run",
		.task_checksum = fl_task_checksum(turn->task)
	};

	if (!follower->aborts) {
		const enum fl_code code = fl_text_is(turn->site, session->client->site) ?
						  FL_OK :
						  probe(session, turn->site, err);

		follower->is_blocked =
			code == FL_NO && !fl_replica_can_pass_over(&follower->replica, turn);
		if (code != FL_NO || follower->is_blocked)
			return code == FL_OK ? FL_NO : code;
	}
	return fl_share_result(follower, session->client, session->orders, result, err);
}

enum fl_code fl_follow(struct fl_follower *follower, struct fl_mail_client *client,
		       const struct fl_orders *orders, struct fl_error *err)
{
	const struct session session = { follower, client, orders };
	struct fl_turn *turn;

	follower->awaited = NULL;
	follower->is_blocked = false;
	if (!follower->has_begun)
		FL_TRY(begin(&session, err));
	while ((turn = fl_replica_advance(&follower->replica))) {
		enum fl_code code = read_result(&session, turn, err);

		if (code == FL_NO && (code = pass_over(&session, turn, err)) == FL_OK)
			code = read_result(&session, turn, err);
		follower->awaited = code == FL_NO ? turn : NULL;
		FL_TRY(code);
	}
	return follower->replica.stage == FL_REPLICA_PUBLISHED ? FL_OK : FL_NO;
}
