/* Damage to the index of a sound log, which must change no answer. Each four bytes of the input
 * are an offset and a byte to put there; what is left over cuts the file short. */
#include <stdlib.h>

#include "base/file.h"
#include "states.h"

#define CLIENTS 150 /* Enough for several pages in a column. */

static char *log_path, *index_path;
static struct fl_buffer whole_log, whole_index, wanted;

static void add_batch(struct fl_mark *batch, unsigned round)
{
	struct fl_buffer lines = { 0 };

	if (round == 1)
		fl_buffer_add_text(&lines, "@=state version=1\n@=set policy=oort\n");
	for (unsigned id = round; id < CLIENTS + 9 * round; id += round * round)
		fl_buffer_printf(&lines, "@=client id=%u samples=%u available=0-%u period=900\n",
				 id, id % 7 + round, 200 + id);
	fl_buffer_printf(&lines, "@=round round=%u opened=%u cohort=9\n", round, round);
	for (unsigned id = round; id < CLIENTS; id += 2 * round)
		fl_buffer_printf(&lines,
				 "@=chosen round=%u id=%u\n"
				 "@=report round=%u id=%u status=ok duration=%u @reward=%u\n",
				 round, id, round, id, id, id % 11);
	fl_buffer_printf(&lines, "@=note name=n%u a=b\n@=commit\n", round);
	add_with_checksums(&whole_log, batch, lines.data, lines.size);
	overwrite(log_path, whole_log.data, whole_log.size);
	fl_buffer_free(&lines);
}

/* Make a state whose index is one batch behind its log. */
static void make_state(void)
{
	struct fl_mark batch = { 0 };

	log_path = scratch_path("fl.state");
	index_path = scratch_path("fl.state.idx");
	add_batch(&batch, 1);

	struct fl_state *state = fl_state_new(log_path, 0);

	expect_ok(fl_state_read_whole(state, &error));
	fl_state_free(state);
	expect_ok(fl_read_file(index_path, 1 << 20, &whole_index, &error));
	add_batch(&batch, 3);
	wanted = answers_of(log_path, FL_STATE_NO_INDEX);
	expect(!strstr(wanted.data, "refused"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct fl_buffer damaged = { 0 };

	if (!log_path)
		make_state();
	fl_buffer_add(&damaged, whole_index.data, whole_index.size);
	for (; size >= 4; data += 4, size -= 4)
		damaged.data[(size_t)(data[0] << 16 | data[1] << 8 | data[2]) % damaged.size] =
			(char)data[3];
	if (size == 3)
		fl_buffer_resize(&damaged, damaged.size * *data / 256);
	overwrite(log_path, whole_log.data, whole_log.size);
	overwrite(index_path, damaged.data, damaged.size);

	struct fl_buffer got = answers_of(log_path, 0);

	expect_same(&got, &wanted);
	fl_buffer_free(&got);
	fl_buffer_free(&damaged);
	return 0;
}
