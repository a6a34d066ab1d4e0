#include "net/mail_item.h"

#include "base/checksum.h"
#include "base/memory.h"
#include "base/text.h"
#include "record/field.h"

#define FILE_NAME_MAX 200

const char *const fl_mail_reply_names[FL_MAIL_REPLY_COUNT] = {
	"stored", "duplicate", "stale", "busy", "invalid", "absent", "done",
};

static void put_if(struct fl_buffer *line, const char *key, const char *value)
{
	if (value)
		fl_put(line, key, value);
}

void fl_mail_item_put_address(struct fl_buffer *line, const struct fl_mail_item *item)
{
	fl_put(line, "run", item->run);
	fl_put_checksum(line, "token", item->token);
	put_if(line, "from", item->from);
	put_if(line, "to", item->to);
	fl_put(line, item->is_model ? "model" : "letter", item->name);
	put_if(line, "shared", item->is_shared ? "yes" : NULL);
}

void fl_mail_item_put(struct fl_buffer *line, const struct fl_mail_item *item)
{
	fl_mail_item_put_address(line, item);
	put_if(line, "lasting", item->is_lasting ? "yes" : NULL);
	put_if(line, "encloses", item->encloses);
	put_if(line, "card", item->card);
	fl_put_u64(line, "length", item->length);
	fl_put_checksum(line, "xxh3", item->checksum);
	if (item->serial)
		fl_put_u64(line, "serial", item->serial);
}

enum fl_code fl_mail_name(const struct fl_record *line, const char *key, const char **value,
			  struct fl_error *err)
{
	*value = fl_record_get(line, key);
	return *value && fl_id_check(*value, err) != FL_OK ? fl_fail_at(err, "%s=", key) : FL_OK;
}

static enum fl_code parse_address(struct fl_mail_item *item, const struct fl_record *line,
				  struct fl_error *err)
{
	item->is_model = fl_record_get(line, "model");
	FL_TRY(fl_mail_name(line, "run", &item->run, err));
	FL_TRY(fl_mail_name(line, "from", &item->from, err));
	FL_TRY(fl_mail_name(line, "to", &item->to, err));
	FL_TRY(fl_mail_name(line, item->is_model ? "model" : "letter", &item->name, err));
	if (!item->run || !item->name)
		return fl_fail(err, FL_EDATA, "%s is missing",
			       item->run ? "letter= or model=" : "run=");
	if (item->is_model && item->to)
		return fl_fail(err, FL_EDATA, "a model has no to=");
	item->is_shared = fl_field_yes(line, "shared");
	if (item->is_shared && (item->is_model || item->to))
		return fl_fail(err, FL_EDATA, "only a letter without to= can be shared");
	return fl_field_checksum(line, "token", FL_REQUIRED, &item->token, err);
}

enum fl_code fl_mail_item_parse(struct fl_mail_item *item, const struct fl_record *line,
				struct fl_error *err)
{
	*item = (struct fl_mail_item){ .is_lasting = fl_field_yes(line, "lasting"),
				       .encloses = fl_record_get(line, "encloses"),
				       .card = fl_record_get(line, "card") };
	FL_TRY(parse_address(item, line, err));
	FL_TRY(fl_field_count(line, "length", FL_OPTIONAL,
			      item->is_model ? INT64_MAX / 2 : FL_LETTER_MAX, &item->length, err));
	FL_TRY(fl_field_checksum(line, "xxh3", FL_OPTIONAL, &item->checksum, err));
	return fl_field_count(line, "serial", FL_OPTIONAL, INT64_MAX, &item->serial, err);
}

struct fl_mail_item *fl_mail_item_copy(const struct fl_mail_item *item)
{
	struct fl_mail_item moved = *item;
	const char **strings[] = { &moved.run,	&moved.from,	 &moved.to,
				   &moved.name, &moved.encloses, &moved.card };
	size_t size = sizeof(moved);

	for (size_t i = 0; i < FL_COUNT(strings); i++)
		size += *strings[i] ? strlen(*strings[i]) + 1 : 0;

	struct fl_mail_item *copy = fl_alloc(1, size);
	char *room = (char *)(copy + 1);

	for (size_t i = 0; i < FL_COUNT(strings); i++) {
		const char *text = *strings[i];

		if (text) {
			*strings[i] = room;
			room = stpcpy(room, text) + 1;
		}
	}
	*copy = moved;
	return copy;
}

char *fl_mail_file_name(const char *name)
{
	char *file = fl_path_expand("{name}", "{name}", name);

	if (strlen(file) > FILE_NAME_MAX)
		fl_print_checksum(file + FILE_NAME_MAX - FL_CHECKSUM_SIZE,
				  fl_checksum(name, strlen(name), 0));
	return file;
}

bool fl_mail_same_party(const char *a, const char *b)
{
	return a == b || fl_text_is(a, b);
}

static int compare_parties(const char *a, const char *b)
{
	return strcmp(a ? a : "", b ? b : "");
}

int fl_mail_items_compare(const struct fl_mail_item *a, const struct fl_mail_item *b)
{
	int order = strcmp(a->name, b->name);

	if (!order)
		order = (a->is_model - b->is_model) * 2 + (a->is_shared - b->is_shared);
	if (!order && !a->is_shared)
		order = compare_parties(a->from, b->from);
	if (!order)
		order = compare_parties(a->to, b->to);
	if (!order)
		order = strcmp(a->run, b->run);
	return order ? order : (a->token > b->token) - (a->token < b->token);
}

bool fl_mail_items_match(const struct fl_mail_item *a, const struct fl_mail_item *b)
{
	return fl_mail_items_compare(a, b) == 0;
}

bool fl_mail_list_has(const char *list, const char *name)
{
	const size_t length = strlen(name);

	for (const char *at = list; length && at && (at = strstr(at, name)); at++)
		if ((at == list || at[-1] == ',') && (at[length] == ',' || !at[length]))
			return true;
	return false;
}
