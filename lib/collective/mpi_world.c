#include "collective/mpi_world.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"

#define SPIN_TIME 0.1 /* A wait that takes longer than this sleeps between its polls. */
#define POLL_PAUSE 0.001

/* PREFIX/lib/flpipe/mpi.so, whether this code is in PREFIX/bin or in PREFIX/lib. */
static char *module_path(void)
{
	static const char marker = 0;
	const char *chosen = secure_getenv("FL_MPI_MODULE");
	struct link_map *map = NULL;
	Dl_info info;

	if (chosen && *chosen)
		return fl_strdup(chosen);
	dladdr1(&marker, &info, (void **)&map, RTLD_DL_LINKMAP);

	char *self = realpath(map && *map->l_name ? map->l_name : "/proc/self/exe", NULL);
	char *folder = fl_path_parent(self ? self : "."), *prefix = fl_path_parent(folder);
	char *path = fl_format("%s/lib/flpipe/mpi.so", prefix);

	free(prefix);
	free(folder);
	free(self);
	return path;
}

/* MPI's own plugins need its symbols to be global, and it cannot be unloaded. */
static enum fl_code load_module(struct fl_mpi_world *world, const char *path, struct fl_error *err)
{
	if (access(path, F_OK) != 0)
		return fl_fail(err, FL_EUNREACHABLE,
			       "mpi: there is no %s, as when flpipe was built without MPI", path);

	void *module = dlopen(path, RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE);

	if (!module || !(world->mpi = dlsym(module, "fl_mpi_module")))
		return fl_fail(err, FL_EUNREACHABLE, "mpi: %s", dlerror());
	if (!fl_text_is(world->mpi->version, FL_VERSION))
		return fl_fail(err, FL_EUNREACHABLE, "mpi: %s is of flpipe %s, not of " FL_VERSION,
			       path, world->mpi->version);
	return FL_OK;
}

static enum fl_code fail_in_mpi(struct fl_mpi_world *world, int error, struct fl_error *err)
{
	char text[256];

	world->is_over = world->is_broken = true;
	world->mpi->explain(error, text, sizeof(text));
	return fl_fail(err, FL_EUNREACHABLE, "mpi: %s", text);
}

enum fl_code fl_mpi_join(struct fl_mpi_world *world, struct fl_error *err)
{
	char *path = module_path();
	const enum fl_code code = load_module(world, path, err);
	int rank, size;

	free(path);
	FL_TRY(code);

	const int error = world->mpi->open(&world->link, &rank, &size);

	if (error)
		return fail_in_mpi(world, error, err);
	world->rank = (uint32_t)rank;
	world->size = (uint32_t)size;
	world->timeout = FL_CALL_TIMEOUT;
	world->statuses = fl_alloc(world->size, sizeof(*world->statuses));
	world->bounds = fl_alloc(world->size + 1, sizeof(*world->bounds));
	return FL_OK;
}

static bool is_awaited(const void *context, uint32_t rank)
{
	const struct fl_mpi_world *world = context;

	return world->mpi->awaits(world->link, (int)rank);
}

static enum fl_code time_out(struct fl_mpi_world *world, struct fl_error *err)
{
	struct fl_buffer ranks = { 0 };

	fl_put_ranks(&ranks, world->size, is_awaited, world, 200);
	fl_error_set(err, FL_ELATER, "mpi: waited %gs for %s%s", world->timeout,
		     ranks.size ? "rank " : "a broadcast", fl_buffer_text(&ranks));
	fl_buffer_free(&ranks);
	world->mpi->cancel(world->link);
	world->is_over = world->is_broken = true;
	return FL_ELATER;
}

enum fl_code fl_mpi_wait(struct fl_mpi_world *world, struct fl_error *err)
{
	for (const double start = fl_monotonic();;) {
		bool is_done;
		const int error = world->mpi->poll(world->link, &is_done);

		if (error)
			return fail_in_mpi(world, error, err);
		if (is_done)
			return FL_OK;

		const double waited = fl_monotonic() - start;

		if (waited > world->timeout)
			return time_out(world, err);
		if (waited > SPIN_TIME)
			fl_sleep(POLL_PAUSE);
		else
			sched_yield();
	}
}

enum fl_code fl_mpi_broadcast(struct fl_mpi_world *world, void *bytes, size_t size, uint32_t root,
			      struct fl_error *err)
{
	world->mpi->broadcast(world->link, bytes, size, (int)root);
	return fl_mpi_wait(world, err);
}

enum fl_code fl_mpi_gather_shares(struct fl_mpi_world *world, char *window, struct fl_error *err)
{
	const uint64_t *bounds = world->bounds;
	const size_t own = fl_mpi_share(world, world->rank);

	/* Each rank starts with its neighbour, so that they do not all turn to the same one. */
	for (uint32_t i = 1; i < world->size; i++) {
		const uint32_t peer = (world->rank + i) % world->size;

		if (fl_mpi_share(world, peer))
			world->mpi->receive(world->link, window + (bounds[peer] - bounds[0]),
					    fl_mpi_share(world, peer), (int)peer);
		if (own)
			world->mpi->send(world->link, window + (bounds[world->rank] - bounds[0]),
					 own, (int)peer);
	}
	return fl_mpi_wait(world, err);
}

void fl_mpi_set_error(struct fl_mpi_world *world, enum fl_code code)
{
	world->error.code = code;
	if (code != FL_OK)
		fl_error_prefix(&world->error, "rank %" PRIu32, world->rank);
}

static enum fl_code broadcast_error(struct fl_mpi_world *world, uint32_t rank, struct fl_error *err)
{
	FL_TRY(fl_mpi_broadcast(world, &world->error, sizeof(world->error), rank, err));
	*err = world->error;
	world->error.code = FL_OK;
	return fl_failure(err);
}

enum fl_code fl_mpi_sync(struct fl_mpi_world *world, struct fl_mpi_status status,
			 struct fl_error *err)
{
	if (world->is_over)
		return fl_fail(err, FL_EUNREACHABLE, "mpi: a rank has left, or has not answered");
	status.code = (int32_t)world->error.code;
	world->statuses[world->rank] = status;
	for (uint32_t rank = 0; rank <= world->size; rank++)
		world->bounds[rank] = rank * sizeof(status);
	FL_TRY(fl_mpi_gather_shares(world, (char *)world->statuses, err));
	for (uint32_t rank = 0; rank < world->size; rank++)
		if (world->statuses[rank].is_leaving) {
			world->is_over = true;
			return fl_fail(err, FL_EUNREACHABLE,
				       "rank %" PRIu32 " has left without making this call", rank);
		}
	for (uint32_t rank = 0; rank < world->size; rank++)
		if (world->statuses[rank].code != FL_OK)
			return broadcast_error(world, rank, err);
	return FL_OK;
}

void fl_mpi_leave(struct fl_mpi_world *world)
{
	const struct fl_mpi_status leaving = { .is_leaving = true };
	struct fl_error err;

	if (world->link) {
		/* Ranks that are merely slow to leave are no reason to have the job ended. */
		if (fl_mpi_sync(world, leaving, &err) == FL_ELATER)
			world->is_broken = false;
		world->mpi->close(world->link, world->is_broken);
	}
	fl_buffer_free(&world->outgoing);
	fl_buffer_free(&world->incoming);
	fl_buffer_free(&world->result);
	free(world->bounds);
	free(world->statuses);
}
