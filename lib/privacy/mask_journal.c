#include "privacy/mask_journal.h"

#include "record/record.h"
#include "state/log.h"

/* A line of the journal is `prefix`, which names the run and the round, and then a header. */
struct search {
	struct fl_buffer prefix, found;
};

static enum fl_code look_at(void *context, const struct fl_log_line *line, struct fl_error *err)
{
	struct search *search = context;
	const size_t size = search->prefix.size;

	if (line->size > size && memcmp(line->text, search->prefix.data, size) == 0)
		fl_buffer_add(&search->found, line->text + size, line->size - size - 1);
	return FL_OK;
}

/* The id, the context and the payload's SHA-256 all come before this field. */
static bool is_same_box(const char *header, const char *stored)
{
	return strncmp(header, stored, (size_t)(strstr(header, " model_format=") - header)) == 0;
}

static enum fl_code claim(struct fl_log *log, struct search *search, struct fl_buffer *header,
			  struct fl_error *err)
{
	FL_TRY(fl_log_open(log, FL_LOG_CREATE, err));
	FL_TRY(fl_log_find_end(log, log->end, &log->end, err));
	FL_TRY(fl_log_scan(log, (struct fl_mark){ 0 }, log->end.offset, look_at, search, err));
	FL_TRY(fl_log_trim(log, err));
	if (!search->found.size) {
		fl_buffer_printf(&search->prefix, "%s\n", header->data);
		FL_TRY(fl_log_append(log, search->prefix.data, search->prefix.size, err));
	} else if (is_same_box(header->data, search->found.data)) {
		fl_buffer_resize(header, 0);
		fl_buffer_add_text(header, search->found.data);
	} else {
		return FL_NO;
	}
	return fl_log_commit(log, true, err);
}

enum fl_code fl_mask_journal_claim(const char *path, const char *run, uint32_t round,
				   struct fl_buffer *header, struct fl_error *err)
{
	struct fl_log log = { path, -1, "journal" };
	struct search search = { 0 };

	fl_put(&search.prefix, "run", run);
	fl_put_u64(&search.prefix, "round", round);
	fl_buffer_add_byte(&search.prefix, ' ');

	const enum fl_code code = claim(&log, &search, header, err);

	fl_log_close(&log);
	fl_buffer_free(&search.prefix);
	fl_buffer_free(&search.found);
	if (code != FL_NO)
		return code;
	return fl_fail(
		err, FL_EDATA,
		"%s: round %u of the run %s has another box already, and a second would expose both; train anew for a new --round",
		path, round, run);
}
