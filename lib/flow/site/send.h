/* All that a site sends. Each call may be repeated after the link has broken. */
#pragma once
#include "flow/site/context.h"

/* The address of the run's item with this name. */
struct fl_mail_item fl_site_run_item(const struct fl_site_run *run, const char *name);

/* What a site tells the server that it is doing, for fl-status. Any field may be zero. */
struct fl_site_word {
	const char *action, *error;
	uint32_t round;
	bool is_done;
};

/* Send the word now if the link is up. The second call sends it again, after each connection. */
enum fl_code fl_site_send_word(struct fl_site *site, const struct fl_mail_item *run,
			       struct fl_site_word word, struct fl_error *err) FL_MUST_USE;
enum fl_code fl_site_repeat_word(struct fl_site *site, struct fl_error *err) FL_MUST_USE;

/* Tell the coordinator why its orders cannot be followed. This frees `line`, which may have more
 * fields for the letter. */
enum fl_code fl_site_send_trouble(struct fl_site *site, const struct fl_mail_item *about,
				  const struct fl_error *why, struct fl_buffer *line,
				  struct fl_error *err) FL_MUST_USE;
/* Send a result after its model. FL_NO if the store has lost a model that this needs. */
enum fl_code fl_site_send_result(struct fl_site *site, const struct fl_site_run *run,
				 struct fl_finished_task *finished,
				 struct fl_error *err) FL_MUST_USE;
/* Send the model that the orders ask for again, and say whether the site still had it. */
enum fl_code fl_site_resend(struct fl_site *site, const struct fl_site_run *run,
			    struct fl_error *err) FL_MUST_USE;

/* Store a result with its run, which takes it over, to be sent later. */
enum fl_code fl_site_record_result(struct fl_site *site, struct fl_site_run *run,
				   struct fl_result result, struct fl_error *err) FL_MUST_USE;
