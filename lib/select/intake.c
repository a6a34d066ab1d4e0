/* To read a large table takes as long as to apply it. So while one thread gathers rows into
 * chunks, another rehearses them on a snapshot, and the lock is needed only to append them. */
#include "select/intake.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "select/register.h"
#include "state/rehearsal.h"

struct chunk {
	struct fl_buffer rows;
	struct chunk *next; /* Once this is set, or the intake is done, the rows are final. */
};

struct intake {
	struct fl_state *state;
	struct chunk first, *last;
	bool may_rehearse, has_thread, is_done, is_rehearsed;
	pthread_t thread;
	pthread_mutex_t mutex;
	pthread_cond_t progress;
};

static void *rehearse(void *context)
{
	struct intake *intake = context;
	bool is_good = fl_state_begin_rehearsal(intake->state);

	for (const struct chunk *chunk = &intake->first; chunk && is_good; chunk = chunk->next) {
		pthread_mutex_lock(&intake->mutex);
		while (!chunk->next && !intake->is_done)
			pthread_cond_wait(&intake->progress, &intake->mutex);
		pthread_mutex_unlock(&intake->mutex);
		is_good = fl_state_rehearse(intake->state, fl_buffer_text(&chunk->rows),
					    chunk->rows.size);
	}
	intake->is_rehearsed = is_good;
	return NULL;
}

/* The last chunk is final, and `next` follows it, or with NULL nothing does. */
static void publish(struct intake *intake, struct chunk *next)
{
	pthread_mutex_lock(&intake->mutex);
	intake->last->next = next;
	intake->is_done = !next;
	pthread_cond_signal(&intake->progress);
	pthread_mutex_unlock(&intake->mutex);
	intake->last = next;
}

static enum fl_code gather(void *context, struct fl_record *record, struct fl_error *err)
{
	struct intake *intake = context;

	if (intake->last->rows.size >= FL_BLOCK_SIZE - FL_PAGE) {
		if (intake->last == &intake->first && intake->may_rehearse)
			intake->has_thread =
				pthread_create(&intake->thread, NULL, rehearse, intake) == 0;
		publish(intake, fl_alloc(1, sizeof(struct chunk)));
		fl_buffer_reserve(&intake->last->rows, FL_BLOCK_SIZE - 1);
	}
	return fl_gather_client(&intake->last->rows, record, err);
}

static enum fl_code store(struct intake *intake, bool only_new, struct fl_error *err)
{
	struct fl_state *state = intake->state;
	const bool is_applied = intake->is_rehearsed && fl_state_keep_rehearsal(state);

	if (!is_applied)
		FL_TRY(fl_state_begin(state, FL_STATE_CREATE, err));
	for (struct chunk *chunk = &intake->first; chunk; chunk = chunk->next) {
		struct fl_buffer *rows = &chunk->rows;

		FL_TRY(is_applied ? fl_log_append(&state->log, rows->data, rows->size, err) :
				    fl_register(state, rows, only_new, err));
		fl_buffer_free(rows); /* The log's cache can have these pages. */
	}
	return FL_OK;
}

enum fl_code fl_register_input(struct fl_state *state, const struct fl_input *input, bool only_new,
			       struct fl_error *err)
{
	struct intake intake = { state, .last = &intake.first, .may_rehearse = !only_new,
				 .mutex = PTHREAD_MUTEX_INITIALIZER,
				 .progress = PTHREAD_COND_INITIALIZER };
	enum fl_code code = fl_read_records(input, gather, &intake, err);

	publish(&intake, NULL);
	if (intake.has_thread)
		pthread_join(intake.thread, NULL);
	if (code == FL_OK)
		code = store(&intake, only_new, err);
	for (struct chunk *chunk = intake.first.next, *next; chunk; chunk = next) {
		next = chunk->next;
		fl_buffer_free(&chunk->rows);
		free(chunk);
	}
	fl_buffer_free(&intake.first.rows);
	return fl_state_end(state, code, err);
}
