/* Broadcasts and allgathers of bytes in files. */
#include "collective/live.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/folder_output.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/output.h"
#include "collective/tar.h"

char *fl_rank_path(const char *pattern, uint32_t rank)
{
	char digits[FL_NUMBER_SIZE];

	return fl_path_expand(pattern, "{rank}", fl_print_u64(digits, rank));
}

enum fl_code fl_live_call(struct fl_live *live, struct fl_payload *payload, struct fl_sink *sink,
			  struct fl_error *err)
{
	const struct fl_call *call = &live->call;

	FL_TRY(fl_client_call(live->client, call, payload, sink, &live->receipt, err));
	if (live->receipt.is_late)
		fl_warn(live->observer,
			"group %s, seq %" PRIu64 ": rank %" PRIu32
			" came late: the result is that of %" PRIu32 " other ranks",
			call->group, call->seq, call->rank, live->receipt.ranks);
	return FL_OK;
}

struct input {
	struct fl_payload payload;
	int fd;
	const char *name;
	struct stat opened;
};

/* The last bytes are sent only if the file is unchanged, so that no rank commits a mixture. */
static enum fl_code read_input(struct fl_payload *payload, uint64_t offset, void *bytes,
			       size_t size, struct fl_error *err)
{
	const struct input *input = FL_OWNER(payload, struct input, payload);

	FL_TRY(fl_pread_all(input->fd, input->name, bytes, size, offset, err));
	if (offset + size < (uint64_t)input->opened.st_size)
		return FL_OK;
	return fl_check_unchanged(input->fd, input->name, &input->opened, err);
}

/* A file in /proc has size 0 but has contents, so any such file is copied to a scratch file. */
static enum fl_code open_file(struct input *input, const char *path, struct fl_error *err)
{
	uint64_t size;
	int file;

	FL_TRY(fl_open_seekable(path, &file, &size, err));
	if (size > 0) {
		input->fd = file;
		return FL_OK;
	}

	enum fl_code code = fl_scratch_file(&input->fd, err);

	if (code == FL_OK)
		code = fl_copy(file, input->name, input->fd, "scratch file", err);
	fl_close(&file);
	return code;
}

static enum fl_code open_input(struct input *input, struct fl_live *live, struct fl_error *err)
{
	struct fl_call *call = &live->call;

	input->name = fl_input_name(live->input);
	call->is_folder = call->kind == FL_BROADCAST && fl_is_folder(live->input);
	if (call->is_folder) {
		FL_TRY(fl_scratch_file(&input->fd, err));
		FL_TRY(fl_tar_pack(live->input, input->fd, err));
	} else {
		FL_TRY(open_file(input, live->input, err));
	}
	if (fstat(input->fd, &input->opened) != 0)
		return fl_fail_errno(err, "%s", input->name);
	call->length = (uint64_t)input->opened.st_size;
	return FL_OK;
}

/* A file goes straight to its output. A folder, or parts for --into, go to a scratch file first. */
struct result {
	struct fl_sink sink;
	const struct fl_live *live;
	const char *path, *into;
	struct fl_output output;
	int scratch;
	struct fl_head head;
	uint64_t *lengths;
};

static enum fl_code begin_result(struct fl_sink *sink, const struct fl_head *head,
				 struct fl_error *err)
{
	struct result *result = FL_OWNER(sink, struct result, sink);

	result->head = *head;
	if (result->live->call.skips_result)
		return FL_OK;
	if (result->into) {
		result->lengths = fl_resize(result->lengths, head->size, sizeof(*head->lengths));
		memcpy(result->lengths, head->lengths, head->size * sizeof(*head->lengths));
	}
	if (head->is_folder && fl_is_stdout(result->path))
		return fl_fail(err, FL_EUSAGE, "the root sends a folder, which needs -o DIR");
	fl_output_close(&result->output);
	fl_close(&result->scratch);
	if (head->is_folder || result->into)
		return fl_scratch_file(&result->scratch, err);
	return fl_output_open(&result->output, result->path, result->live->output_flags, err);
}

static enum fl_code write_result(struct fl_sink *sink, uint64_t offset, const void *bytes,
				 size_t size, struct fl_error *err)
{
	const struct result *result = FL_OWNER(sink, struct result, sink);
	const struct fl_live *live = result->live;

	fl_progress(live->observer, fl_call_kinds[live->call.kind], offset + size,
		    result->head.length);
	if (result->scratch >= 0)
		return fl_pwrite_all(result->scratch, "scratch file", bytes, size, offset, err);
	if (offset == 0 && fl_is_stdout(result->path) && memchr(bytes, '\0', size) &&
	    isatty(STDOUT_FILENO))
		return fl_fail(err, FL_EUSAGE,
			       "the result is binary, and not for a terminal; give -o");
	return fl_pwrite_all(result->output.fd, result->output.name, bytes, size, offset, err);
}

