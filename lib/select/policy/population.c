#include "select/policy/population.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/threads.h"

#define BLOCK 4096 /* Clients. */
#define LOOK_AHEAD 16
#define WORTH_A_THREAD 50000 /* Clients. */

void fl_population_split_work(const struct fl_population *population,
			      void (*work)(void *context, unsigned half), void *context)
{
	if (population->end >= WORTH_A_THREAD) {
		fl_parallel(2, work, context);
	} else {
		work(context, 0);
		work(context, 1);
	}
}

/* Check the columns in two halves, which take about equally long and do not need each other. */
static void prepare_columns(void *context, unsigned half)
{
	struct fl_tables *tables = context;

	if (half == 0) {
		fl_history_catch_up(tables);
		fl_array_check_ahead(&tables->columns[FL_HISTORY_ROWS]);
		fl_array_check_ahead(&tables->columns[FL_HISTORIES]);
	} else {
		fl_tables_check_ahead(tables, FL_SAMPLES);
		fl_tables_check_ahead(tables, FL_TIMES);
		fl_tables_check_ahead(tables, FL_BANDWIDTHS);
	}
}

/* List the clients that have a history, by masks of 32: a branch on each would mispredict. */
FL_ALSO_AVX2 static uint32_t find_histories(const uint32_t *places, uint32_t first, uint32_t end,
					    uint32_t *clients)
{
	uint32_t count = 0;

	for (; first < end; first += 32) {
		uint32_t marks = 0;

		for (uint32_t i = 0, size = FL_MIN(32, end - first); i < size; i++)
			marks |= (uint32_t)((places + first)[i] != 0) << i;
		for (; marks; marks &= marks - 1)
			clients[count++] = first + (uint32_t)__builtin_ctz(marks);
	}
	return count;
}

static void gather_block(struct fl_population *population, uint32_t first)
{
	const uint32_t *places = population->places;
	uint32_t clients[BLOCK];
	const uint32_t count =
		find_histories(places, first, FL_MIN(first + BLOCK, population->end), clients);

	for (uint32_t i = 0; i < count; i++) {
		const uint32_t client = clients[i];
		const struct fl_history *history = &population->histories[places[client]];

		__builtin_prefetch(
			&population->histories[places[clients[FL_MIN(i + LOOK_AHEAD, count - 1)]]]);
		if (!history->tried || !(population->statuses[client] & FL_ADMITTED))
			continue;
		population->statuses[client] |= FL_TRIED;
		population->tried_clients[population->tried_count++] = (struct fl_tried_client){
			.client = client,
			.stamp = history->stamp,
			.reward = isnan(history->last.reward) ?
					  fl_untried_reward(population, client) :
					  history->last.reward,
			.duration = isnan(history->last.duration) ?
					    fl_untried_duration(population, client) :
					    history->last.duration,
		};
	}
}

/* Half 1 has little to do, so it first prefaults the array that half 0 fills. */
static void gather_tried(void *context, unsigned half)
{
	struct fl_population *population = context;

	if (half == 0) {
		for (uint32_t first = 0; first < population->end; first += BLOCK)
			gather_block(population, first);
	} else {
		fl_prefault(population->tried_clients,
			    population->capacity * sizeof(struct fl_tried_client));
		fl_tables_check_ahead(population->tables, FL_ID_HASHES);
	}
}

/* Give each client the duration that it is expected to take within the draw's task time. */
static void shorten_durations(struct fl_population *population, const struct fl_draw *draw)
{
	const struct fl_settings *settings = draw->view.settings;
	double *times = fl_alloc(population->end, sizeof(double) + sizeof(uint8_t));

	for (uint32_t i = 0; i < population->end; i++) {
		const struct fl_workload load =
			fl_client_workload(population->tables, settings, i, draw->task_time);

		times[i] = fl_workload_duration(load, load.steps / settings->local_steps);
	}
	population->times = population->own_columns = times;
	population->flags = (const uint8_t *)(times + population->end);
}

void fl_population_gather(struct fl_population *population, struct fl_draw *draw)
{
	struct fl_tables *tables = draw->view.tables;
	const uint32_t end = draw->census.end;

	population->end = end;
	fl_population_split_work(population, prepare_columns, tables);

	const uint32_t capacity = FL_ROW_COUNT(struct fl_history, tables, FL_HISTORIES);

	*population = (struct fl_population){
		.tables = tables,
		.statuses = draw->census.statuses,
		.end = end,
		.timing = fl_timing_of(draw->view.settings),
		.flags = FL_ROWS(uint8_t, tables, FL_FLAGS, 0, end),
		.samples = FL_ROWS(double, tables, FL_SAMPLES, 0, end),
		.times = FL_ROWS(double, tables, FL_TIMES, 0, end),
		.bandwidths = FL_ROWS(double, tables, FL_BANDWIDTHS, 0, end),
		.places = FL_ROWS(uint32_t, tables, FL_HISTORY_ROWS, 0, end),
		.histories = FL_ROWS(struct fl_history, tables, FL_HISTORIES, 0, capacity),
		.tried_clients = fl_resize(NULL, capacity, sizeof(struct fl_tried_client)),
		.capacity = capacity,
	};
	if (draw->task_time)
		shorten_durations(population, draw);
	fl_population_split_work(population, gather_tried, population);
}

void fl_population_free(struct fl_population *population)
{
	for (uint32_t i = 0; i < population->tried_count; i++)
		population->statuses[population->tried_clients[i].client] &=
			~(FL_TRIED | FL_BLACKLISTED);
	free(population->tried_clients);
	free(population->own_columns);
}

/* A series has a position for each client, NaN for the tried, and then one for each tried client.
 * Both fills work on a copy of the population, which the compiler can keep in registers. */
FL_ALSO_AVX2 static void fill_durations(const void *context, uint32_t first, uint32_t count,
					double *restrict values)
{
	const struct fl_population all = *(const struct fl_population *)context;

	for (size_t i = first, end = FL_MIN(first + count, all.end); i < end; i++) {
		const double duration = fl_untried_duration(&all, i);

		*values++ = (all.statuses[i] & (FL_ADMITTED | FL_TRIED)) == FL_ADMITTED ? duration :
											  NAN;
	}
	for (size_t i = FL_MAX(first, all.end); i < first + count; i++)
		*values++ = all.tried_clients[i - all.end].duration;
}

FL_ALSO_AVX2 static void fill_rewards(const void *context, uint32_t first, uint32_t count,
				      double *restrict values)
{
	const struct fl_population all = *(const struct fl_population *)context;

	for (size_t i = first, end = FL_MIN(first + count, all.end); i < end; i++) {
		const double reward = fl_untried_reward(&all, i);

		*values++ = ((all.statuses[i] == FL_ELIGIBLE) & (reward > 0)) ? reward : NAN;
	}
	for (size_t i = FL_MAX(first, all.end); i < first + count; i++) {
		const struct fl_tried_client *one = &all.tried_clients[i - all.end];

		*values++ = fl_is_scored(&all, one) && one->reward > 0 ? one->reward : NAN;
	}
}

struct fl_series fl_population_durations(const struct fl_population *population)
{
	return (struct fl_series){ fill_durations, population,
				   population->end + population->tried_count };
}

struct fl_series fl_population_rewards(const struct fl_population *population)
{
	return (struct fl_series){ fill_rewards, population,
				   population->end + population->tried_count };
}
