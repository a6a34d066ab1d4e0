/* The transport for --server mpi, which needs no server. The ranks first check that their calls
 * agree, and then mpi_stream.c moves the payloads. */
#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "collective/launcher.h"
#include "collective/mpi_stream.h"
#include "net/call_lines.h"

static enum fl_code open_mpi(void **self, const struct fl_endpoint *endpoint, bool is_persistent,
			     struct fl_error *err)
{
	struct fl_mpi_world *world = *self = fl_alloc(1, sizeof(*world));
	uint32_t rank = FL_UNSET, size = FL_UNSET;

	FL_TRY(fl_mpi_join(world, err));
	/* Tasks that MPI cannot connect become jobs of one, and would silently reduce nothing. */
	if (world->size > 1 || fl_launcher_find_rank(&rank, &size, err) != FL_OK || size == 1)
		return FL_OK;
	return fl_fail(err, FL_EUSAGE,
		       "mpi: this is one of %" PRIu32
		       " tasks, but MPI sees no others; use its own mpirun, or srun --mpi=pmix",
		       size);
}

static void close_mpi(void *self)
{
	fl_mpi_leave(self);
	free(self);
}

static void get_mpi_rank(void *self, uint32_t *rank, uint32_t *size)
{
	const struct fl_mpi_world *world = self;

	*rank = world->rank;
	*size = world->size;
}

static enum fl_code check_call(const struct fl_call *call, struct fl_error *err)
{
	if (call->has_seq)
		return fl_fail(err, FL_EUSAGE, "MPI keeps no results, so a seq needs fl-serve");
	return fl_call_check(call, err);
}

/* The call's line and layout as rank 0 would write them, without what may differ between ranks. */
static void put_terms(struct fl_buffer *text, const struct fl_call *call)
{
	const struct fl_call terms = { .kind = call->kind,
				       .size = call->size,
				       .timeout = FL_CALL_TIMEOUT,
				       .length = call->kind == FL_ALLREDUCE ? call->length : 0,
				       .layout = call->layout,
				       .method = call->method,
				       .has_weight = call->has_weight,
				       .root = call->root };

	fl_call_put_whole(text, &terms);
}

/* Compare the call with rank 0's terms in `text`, which is overwritten. */
static enum fl_code compare_terms(const struct fl_call *call, char *text, struct fl_error *err)
{
	struct fl_layout layout = { 0 };
	struct fl_layout_hint hint;
	struct fl_record line;
	struct fl_call first;

	FL_TRY(fl_record_parse(&line, strsep(&text, "\n"), FL_KEYS_MAX, err));
	FL_TRY(fl_call_parse(&first, &hint, &line, err));

	enum fl_code code = fl_call_take_layout(&first, &layout, &hint, text, err);

	if (code == FL_OK)
		code = fl_call_compare(call, &first, err);
	fl_layout_free(&layout);
	return code;
}

/* The checksums of the terms differ, so rank 0 sends its terms for each rank to compare. */
static enum fl_code find_difference(struct fl_mpi_world *world, const struct fl_call *call,
				    struct fl_buffer *terms, struct fl_error *err)
{
	uint64_t size = terms->size;

	FL_TRY(fl_mpi_broadcast(world, &size, sizeof(size), 0, err));
	fl_buffer_reserve(terms, size);
	fl_buffer_resize(terms, size);
	FL_TRY(fl_mpi_broadcast(world, terms->data, size, 0, err));
	if (compare_terms(call, terms->data, err) != FL_OK)
		world->error = *err;
	FL_TRY(fl_mpi_sync(world, (struct fl_mpi_status){ 0 }, err));
	return fl_fail(err, FL_EDATA, "mpi: the ranks run different versions of flpipe");
}

static enum fl_code agree(struct fl_mpi_world *world, const struct fl_call *call,
			  struct fl_error *err)
{
	struct fl_buffer terms = { 0 };
	struct fl_mpi_status status = { .length = fl_call_payload(call),
					.weight = call->has_weight ? call->weight : 1,
					.is_folder = call->is_folder };

	fl_mpi_set_error(world, check_call(call, &world->error));
	if (fl_mpi_is_ok(world))
		put_terms(&terms, call);
	status.terms = fl_checksum(fl_buffer_text(&terms), terms.size, 0);

	enum fl_code code = fl_mpi_sync(world, status, err);

	for (uint32_t rank = 0; rank < world->size && code == FL_OK; rank++)
		if (world->statuses[rank].terms != status.terms)
			code = find_difference(world, call, &terms, err);
	fl_buffer_free(&terms);
	return code;
}

/* A rank that fails here keeps taking part, and the others learn of it at the next sync. */
static void begin_sink(const struct fl_mpi_stream *stream)
{
	struct fl_mpi_world *world = stream->world;
	const struct fl_call *call = stream->call;
	const struct fl_head head = { .length = stream->length,
				      .is_folder = world->statuses[call->root].is_folder,
				      .lengths =
					      call->kind == FL_ALLGATHER ? stream->lengths : NULL,
				      .size = world->size };
	struct fl_call other = *call;

	for (other.rank = 0; other.rank < world->size; other.rank++) {
		other.length = stream->lengths[other.rank];
		if (fl_call_compare_length(call, &other, &world->error) != FL_OK)
			return;
	}
	fl_mpi_set_error(world, stream->sink->begin(stream->sink, &head, &world->error));
}

static enum fl_code call_mpi(void *self, const struct fl_call *call, struct fl_payload *payload,
			     struct fl_sink *sink, struct fl_receipt *receipt, struct fl_error *err)
{
	struct fl_mpi_world *world = self;

	world->timeout = call->timeout;
	FL_TRY(agree(world, call, err));

	double *weights = fl_alloc(world->size, sizeof(*weights));
	uint64_t *lengths = fl_alloc(world->size, sizeof(*lengths)), total = 0;

	for (uint32_t rank = 0; rank < world->size; rank++) {
		weights[rank] = world->statuses[rank].weight;
		total += lengths[rank] = world->statuses[rank].length;
		receipt->weight = FL_MIN(receipt->weight + weights[rank], DBL_MAX);
	}
	receipt->ranks = world->size;

	const bool reduces = call->kind == FL_ALLREDUCE;
	const struct fl_mpi_stream stream = { .world = world,
					      .call = call,
					      .payload = payload,
					      .sink = sink,
					      .weights = call->has_weight ? weights : NULL,
					      .lengths = lengths,
					      .length = reduces ? call->length : total };

	begin_sink(&stream);

	const enum fl_code code =
		reduces ? fl_mpi_reduce(&stream, err) : fl_mpi_concatenate(&stream, err);

	world->error.code = FL_OK;
	free(weights);
	free(lengths);
	return code;
}

const struct fl_transport fl_mpi_transport = { .scheme = "mpi",
					       .open = open_mpi,
					       .get_rank = get_mpi_rank,
					       .call = call_mpi,
					       .close = close_mpi };
