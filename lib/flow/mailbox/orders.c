#include "flow/mailbox/orders.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "net/wire.h"
#include "record/stored_format.h"

static const struct fl_stored_format orders_format = { "flpipe-orders", FL_ORDERS_VERSION };

char *fl_print_task_name(char text[FL_TASK_NAME_SIZE], struct fl_task_name name)
{
	snprintf(text, FL_TASK_NAME_SIZE, "%u.%u.%u", name.round, name.step, name.term);
	return text;
}

void fl_orders_add_party(struct fl_orders *orders, struct fl_addressee reader, unsigned audiences)
{
	orders->parties =
		fl_resize(orders->parties, orders->party_count + 1, sizeof(*orders->parties));
	orders->parties[orders->party_count++] =
		(struct fl_party){ fl_strdup(reader.name), fl_strdup(reader.card), audiences,
				   reader.is_group };
}

void fl_orders_add_key(struct fl_orders *orders, const struct fl_group_key *key)
{
	orders->keys = fl_resize(orders->keys, orders->key_count + 1, sizeof(*key));
	orders->keys[orders->key_count++] =
		(struct fl_group_key){ fl_strdup(key->name), fl_strdup(key->member),
				       fl_strdup(key->sealed) };
}

void fl_orders_add_task(struct fl_orders *orders, struct fl_task *task)
{
	orders->tasks = fl_resize(orders->tasks, orders->task_count + 1, sizeof(struct fl_task *));
	orders->tasks[orders->task_count++] = task;
}

void fl_orders_add_finished(struct fl_orders *orders, struct fl_finished_task finished)
{
	orders->finished =
		fl_resize(orders->finished, orders->finished_count + 1, sizeof(finished));
	orders->finished[orders->finished_count++] = finished;
}

void fl_orders_remove_finished(struct fl_orders *orders, struct fl_finished_task *finished)
{
	fl_result_free(&finished->result);
	memmove(finished, finished + 1,
		(size_t)(orders->finished + --orders->finished_count - finished) *
			sizeof(*finished));
}

void fl_orders_free(struct fl_orders *orders)
{
	for (size_t i = 0; i < orders->party_count; i++) {
		free(orders->parties[i].name);
		free(orders->parties[i].card);
	}
	for (size_t i = 0; i < orders->key_count; i++) {
		free(orders->keys[i].name);
		free(orders->keys[i].member);
		free(orders->keys[i].sealed);
	}
	for (size_t i = 0; i < orders->task_count; i++)
		fl_task_free(orders->tasks[i]);
	for (size_t i = 0; i < orders->finished_count; i++)
		fl_result_free(&orders->finished[i].result);
	free(orders->run);
	free(orders->admin);
	free(orders->entry);
	free(orders->handout);
	free(orders->parties);
	free(orders->keys);
	free(orders->tasks);
	free(orders->finished);
	*orders = (struct fl_orders){ 0 };
}

const struct fl_task *fl_orders_task(const struct fl_orders *orders, struct fl_task_name name)
{
	for (size_t i = 0; i < orders->task_count; i++)
		if (fl_same_task(orders->tasks[i]->name, name))
			return orders->tasks[i];
	return NULL;
}

struct fl_finished_task *fl_orders_finished(const struct fl_orders *orders,
					    struct fl_task_name name)
{
	for (size_t i = 0; i < orders->finished_count; i++)
		if (fl_same_task(orders->finished[i].result.name, name))
			return &orders->finished[i];
	return NULL;
}

struct fl_readers fl_orders_readers(const struct fl_orders *orders, enum fl_audience audience)
{
	struct fl_readers readers = { 0 };

	for (const struct fl_party *party = orders->parties;
	     party && party < orders->parties + orders->party_count; party++)
		if (party->audiences & 1U << audience)
			fl_readers_add(&readers, (struct fl_addressee){ party->name, party->card,
									party->is_group });
	return readers;
}

static void put_party(struct fl_buffer *text, const struct fl_party *party)
{
	fl_put(text, "reader", party->name);
	for (unsigned i = 0; i < FL_AUDIENCE_COUNT; i++)
		if (party->audiences & 1U << i)
			fl_put(text, fl_audience_names[i], "yes");
	fl_put_given(text, "group", party->is_group ? "yes" : NULL);
	fl_put(text, "card", party->card);
	fl_put_end(text);
}

