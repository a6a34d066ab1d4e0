#include "state/rewrite.h"

#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "state/rounds.h"

enum fl_code fl_rewrite_open(struct fl_rewrite *rewrite, struct fl_state *source, const char *path,
			     struct fl_error *err)
{
	const unsigned flags = source->flags & FL_STATE_NO_SYNC ? FL_OUTPUT_NO_SYNC : 0;

	*rewrite = (struct fl_rewrite){ source, .log.fd = -1 };
	if (!path && fl_is_mount_point(source->log.path))
		return fl_fail(
			err, FL_EUSAGE,
			"%s: it is a mount point, which cannot be replaced safely; mount its folder",
			source->log.path);
	FL_TRY(fl_output_open(&rewrite->output, path ? path : source->log.path,
			      flags | FL_OUTPUT_PRIVATE, err));
	if (!path)
		FL_TRY(fl_index_guard(source->log.path, &rewrite->index, err));
	/* An earlier rewrite may have died before its sync, and this one may find no work. */
	if (!path && !flags)
		FL_TRY(fl_sync_parent(rewrite->output.path, err));
	fl_copy_mode(source->log.fd, rewrite->output.fd);
	rewrite->log = (struct fl_log){ rewrite->output.name, rewrite->output.fd };
	for (uint32_t i = 0; i < fl_round_count(&source->tables); i++)
		rewrite->log.is_compacted |= fl_round_at(&source->tables, i)->is_compacted;
	return FL_OK;
}

enum fl_code fl_rewrite_end_batch(struct fl_rewrite *rewrite, struct fl_error *err)
{
	return fl_log_commit(&rewrite->log, false, err);
}

enum fl_code fl_rewrite_keep(void *context, const struct fl_log_line *line, struct fl_error *err)
{
	struct fl_rewrite *rewrite = context;

	if (line->batch.offset != rewrite->batch)
		FL_TRY(fl_rewrite_end_batch(rewrite, err));
	rewrite->batch = line->batch.offset;
	return fl_log_append(&rewrite->log, line->text, line->size, err);
}

enum fl_code fl_rewrite_add(struct fl_rewrite *rewrite, struct fl_buffer *lines,
			    struct fl_error *err)
{
	const enum fl_code code =
		lines->size ? fl_log_append(&rewrite->log, lines->data, lines->size, err) : FL_OK;

	fl_buffer_resize(lines, 0);
	return code;
}

enum fl_code fl_rewrite_commit(struct fl_rewrite *rewrite, struct fl_error *err)
{
	struct fl_tables tables;

	FL_TRY(fl_rewrite_end_batch(rewrite, err));

	const enum fl_code code =
		fl_replay_until(&tables, &rewrite->log, rewrite->log.end.offset, err);

	fl_tables_free(&tables);
	FL_TRY(code);
	if (rewrite->index.path && unlink(rewrite->index.path) != 0 && errno != ENOENT)
		return fl_fail_errno(err, "%s", rewrite->index.path);
	return fl_output_commit(&rewrite->output, err);
}

void fl_rewrite_close(struct fl_rewrite *rewrite)
{
	rewrite->log.fd = -1; /* The output owns it. */
	rewrite->log.flushed = 0;
	fl_log_close(&rewrite->log);
	fl_output_close(&rewrite->index);
	fl_output_close(&rewrite->output);
}

enum fl_code fl_state_copy(struct fl_state *source, uint64_t until, struct fl_buffer *lines,
			   const char *path, struct fl_error *err)
{
	struct fl_rewrite rewrite;
	enum fl_code code = fl_rewrite_open(&rewrite, source, path, err);

	if (code == FL_OK)
		code = fl_log_scan(&source->log, (struct fl_mark){ 0 }, until, fl_rewrite_keep,
				   &rewrite, err);
	if (code == FL_OK && lines)
		code = fl_rewrite_add(&rewrite, lines, err);
	if (code == FL_OK)
		code = fl_rewrite_commit(&rewrite, err);
	fl_rewrite_close(&rewrite);
	return code;
}
