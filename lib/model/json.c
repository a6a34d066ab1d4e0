#include "model/json.h"

#include "base/memory.h"

/* The text is parsed as it is read, so one that lies about its size fails at its first bad byte. */
struct feed {
	const struct fl_file *file;
	uint64_t offset, left;
	struct fl_error *err;
	enum fl_code code;
};

static size_t feed_parser(void *bytes, size_t room, void *context)
{
	struct feed *feed = context;
	const size_t size = FL_MIN(room, feed->left);

	if (feed->code == FL_OK)
		feed->code = fl_file_read(feed->file, feed->offset, size, bytes, feed->err);
	feed->offset += size;
	feed->left -= size;
	return feed->code == FL_OK ? size : 0;
}

enum fl_code fl_json_read(const struct fl_file *file, uint64_t offset, uint64_t size,
			  const char *what, json_t **root, struct fl_error *err)
{
	struct feed feed = { file, offset, size, err };
	json_error_t fault;

	*root = NULL;
	if (size > FL_JSON_MAX)
		return fl_fail(err, FL_EDATA, "%s: the %s claims %ju bytes, over the limit of %d",
			       file->name, what, (uintmax_t)size, FL_JSON_MAX);
	if (offset + size > file->size)
		return fl_fail(err, FL_EDATA,
			       "%s: truncated: the %s claims %ju bytes, and the file has %ju",
			       file->name, what, (uintmax_t)size, (uintmax_t)file->size);

	json_t *parsed = json_load_callback(feed_parser, &feed, JSON_REJECT_DUPLICATES, &fault);

	if (feed.code == FL_OK && !json_is_object(parsed))
		feed.code = fl_fail(err, FL_EDATA, "%s: the %s is damaged: %s", file->name, what,
				    parsed ? "not a JSON object" : fault.text);
	if (feed.code == FL_OK)
		*root = parsed;
	else
		json_decref(parsed);
	return feed.code;
}

static int add_text(const char *bytes, size_t size, void *text)
{
	fl_buffer_add(text, bytes, size);
	return 0;
}

void fl_json_add(struct fl_buffer *text, const json_t *value, size_t flags)
{
	if (json_dump_callback(value, add_text, text, flags | JSON_SORT_KEYS) != 0)
		fl_out_of_memory();
}
