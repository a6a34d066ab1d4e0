/* An allreduce cuts each window into a share for each rank. A rank gets its share of everybody's
 * payload, reduces those rows in rank order, and sends the outcome to all. So each element goes
 * through the block reducer just as it would from files, and all ranks carry the same load. */
#include "collective/mpi_stream.h"

#include <stdlib.h>

#include "base/memory.h"
#include "reduce/reducer.h"

#define WINDOW ((size_t)1 << 20)
#define SHARE_MIN ((size_t)4 << 10) /* Large jobs get larger windows. */
#define ELEMENT_MAX 8
#define WINDOWS_PER_SYNC 256 /* So that an error ends a long transfer soon. */

static size_t window_size(const struct fl_mpi_world *world)
{
	return world->bounds[world->size] - world->bounds[0];
}

static bool takes_result(const struct fl_mpi_stream *stream)
{
	return fl_mpi_is_ok(stream->world) && !stream->call->skips_result;
}

/* A window of the result is put together in its final place, if that is in memory. */
static char *result_buffer(const struct fl_mpi_stream *stream)
{
	struct fl_mpi_world *world = stream->world;

	return takes_result(stream) && stream->sink->bytes ?
		       stream->sink->bytes + world->bounds[0] :
		       fl_buffer_reserve(&world->result, window_size(world));
}

/* A rank that has failed sends zeros, which cannot cause an error on the other ranks. */
static void read_payload(const struct fl_mpi_stream *stream, uint64_t offset, char *bytes,
			 size_t size)
{
	struct fl_mpi_world *world = stream->world;

	if (fl_mpi_is_ok(world))
		fl_mpi_set_error(world, fl_payload_read(stream->payload, offset, bytes, size,
							&world->error));
	if (!fl_mpi_is_ok(world))
		memset(bytes, 0, size);
}

static enum fl_code finish_window(const struct fl_mpi_stream *stream, const char *result,
				  uint64_t number, struct fl_error *err)
{
	struct fl_mpi_world *world = stream->world;
	const bool is_last = world->bounds[world->size] == stream->length;

	if (takes_result(stream) && !stream->sink->bytes)
		fl_mpi_set_error(world, fl_sink_write(stream->sink, world->bounds[0], result,
						      window_size(world), &world->error));
	if (!is_last && (number + 1) % WINDOWS_PER_SYNC != 0)
		return FL_OK;
	return fl_mpi_sync(world, (struct fl_mpi_status){ 0 }, err);
}

static uint64_t element_start(const struct fl_layout *layout, uint64_t offset)
{
	if (offset >= layout->bytes)
		return layout->bytes;

	const struct fl_tensor *tensor = fl_tensor_at(layout, offset);

	return offset - (offset - tensor->offset) % fl_dtype_size(tensor->dtype);
}

/* Send each rank its share of our window, and point `rows` at our share of each rank's. */
static enum fl_code scatter(const struct fl_mpi_stream *stream, const char **rows,
			    struct fl_error *err)
{
	struct fl_mpi_world *world = stream->world;
	const uint64_t *bounds = world->bounds;
	const size_t own = fl_mpi_share(world, world->rank);
	char *incoming = fl_buffer_reserve(&world->incoming, world->size * own);
	const char *window;

	if (stream->payload->bytes) {
		window = stream->payload->bytes + bounds[0];
	} else {
		window = fl_buffer_reserve(&world->outgoing, window_size(world));
		read_payload(stream, bounds[0], world->outgoing.data, window_size(world));
	}
	rows[world->rank] = window + (bounds[world->rank] - bounds[0]);
	for (uint32_t i = 1; i < world->size; i++) {
		const uint32_t peer = (world->rank + i) % world->size;

		rows[peer] = incoming + peer * own;
		if (own)
			world->mpi->receive(world->link, incoming + peer * own, own, (int)peer);
		if (fl_mpi_share(world, peer))
			world->mpi->send(world->link, window + (bounds[peer] - bounds[0]),
					 fl_mpi_share(world, peer), (int)peer);
	}
	return fl_mpi_wait(world, err);
}