static enum fl_code commit_folder(const struct result *result, struct fl_error *err)
{
	struct fl_folder_output folder;

	FL_TRY(fl_folder_output_open(&folder, result->path, result->live->output_flags, err));

	enum fl_code code = fl_tar_unpack(result->scratch, folder.staging, folder.name, err);

	if (code == FL_OK)
		code = fl_folder_output_commit(&folder, err);
	fl_folder_output_close(&folder);
	return code;
}

static enum fl_code copy_range(int from, uint64_t offset, uint64_t size, const struct fl_output *to,
			       struct fl_error *err)
{
	char *block = fl_alloc_pages(FL_MIN(FL_BLOCK_SIZE, size));
	enum fl_code code = FL_OK;

	for (uint64_t done = 0; done < size && code == FL_OK; done += FL_BLOCK_SIZE) {
		const size_t part = FL_MIN(FL_BLOCK_SIZE, size - done);

		code = fl_pread_all(from, "scratch file", block, part, offset + done, err);
		if (code == FL_OK)
			code = fl_write_all(to->fd, to->name, block, part, err);
	}
	free(block);
	return code;
}

static enum fl_code commit_part(const struct result *result, uint32_t rank, uint64_t offset,
				struct fl_error *err)
{
	const unsigned flags = result->live->output_flags;
	char *path = fl_rank_path(result->into, rank), *parent = fl_path_parent(path);
	struct fl_output part = { 0 };
	enum fl_code code = fl_make_folders(parent, !(flags & FL_OUTPUT_NO_SYNC), err);

	if (code == FL_OK)
		code = fl_output_open(&part, path, flags, err);
	if (code == FL_OK)
		code = copy_range(result->scratch, offset, result->lengths[rank], &part, err);
	if (code == FL_OK)
		code = fl_output_commit(&part, err);
	fl_output_close(&part);
	free(path);
	free(parent);
	return code;
}

static enum fl_code commit_result(struct result *result, struct fl_error *err)
{
	uint64_t offset = 0;

	if (result->live->call.skips_result)
		return FL_OK;
	if (result->head.is_folder)
		return commit_folder(result, err);
	if (!result->into)
		return fl_output_commit(&result->output, err);
	for (uint32_t rank = 0; rank < result->head.size; offset += result->lengths[rank++])
		FL_TRY(commit_part(result, rank, offset, err));
	return FL_OK;
}

/* Refuse a wrong output before the call, since after it the other ranks have gone on. `is_file` is
 * false for a broadcast's receiver, which cannot tell yet whether it will get a folder. */
static enum fl_code check_output(const char *path, bool is_file, struct fl_error *err)
{
	char *parent = fl_path_parent(path);
	enum fl_code code = access(parent, X_OK) == 0 ? FL_OK : fl_fail_errno(err, "%s", path);

	if (is_file && (fl_is_folder(path) || fl_text_ends(path, "/")))
		code = fl_fail(err, FL_EUSAGE, "%s: a file's name is needed, not a folder's", path);
	free(parent);
	return code;
}

static enum fl_code run(struct fl_live *live, const char *into, bool contributes,
			struct fl_error *err)
{
	struct input input = { .payload.read = read_input, .fd = -1 };
	struct result result = {
		.sink = { .begin = begin_result,
			  .write = write_result,
			  .needs_lengths = into != NULL },
		.live = live,
		.path = live->output ? live->output : "-",
		.into = into,
		.scratch = -1,
	};
	const bool is_file =
		live->call.kind == FL_ALLGATHER || (contributes && !fl_is_folder(live->input));
	enum fl_code code = check_output(result.path, is_file, err);

	if (code == FL_OK && contributes)
		code = open_input(&input, live, err);
	/* A root has the result already. Without -o it skips a folder, or output to a terminal. */
	live->call.skips_result =
		!live->call.fetch &&
		(fl_text_is(live->output, "/dev/null") ||
		 (live->call.kind == FL_BROADCAST && contributes && !live->output &&
		  (live->call.is_folder || isatty(STDOUT_FILENO))));
	if (code == FL_OK)
		code = fl_live_call(live, &input.payload, &result.sink, err);
	if (code == FL_OK)
		code = commit_result(&result, err);
	fl_close(&input.fd);
	fl_output_close(&result.output);
	fl_close(&result.scratch);
	free(result.lengths);
	return code;
}

enum fl_code fl_live_broadcast(struct fl_live *live, struct fl_error *err)
{
	live->call.kind = FL_BROADCAST;
	return run(live, NULL, !live->call.fetch && live->call.rank == live->call.root, err);
}

enum fl_code fl_live_allgather(struct fl_live *live, const char *into, struct fl_error *err)
{
	live->call.kind = FL_ALLGATHER;
	return run(live, into, !live->call.fetch, err);
}
