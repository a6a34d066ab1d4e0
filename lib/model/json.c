#include "model/json.h"

#include "base/memory.h"
#include "model/layout.h"

/* Parsed JSON takes up to 70 times its text's size. The largest real member is a weight_map. */
#define MEMBER_VALUES_MAX (FL_TENSORS_MAX + 100)
#define SIDE_VALUES_MAX 2000000 /* A large tokenizer.json has more values than a weight_map. */

/* Jansson gets each member as an object of its own: the comma between two becomes "}" and "{".
 * The text is parsed as it is read, so one that lies about its size fails at its first bad byte. */
struct feed {
	const struct fl_file *file;
	const char *what;
	uint64_t offset, left;
	struct fl_error *err;
	enum fl_code code;
	bool is_whole; /* The text is parsed in one piece, and not member by member. */
	size_t depth, values;
	bool is_in_string, is_escaped, is_at_comma, needs_open_brace;
	size_t at, size; /* In the block. */
	char block[16384];
};

static bool has_more(struct feed *feed)
{
	if (feed->at == feed->size && feed->left > 0) {
		feed->at = 0;
		feed->size = FL_MIN(sizeof(feed->block), feed->left);
		feed->code =
			fl_file_read(feed->file, feed->offset, feed->size, feed->block, feed->err);
		feed->offset += feed->size;
		feed->left -= feed->size;
	}
	return feed->code == FL_OK && feed->at < feed->size;
}

static void track_nesting(struct feed *feed, char byte)
{
	if (feed->is_in_string) {
		feed->is_in_string = feed->is_escaped || byte != '"';
		feed->is_escaped = !feed->is_escaped && byte == '\\';
		return;
	}

	const bool opens = byte == '{' || byte == '[';

	feed->is_in_string = byte == '"';
	feed->depth += opens;
	feed->depth -= byte == '}' || byte == ']';
	feed->is_at_comma = byte == ',' && feed->depth == 1 && !feed->is_whole;
	feed->values += opens || byte == ',';
	if (feed->is_whole && feed->values > SIDE_VALUES_MAX)
		feed->code = fl_fail(feed->err, FL_EDATA, "%s: it has over %d values",
				     feed->file->name, SIDE_VALUES_MAX);
	if (!feed->is_whole && feed->values > MEMBER_VALUES_MAX)
		feed->code =
			fl_fail(feed->err, FL_EDATA, "%s: the %s has an entry of over %d values",
				feed->file->name, feed->what, FL_TENSORS_MAX);
}

static size_t feed_parser(void *bytes, size_t room, void *context)
{
	struct feed *feed = context;
	char *text = bytes;
	size_t size = 0;

	if (feed->needs_open_brace)
		text[size++] = '{';
	feed->needs_open_brace = false;
	while (size < room && !feed->is_at_comma && feed->code == FL_OK && has_more(feed)) {
		const char byte = feed->block[feed->at++];

		track_nesting(feed, byte);
		text[size++] = (char)(feed->is_at_comma ? '}' : byte);
	}
	return size;
}

static enum fl_code read_member(struct feed *feed, fl_json_visit *visit, void *context)
{
	const bool follows_comma = feed->needs_open_brace = feed->is_at_comma;
	const char *damage = NULL;
	json_error_t fault;

	feed->is_at_comma = false;
	feed->values = 0;

	json_t *object = json_load_callback(feed_parser, feed, JSON_REJECT_DUPLICATES, &fault);
	void *member = json_object_iter(object);

	if (!json_is_object(object))
		damage = object ? "not a JSON object" : fault.text;
	else if (!member && (follows_comma || feed->is_at_comma))
		damage = "a stray comma";
	if (feed->code == FL_OK && damage)
		feed->code = fl_fail(feed->err, FL_EDATA, "%s: the %s is damaged: %s",
				     feed->file->name, feed->what, damage);
	if (feed->code == FL_OK && member)
		feed->code = visit(context, json_object_iter_key(member),
				   json_object_iter_value(member), feed->err);
	json_decref(object);
	return feed->code;
}

enum fl_code fl_json_read(const struct fl_file *file, uint64_t offset, uint64_t size,
			  const char *what, fl_json_visit *visit, void *context,
			  struct fl_error *err)
{
	struct feed feed = { file, what, offset, size, err };

	if (size > FL_JSON_MAX)
		return fl_fail(err, FL_EDATA, "%s: the %s claims %ju bytes, over the limit of %d",
			       file->name, what, (uintmax_t)size, FL_JSON_MAX);
	if (offset + size > file->size)
		return fl_fail(err, FL_EDATA,
			       "%s: truncated: the %s claims %ju bytes, and the file has %ju",
			       file->name, what, (uintmax_t)size, (uintmax_t)file->size);
	do
		FL_TRY(read_member(&feed, visit, context));
	while (feed.is_at_comma);
	return FL_OK;
}

enum fl_code fl_json_load(const char *path, json_t **value, json_error_t *fault,
			  struct fl_error *err)
{
	struct fl_file file;
	struct feed feed = { &file, .err = err, .code = fl_file_open(&file, path, err),
			     .is_whole = true };

	feed.left = file.size;
	if (feed.code == FL_OK && file.size > FL_JSON_MAX)
		feed.code = fl_fail(err, FL_EDATA, "%s: it has over %d bytes", path, FL_JSON_MAX);
	*value = json_load_callback(feed_parser, &feed, 0, fault);
	fl_file_close(&file);
	if (feed.code != FL_OK) {
		json_decref(*value);
		*value = NULL;
	}
	return feed.code;
}

static int add_text(const char *bytes, size_t size, void *text)
{
	fl_buffer_add(text, bytes, size);
	return 0;
}

void fl_json_add(struct fl_buffer *text, const json_t *value, size_t flags)
{
	if (json_dump_callback(value, add_text, text, flags) != 0)
		fl_out_of_memory();
}
