/* Reading a large table takes about as long as applying it, so one thread gathers rows into chunks
 * while another applies them. The applier holds the state's lock, so it starts early only if the
 * input is regular files. A pipe could block for ever, so it is read whole first. */
#include "select/intake.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "select/register.h"

#define CHUNKS_AHEAD 8

struct chunk {
	struct fl_buffer rows;
	const char *file; /* All of a chunk's rows are from this file. */
	struct chunk *next;
};

struct intake {
	struct fl_state *state;
	const struct fl_observer *observer;
	bool only_new, may_overlap, has_thread, was_absent;
	struct fl_buffer rows; /* The rows of the next chunk. */
	const char *file; /* The file that those rows are from. */
	struct fl_error error; /* The applying thread's failure. */
	pthread_t thread;

	pthread_mutex_t mutex; /* Guards the rest. */
	pthread_cond_t change;
	struct chunk *first, **end;
	size_t waiting;
	bool is_read;
};

/* Wait for the next chunk. Returns NULL after the last. */
static struct chunk *take_chunk(struct intake *intake)
{
	pthread_mutex_lock(&intake->mutex);
	while (!intake->first && !intake->is_read)
		pthread_cond_wait(&intake->change, &intake->mutex);

	struct chunk *chunk = intake->first;

	if (chunk && !(intake->first = chunk->next))
		intake->end = &intake->first;
	if (chunk && --intake->waiting == CHUNKS_AHEAD / 2)
		pthread_cond_signal(&intake->change);
	pthread_mutex_unlock(&intake->mutex);
	return chunk;
}

static void free_chunk(struct chunk *chunk)
{
	fl_buffer_free(&chunk->rows);
	free(chunk);
}

/* After a failure this keeps draining chunks, so that the reader can go on to find a bad row. */
static void *apply_chunks(void *context)
{
	struct intake *intake = context;
	struct fl_row_checks checks = { intake->only_new };
	struct fl_error error;
	struct stat status;

	intake->was_absent = lstat(intake->state->log.path, &status) != 0;

	enum fl_code code = fl_state_begin(intake->state, FL_STATE_CREATE, &error);

	for (struct chunk *chunk; (chunk = take_chunk(intake)); free_chunk(chunk)) {
		if (chunk->file != checks.file) {
			checks.file = chunk->file;
			checks.observer = intake->observer;
			fl_buffer_resize(&checks.seen, 0);
		}
		if (code == FL_OK)
			code = fl_register(intake->state, &chunk->rows, &checks, &error);
	}
	fl_buffer_free(&checks.seen);
	if (code != FL_OK)
		intake->error = error;
	return NULL;
}

static void give_chunk(struct intake *intake, bool is_last)
{
	struct chunk *chunk = fl_alloc(1, sizeof(*chunk));

	chunk->rows = intake->rows;
	chunk->file = intake->file;
	intake->rows = (struct fl_buffer){ 0 };
	pthread_mutex_lock(&intake->mutex);
	while (intake->has_thread && intake->waiting >= CHUNKS_AHEAD)
		pthread_cond_wait(&intake->change, &intake->mutex);
	*intake->end = chunk;
	intake->end = &chunk->next;
	intake->waiting++;
	intake->is_read = is_last;
	pthread_cond_signal(&intake->change);
	pthread_mutex_unlock(&intake->mutex);
}

static enum fl_code gather(struct intake *intake, const char *file, struct fl_record *record,
			   struct fl_error *err)
{
	if (file != intake->file && intake->rows.size)
		give_chunk(intake, false);
	intake->file = file;
	if (intake->rows.size >= FL_BLOCK_SIZE - FL_PAGE) {
		if (intake->may_overlap && !intake->has_thread)
			intake->may_overlap = intake->has_thread =
				pthread_create(&intake->thread, NULL, apply_chunks, intake) == 0;
		give_chunk(intake, false);
		fl_buffer_reserve(&intake->rows, FL_BLOCK_SIZE - 1);
	}
	return fl_gather_client(&intake->rows, record, err);
}

static enum fl_code gather_all(struct intake *intake, const struct fl_input *input,
			       struct fl_error *err)
{
	struct fl_reader *reader = fl_reader_new(input);
	struct fl_record *record;
	enum fl_code code;

	while ((code = fl_reader_next(reader, &record, err)) == FL_OK && record)
		if (gather(intake, fl_reader_file(reader), record, err) != FL_OK) {
			code = fl_fail_at(err, "%s", fl_reader_place(reader));
			break;
		}
	fl_reader_free(reader);
	return code;
}

enum fl_code fl_register_input(struct fl_state *state, const struct fl_input *input, bool only_new,
			       struct fl_error *err)
{
	struct intake intake = { state,
				 input->observer,
				 only_new,
				 fl_input_never_blocks(input),
				 .mutex = PTHREAD_MUTEX_INITIALIZER,
				 .change = PTHREAD_COND_INITIALIZER,
				 .end = &intake.first };
	enum fl_code code = gather_all(&intake, input, err);

	/* An input without clients gets a warning, since it may come from a failed export. */
	if (code == FL_OK && !intake.rows.size && input->operand_count)
		fl_warn(input->observer, "%s: no clients in it", fl_input_name(input->operands[0]));
	give_chunk(&intake, true);
	if (intake.has_thread)
		pthread_join(intake.thread, NULL);
	else if (code == FL_OK)
		apply_chunks(&intake);
	for (struct chunk *chunk; (chunk = take_chunk(&intake));)
		free_chunk(chunk);
	if (code == FL_OK && (code = intake.error.code) != FL_OK)
		*err = intake.error;
	/* Remove a state made only for this refused input. Lock waiters notice that it has gone. */
	if (code != FL_OK && intake.was_absent && state->log.is_locked && !state->log.end.offset)
		unlink(state->log.path);
	return fl_state_end(state, code, err);
}