static void put_key(struct fl_buffer *text, const struct fl_group_key *key)
{
	fl_put(text, "key", key->name);
	fl_put(text, "site", key->member);
	fl_put(text, "sealed", key->sealed);
	fl_put_end(text);
}

/* Version 2 makes a site of the first release refuse orders that it would misread. All others are
 * written as version 1, which it can follow. */
static bool needs_version_2(const struct fl_orders *orders)
{
	bool is_needed = orders->key_count || orders->is_secure || orders->entry || orders->handout;

	for (size_t i = 0; i < orders->party_count; i++)
		is_needed |= orders->parties[i].is_group;
	for (size_t i = 0; i < orders->task_count; i++)
		is_needed |= orders->tasks[i]->params || orders->tasks[i]->seconds;
	return is_needed;
}

static void put_task(struct fl_buffer *text, const struct fl_task *task)
{
	char name[FL_TASK_NAME_SIZE];
	struct fl_buffer lines = { 0 };

	fl_task_put(&lines, task);
	fl_put(text, "task", fl_print_task_name(name, task->name));
	fl_wire_end(text, lines.size);
	fl_buffer_add(text, lines.data, lines.size);
	fl_buffer_free(&lines);
}

void fl_orders_put_sent(struct fl_buffer *text, struct fl_task_name name)
{
	char room[FL_TASK_NAME_SIZE];

	fl_put(text, "sent", fl_print_task_name(room, name));
	fl_put_end(text);
}

void fl_orders_put(struct fl_buffer *text, const struct fl_orders *orders)
{
	const struct fl_stored_format oldest = { orders_format.name,
						 needs_version_2(orders) ? 2 : 1 };

	fl_put_format(text, &oldest);
	fl_put(text, "run", orders->run);
	fl_put_checksum(text, "token", orders->token);
	fl_put_u64(text, "serial", orders->serial);
	fl_put_label(text, "resend", &orders->resend);
	fl_put_given(text, "secure", orders->is_secure ? "yes" : NULL);
	fl_put_given(text, "seal_boxes", orders->seals_boxes ? "yes" : NULL);
	fl_put_label(text, "box", &orders->box);
	fl_put_given(text, "admin", orders->admin);
	fl_put_given(text, "entry", orders->entry);
	fl_put_given(text, "handout", orders->handout);
	fl_put_end(text);
	for (size_t i = 0; i < orders->party_count; i++)
		put_party(text, &orders->parties[i]);
	for (size_t i = 0; i < orders->key_count; i++)
		put_key(text, &orders->keys[i]);
	for (size_t i = 0; i < orders->task_count; i++)
		put_task(text, orders->tasks[i]);
	for (size_t i = 0; i < orders->finished_count; i++) {
		fl_put(text, "result", fl_audience_names[orders->finished[i].audience]);
		fl_result_put(text, &orders->finished[i].result);
		fl_put_end(text);
		if (orders->finished[i].is_sent)
			fl_orders_put_sent(text, orders->finished[i].result.name);
	}
}

/* An empty value counts as none, as it does when the orders are stored. */
static char *copy_given(const struct fl_record *line, const char *key)
{
	const char *value = fl_record_get(line, key);

	return value && *value ? fl_strdup(value) : NULL;
}

static enum fl_code take_head(struct fl_orders *orders, struct fl_buffer *text,
			      struct fl_error *err)
{
	struct fl_record line;
	const char *run;

	FL_TRY(fl_parse_format(&line, text, &orders_format, err));
	FL_TRY(fl_mail_name(&line, "run", &run, err));
	FL_TRY(fl_field_checksum(&line, "token", FL_REQUIRED, &orders->token, err));
	FL_TRY(fl_field_count(&line, "serial", FL_REQUIRED, INT64_MAX, &orders->serial, err));
	if (!run)
		return fl_fail(err, FL_EDATA, "run= is missing");
	if (fl_record_get(&line, "resend") && !fl_label_get(&orders->resend, &line, "resend"))
		return fl_fail(err, FL_EDATA, "resend= is no model's label");
	orders->is_secure = fl_field_yes(&line, "secure");
	orders->seals_boxes = fl_field_yes(&line, "seal_boxes");
	fl_label_get(&orders->box, &line, "box");
	orders->run = fl_strdup(run);
	orders->admin = copy_given(&line, "admin");
	orders->entry = copy_given(&line, "entry");
	orders->handout = copy_given(&line, "handout");
	return FL_OK;
}

