/* What the mailboxes hold, as both ends of flpipe-mail(5) describe it. */
#pragma once
#include "record/record.h"

#define FL_LETTER_MAX ((uint64_t)16 << 20)
#define FL_CARD_MAX 2048
#define FL_SILENCE_MIN 0.1
#define FL_SILENCE_MAX (365 * 86400.0)

/* A letter or a model, without its payload. A view. */
struct fl_mail_item {
	const char *run;
	uint64_t token; /* It tells apart runs of one name. */
	const char *from, *to; /* A site, or NULL for the coordinator. A model has no `to`. */
	const char *name;
	bool is_model;
	bool is_lasting; /* The letter outlasts the end of the run. */
	const char *encloses; /* The models that its reader may fetch, between commas; or NULL. */
	const char *card; /* Of the coordinator, if it sealed the letter; or NULL. */
	uint64_t length, checksum; /* Of the payload. */
	uint64_t serial; /* The server's number for it, or 0. */
};

/* Append the fields that say which item is meant, or all of them. */
void fl_mail_item_put_address(struct fl_buffer *line, const struct fl_mail_item *item);
void fl_mail_item_put(struct fl_buffer *line, const struct fl_mail_item *item);
/* Undo either. The strings are the line's. The message has no place. */
enum fl_code fl_mail_item_parse(struct fl_mail_item *item, const struct fl_record *line,
				struct fl_error *err) FL_MUST_USE;
/* One block, for free(). */
struct fl_mail_item *fl_mail_item_copy(const struct fl_mail_item *item);
/* Whether one would replace the other. */
bool fl_mail_items_match(const struct fl_mail_item *a, const struct fl_mail_item *b);

/* A field that holds a name by the rules of an id. *value is NULL without it. */
enum fl_code fl_mail_name(const struct fl_record *line, const char *key, const char **value,
			  struct fl_error *err) FL_MUST_USE;
/* A name for the file or folder of a run or a site. The caller frees it. */
char *fl_mail_file_name(const char *name);
/* Whether two senders or recipients are the same. */
bool fl_mail_same_party(const char *a, const char *b);
/* Whether a list between commas, which may be NULL, has this name. */
bool fl_mail_lists(const char *list, const char *name);

enum fl_mail_reply {
	FL_MAIL_STORED,
	FL_MAIL_DUPLICATE, /* It was there already. */
	FL_MAIL_STALE, /* Its run is not open. */
	FL_MAIL_BUSY, /* The sender has too many items in the spool. */
	FL_MAIL_INVALID, /* The payload does not have its checksum. */
	FL_MAIL_ABSENT, /* To a get. */
	FL_MAIL_DONE, /* To a sweep or an end. */
	FL_MAIL_REPLY_COUNT
};
extern const char *const fl_mail_reply_names[FL_MAIL_REPLY_COUNT];
