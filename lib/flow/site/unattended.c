#include "flow/site/unattended.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/memory.h"
#include "flow/site/send.h"
#include "flow/site/transfers.h"

enum fl_code fl_site_check_handout(const struct fl_orders *orders, struct fl_error *err)
{
	struct fl_replica replica;

	if (!orders->handout)
		return FL_OK;

	enum fl_code code = fl_replica_open(&replica, orders->handout, err);

	if (code == FL_OK &&
	    (!fl_text_is(replica.plan.name, orders->run) || replica.view.token != orders->token ||
	     orders->task_count || orders->is_secure || orders->entry))
		code = fl_fail(err, FL_EDATA, "orders: their handout does not fit them");
	fl_replica_free(&replica);
	return code;
}

static enum fl_code log_letter(void *site, const struct fl_mail_item *item, bool is_sent,
			       const struct fl_buffer *text, struct fl_error *err)
{
	const struct fl_site_run *run =
		fl_site_run_named(&((struct fl_site *)site)->folder, item->run);
	const char *peer = is_sent    ? fl_audience_names[FL_FOR_ALL] :
			   item->from ? item->from :
					fl_coordinator_name(&run->orders);

	return fl_log_letter(
		site,
		(struct fl_transfer){ item->run, run->follower.replica.view.round, is_sent, peer },
		item->name, text, err);
}

static bool receives_results(const struct fl_plan *plan, const char *site)
{
	const struct fl_names *named = plan->results_to.count ? &plan->results_to : &plan->sites;

	return plan->delivery == FL_DELIVER_ALL &&
	       (!named->count || fl_names_find(named, site) < named->count);
}

/* The site's task as the run now stands, or NULL. The caller frees it. */
static struct fl_task *own_task(const struct fl_replica *replica, const char *site)
{
	const struct fl_run_view *view = &replica->view;

	if (replica->stage == FL_REPLICA_FINISHED && receives_results(&replica->plan, site))
		return fl_task_copy(
			&(struct fl_task){ { view->done, (uint32_t)view->count + 1, view->term },
					   FL_KEEP,
					   site,
					   .rounds = view->rounds,
					   .inputs = &view->base,
					   .input_count = 1,
					   .run = replica->plan.name,
					   .token = view->token });
	for (size_t i = 0; view->turns && i <= view->count; i++)
		if (view->turns[i].task && fl_text_is(view->turns[i].site, site))
			return fl_task_copy(view->turns[i].task);
	return NULL;
}

/* Results are read in order, so the site may have posted one that its replica has yet to reach. */
static bool knows_own_models(const struct fl_follower *follower, const char *site)
{
	const struct fl_run_view *view = &follower->replica.view;

	for (const struct fl_turn *turn = view->turns; turn < view->turns + view->count; turn++)
		if (turn->task && turn != follower->awaited && fl_text_is(turn->site, site))
			return false;
	return follower->awaited;
}

/* With the coordinator away, each site has the server drop its own models of earlier rounds. One
 * whose result is yet to be posted goes too, and is sent again with that. */
static enum fl_code sweep(struct fl_site *site, struct fl_site_run *run, struct fl_error *err)
{
	const struct fl_run_view *view = &run->follower.replica.view;
	struct fl_buffer kept = { 0 }, line = { 0 };
	enum fl_mail_reply reply;

	if (run->swept == view->round || !knows_own_models(&run->follower, site->client.site))
		return FL_OK;
	run->swept = view->round;
	fl_buffer_add_text(&kept, fl_label_short(&view->base.model).text);
	for (const struct fl_turn *turn = view->turns; turn < view->turns + view->count; turn++)
		if (turn->outcome == FL_REPORT_OK && fl_text_is(turn->site, site->client.site))
			fl_buffer_printf(&kept, ",%s", fl_label_short(&turn->model).text);
	fl_put(&line, "kind", "sweep");
	fl_put(&line, "run", run->orders.run);
	fl_put_checksum(&line, "token", run->orders.token);
	fl_put(&line, "keep", kept.data);
	fl_put_end(&line);

	const enum fl_code code = fl_mail_tell(&site->client.mail, &line, &reply, err);

	fl_buffer_free(&kept);
	fl_buffer_free(&line);
	return code;
}

/* Acknowledging the orders takes the site out of the run, so the other sites pass over it. */
static enum fl_code leave(struct fl_site *site, struct fl_site_run *run, struct fl_error *err)
{
	const struct fl_replica *replica = &run->follower.replica;
	char *why =
		fl_format("round %u: %s", replica->view.done + 1, fl_buffer_text(&replica->halt));
	const struct fl_mail_item about = fl_site_run_item(run, NULL);
	enum fl_code code = fl_mail_acknowledge(&site->client.mail, run->letter, err);

	run->letter = 0;
	fl_warn(site->options->observer, "%s: %s; the run waits for its fl-run", run->orders.run,
		why);
	if (code == FL_OK)
		code = fl_site_send_word(site, &about, (struct fl_site_word){ "waiting", why },
					 err);
	free(why);
	return code;
}

static enum fl_code catch_up(struct fl_site *site, struct fl_site_run *run, struct fl_error *err)
{
	struct fl_follower *follower = &run->follower;
	enum fl_code code;

	if (!follower->replica.text) {
		*follower = (struct fl_follower){ fl_hash_text(run->orders.handout),
						  .on_letter = log_letter, .context = site };
		FL_TRY(fl_replica_open(&follower->replica, run->orders.handout, err));
	}
	while ((code = fl_follow(follower, &site->client, &run->orders, err)) == FL_OK)
		FL_TRY(fl_is_readable(site->options->stop) ?
			       fl_fail(err, FL_ELATER, "stopped by a signal") :
			       FL_OK);
	if (code == FL_NO)
		return FL_OK;
	if (code == FL_EIO || !fl_mail_is_up(&site->client.mail))
		return code;
	fl_replica_halt(&follower->replica, err->message);
	return FL_OK;
}

/* A result that the server still lacks is sent again, as the server may have lost it. */
enum fl_code fl_site_follow(struct fl_site *site, struct fl_site_run *run, struct fl_error *err)
{
	const struct fl_follower *follower = &run->follower;
	struct fl_orders *orders = &run->orders;

	if (!orders->handout || !run->letter || run->has_ended)
		return FL_NO;
	FL_TRY(catch_up(site, run, err));
	FL_TRY(follower->replica.stage == FL_REPLICA_HALTED ? leave(site, run, err) :
							      sweep(site, run, err));

	struct fl_task *task = own_task(&follower->replica, site->client.site);
	const bool needs_review = run->needs_review;
	struct fl_finished_task *finished = task ? fl_orders_finished(orders, task->name) : NULL;

	run->needs_review = false;
	if (finished && follower->awaited &&
	    fl_same_task(follower->awaited->task->name, task->name))
		finished->is_sent = false;
	if (task ? !orders->task_count ||
			    fl_task_checksum(task) != fl_task_checksum(orders->tasks[0]) :
		   orders->task_count) {
		fl_site_run_set_task(&site->folder, run, task);
		return FL_OK;
	}
	fl_task_free(task);
	return needs_review ? FL_OK : FL_NO;
}