static enum fl_code take_party(struct fl_orders *orders, const struct fl_record *line,
			       struct fl_error *err)
{
	const char *card = fl_record_get(line, "card");
	unsigned audiences = 0;

	if (!card)
		return fl_fail(err, FL_EDATA, "card= is missing");
	for (unsigned i = 0; i < FL_AUDIENCE_COUNT; i++)
		audiences |= (unsigned)fl_field_yes(line, fl_audience_names[i]) << i;
	fl_orders_add_party(orders,
			    (struct fl_addressee){ fl_record_get(line, "reader"), card,
						   fl_field_yes(line, "group") },
			    audiences);
	return FL_OK;
}

static enum fl_code take_key(struct fl_orders *orders, const struct fl_record *line,
			     struct fl_error *err)
{
	const struct fl_group_key key = { (char *)fl_record_get(line, "key"),
					  (char *)fl_record_get(line, "site"),
					  (char *)fl_record_get(line, "sealed") };

	if (!key.member || !key.sealed)
		return fl_fail(err, FL_EDATA, "site= or sealed= is missing");
	fl_orders_add_key(orders, &key);
	return FL_OK;
}

static enum fl_code take_task(struct fl_orders *orders, const struct fl_record *line, char **rest,
			      struct fl_error *err)
{
	struct fl_task *task;
	uint64_t size = 0;

	FL_TRY(fl_field_count(line, "bytes", FL_REQUIRED, FL_LETTER_MAX, &size, err));
	if (strnlen(*rest, size) < size)
		return fl_fail(err, FL_EDATA, "a task is cut short");

	char *lines = fl_strndup(*rest, size);
	const enum fl_code code = fl_task_parse(&task, lines, err);

	if (code == FL_OK) {
		task->run = fl_strdup(orders->run);
		task->token = orders->token;
		fl_orders_add_task(orders, task);
	}
	free(lines);
	*rest += size;
	return code;
}

static enum fl_code take_finished(struct fl_orders *orders, const struct fl_record *line,
				  struct fl_error *err)
{
	struct fl_finished_task finished = { 0 };

	while (!fl_text_is(fl_record_get(line, "result"), fl_audience_names[finished.audience]))
		if (++finished.audience == FL_AUDIENCE_COUNT)
			return fl_fail(err, FL_EDATA, "result= names no audience");
	FL_TRY(fl_result_parse(&finished.result, line, err));
	fl_orders_add_finished(orders, finished);
	return FL_OK;
}

static void take_sent(struct fl_orders *orders, const char *name)
{
	char room[FL_TASK_NAME_SIZE];

	for (size_t i = 0; i < orders->finished_count; i++)
		if (fl_text_is(fl_print_task_name(room, orders->finished[i].result.name), name))
			orders->finished[i].is_sent = true;
}

static enum fl_code take_line(struct fl_orders *orders, char **rest, struct fl_error *err)
{
	struct fl_record line;

	FL_TRY(fl_record_parse(&line, strsep(rest, "\n"), FL_KEYS_MAX, err));
	/* The signature's line is skipped, since any other keys on it are unsigned. */
	if (fl_record_get(&line, "format"))
		return FL_OK;
	if (fl_record_get(&line, "reader"))
		return take_party(orders, &line, err);
	if (fl_record_get(&line, "key"))
		return take_key(orders, &line, err);
	if (fl_record_get(&line, "task"))
		return take_task(orders, &line, rest, err);
	if (fl_record_get(&line, "result"))
		return take_finished(orders, &line, err);
	take_sent(orders, fl_record_get(&line, "sent"));
	return FL_OK;
}

enum fl_code fl_orders_parse(struct fl_orders *orders, char *text, struct fl_error *err)
{
	struct fl_buffer head = { 0 };

	*orders = (struct fl_orders){ 0 };
	fl_buffer_add_text(&head, strsep(&text, "\n"));

	enum fl_code code = take_head(orders, &head, err);

	fl_buffer_free(&head);
	while (code == FL_OK && text && strchr(text, '\n'))
		code = take_line(orders, &text, err);
	return code;
}