static void reduce_share(const struct fl_mpi_stream *stream, struct fl_reducer *reducer,
			 const char **rows, char *result)
{
	struct fl_mpi_world *world = stream->world;
	const uint64_t end = world->bounds[world->rank + 1];
	struct fl_fault fault;

	for (uint64_t at = world->bounds[world->rank]; at < end && fl_mpi_is_ok(world);) {
		const struct fl_tensor *tensor = fl_tensor_at(stream->call->layout, at);
		const size_t size = FL_MIN(end, tensor->offset + fl_tensor_bytes(tensor)) - at;
		const size_t element = fl_dtype_size(tensor->dtype);

		if (!fl_reduce_block(reducer, tensor->dtype, (const void *const *)rows,
				     size / element, result + (at - world->bounds[0]), &fault))
			fl_explain_fault(&world->error, stream->call->layout, at, &fault,
					 (uint32_t)fault.input);
		for (uint32_t rank = 0; rank < world->size; rank++)
			rows[rank] += size;
		at += size;
	}
}

static enum fl_code reduce_windows(const struct fl_mpi_stream *stream, struct fl_reducer *reducer,
				   const char **rows, struct fl_error *err)
{
	struct fl_mpi_world *world = stream->world;
	const size_t share =
		FL_MAX(FL_MIN(WINDOW, stream->length) / world->size / ELEMENT_MAX * ELEMENT_MAX,
		       SHARE_MIN);
	const uint64_t window = (uint64_t)share * world->size;
	uint64_t number = 0;

	do {
		for (uint32_t rank = 0; rank <= world->size; rank++)
			world->bounds[rank] =
				element_start(stream->call->layout, number * window + rank * share);
		FL_TRY(scatter(stream, rows, err));

		char *result = result_buffer(stream);

		reduce_share(stream, reducer, rows, result);
		FL_TRY(fl_mpi_gather_shares(world, result, err));
		FL_TRY(finish_window(stream, result, number, err));
	} while (++number * window < stream->length);
	return FL_OK;
}

enum fl_code fl_mpi_reduce(const struct fl_mpi_stream *stream, struct fl_error *err)
{
	struct fl_reducer *reducer;

	/* All ranks have the same weights, so all refuse them or none. */
	FL_TRY(fl_reducer_new(&reducer, &stream->call->method, stream->weights, stream->world->size,
			      err));

	const char **rows = fl_alloc(stream->world->size, sizeof(*rows));
	const enum fl_code code = reduce_windows(stream, reducer, rows, err);

	free((void *)rows);
	fl_reducer_free(reducer);
	return code;
}

/* A window that comes from one rank alone goes by MPI's broadcast, which uses a tree. */
static enum fl_code spread(struct fl_mpi_world *world, char *window, struct fl_error *err)
{
	for (uint32_t rank = 0; rank < world->size; rank++)
		if (fl_mpi_share(world, rank) == window_size(world))
			return fl_mpi_broadcast(world, window, window_size(world), rank, err);
	return fl_mpi_gather_shares(world, window, err);
}

enum fl_code fl_mpi_concatenate(const struct fl_mpi_stream *stream, struct fl_error *err)
{
	struct fl_mpi_world *world = stream->world;
	uint64_t *bounds = world->bounds, number = 0, given = 0;

	do {
		const uint64_t start = number * WINDOW;
		uint64_t end_of_rank = 0;

		bounds[0] = start;
		for (uint32_t rank = 0; rank < world->size; rank++) {
			end_of_rank += stream->lengths[rank];
			bounds[rank + 1] = FL_MIN(FL_MAX(end_of_rank, start), start + WINDOW);
		}

		char *result = result_buffer(stream);
		const size_t own = fl_mpi_share(world, world->rank);

		read_payload(stream, given, result + (bounds[world->rank] - start), own);
		given += own;
		FL_TRY(spread(world, result, err));
		FL_TRY(finish_window(stream, result, number, err));
	} while (++number * WINDOW < stream->length);
	return FL_OK;
}
