/* What the mailboxes hold, as both ends of flpipe-mail(5) describe it. */
#pragma once
#include "record/record.h"

#define FL_LETTER_MAX ((uint64_t)16 << 20)
#define FL_SHARED_LETTER_MAX ((uint64_t)256 << 10)
#define FL_ALL_MODELS "*" /* A letter that encloses this makes its reader a member of the run. */
#define FL_PAYLOADS_FOLDER "payloads" /* In a spool's mail, for files that may be linked. */
/* A site's model of this many bytes is worth a file of its own in the spool, and a connection of
 * its own to fetch or link it. A smaller one is copied sooner than either is set up. */
#define FL_LARGE_MODEL ((uint64_t)4 << 20)
#define FL_CARD_MAX 2048
#define FL_SILENCE_MIN 0.1
#define FL_SILENCE_MAX (365 * 86400.0)

/* Describes a letter or a model, without its payload. The struct does not own its strings. */
struct fl_mail_item {
	const char *run;
	uint64_t token; /* Tells apart runs that have the same name. */
	const char *from, *to; /* A site, or NULL for the coordinator. A model has no `to`. */
	const char *name;
	bool is_model;
	bool is_shared; /* The letter is for all members of its run, and is written once. */
	bool is_lasting; /* The letter outlasts the end of the run. */
	const char *encloses; /* The models that the reader may fetch, comma-separated, or NULL. */
	const char *card; /* The coordinator's card if it sealed the letter, else NULL. */
	uint64_t length, checksum; /* Of the payload. */
	uint64_t serial; /* The server's number for it, or 0. */
};

/* The first appends only the fields that identify the item; the second appends all of them. */
void fl_mail_item_put_address(struct fl_buffer *line, const struct fl_mail_item *item);
void fl_mail_item_put(struct fl_buffer *line, const struct fl_mail_item *item);
/* Parse either form. The strings point into `line`. The message has no "where: " prefix. */
enum fl_code fl_mail_item_parse(struct fl_mail_item *item, const struct fl_record *line,
				struct fl_error *err) FL_MUST_USE;
/* Copy an item and its strings into one allocation, which the caller frees. */
struct fl_mail_item *fl_mail_item_copy(const struct fl_mail_item *item);
/* Whether both have the same address, so that storing one would replace the other. A shared
 * letter's sender is no part of that. */
bool fl_mail_items_match(const struct fl_mail_item *a, const struct fl_mail_item *b);
/* An order of addresses, as strcmp's is of strings. It is 0 for those that match. */
int fl_mail_items_compare(const struct fl_mail_item *a, const struct fl_mail_item *b);

/* Read a field whose value must be a valid id. *value is NULL if the field is absent. */
enum fl_code fl_mail_name(const struct fl_record *line, const char *key, const char **value,
			  struct fl_error *err) FL_MUST_USE;
/* A name for the file or folder of a run, a site or a group. The caller frees it. */
char *fl_mail_file_name(const char *name);
/* Whether two senders or recipients are the same. */
bool fl_mail_same_party(const char *a, const char *b);
/* Whether a comma-separated list, which may be NULL, holds this name. */
bool fl_mail_list_has(const char *list, const char *name);

enum fl_mail_reply {
	FL_MAIL_STORED,
	FL_MAIL_DUPLICATE, /* The server had the item already. */
	FL_MAIL_STALE, /* The item's run is not open. */
	FL_MAIL_BUSY, /* The sender has too many items in the spool. */
	FL_MAIL_INVALID, /* The payload does not have its checksum. */
	FL_MAIL_ABSENT, /* Answers a get or a probe: there is no such item, or the site is gone. */
	FL_MAIL_DONE, /* Answers a sweep, an end or a probe. */
	FL_MAIL_REPLY_COUNT
};
extern const char *const fl_mail_reply_names[FL_MAIL_REPLY_COUNT];
