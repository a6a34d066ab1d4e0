#include "collective/launcher.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/number.h"

struct launcher {
	const char *rank, *size; /* The names of its environment variables. */
	/* Correct the rank that was read, or return FL_NO to skip this launcher. May be NULL. */
	enum fl_code (*adjust)(struct fl_rank_source *found, struct fl_error *err);
};

/* Without the variable, *value stays as it was. */
static enum fl_code read_variable(const char *name, uint32_t *value, struct fl_error *err)
{
	const char *text = name ? getenv(name) : NULL;
	uint64_t number;

	if (!text || !*text)
		return FL_OK;
	if (!fl_parse_u64(text, &number) || number >= FL_UNSET)
		return fl_fail(err, FL_EUSAGE, "%s: \"%s\" is not a whole number", name, text);
	*value = (uint32_t)number;
	return FL_OK;
}

/* Slurm runs every batch script as a step of one task. In a job array, use the array instead. */
static enum fl_code adjust_step(struct fl_rank_source *found, struct fl_error *err)
{
	const char *array = getenv("SLURM_ARRAY_TASK_ID");

	return found->size > 1 || !array || !*array ? FL_OK : FL_NO;
}

static enum fl_code adjust_array(struct fl_rank_source *found, struct fl_error *err)
{
	uint32_t first = 0, step = 1, last = FL_UNSET;

	FL_TRY(read_variable("SLURM_ARRAY_TASK_MIN", &first, err));
	FL_TRY(read_variable("SLURM_ARRAY_TASK_MAX", &last, err));
	FL_TRY(read_variable("SLURM_ARRAY_TASK_STEP", &step, err));
	if (step == 0 || found->rank < first || (found->rank - first) % step != 0 ||
	    (last != FL_UNSET && (last - first) / step + 1 != found->size))
		return fl_fail(err, FL_EUSAGE,
			       "the Slurm array's indices are uneven; give --rank and --size");
	found->rank = (found->rank - first) / step;
	return FL_OK;
}

static const struct launcher launchers[] = {
	{ "RANK", "WORLD_SIZE" },
	{ "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE" },
	{ "PMI_RANK", "PMI_SIZE" },
	{ "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", adjust_step },
	{ "SLURM_ARRAY_TASK_ID", "SLURM_ARRAY_TASK_COUNT", adjust_array },
	{ "JOB_COMPLETION_INDEX" }, /* Kubernetes does not tell the size. */
};

static enum fl_code ask_launcher(const struct launcher *launcher, struct fl_rank_source *found,
				 struct fl_error *err)
{
	*found = (struct fl_rank_source){ launcher->rank, FL_UNSET, FL_UNSET };
	FL_TRY(read_variable(launcher->size, &found->size, err));
	if (launcher->size && found->size == FL_UNSET)
		return FL_NO;
	FL_TRY(read_variable(launcher->rank, &found->rank, err));
	if (found->rank == FL_UNSET)
		return FL_NO;
	return launcher->adjust ? launcher->adjust(found, err) : FL_OK;
}

static bool differ(uint32_t a, uint32_t b)
{
	return a != FL_UNSET && b != FL_UNSET && a != b;
}

enum fl_code fl_rank_complete(const struct fl_rank_source *found, uint32_t *rank, uint32_t *size,
			      struct fl_error *err)
{
	if (differ(*rank, found->rank))
		return fl_fail(err, FL_EUSAGE,
			       "the rank is given as %" PRIu32 ", but %s makes it %" PRIu32, *rank,
			       found->name, found->rank);
	if (differ(*size, found->size))
		return fl_fail(err, FL_EUSAGE,
			       "the size is given as %" PRIu32 ", but %s is a rank of %" PRIu32,
			       *size, found->name, found->size);
	*rank = found->rank;
	if (*size == FL_UNSET)
		*size = found->size;
	return FL_OK;
}

enum fl_code fl_launcher_find_rank(uint32_t *rank, uint32_t *size, struct fl_error *err)
{
	struct fl_rank_source found;
	enum fl_code code = FL_NO;

	if (*rank == FL_UNSET)
		FL_TRY(read_variable("FL_RANK", rank, err));
	if (*size == FL_UNSET)
		FL_TRY(read_variable("FL_SIZE", size, err));
	if (*rank != FL_UNSET && *size != FL_UNSET)
		return FL_OK;
	for (size_t i = 0; i < FL_COUNT(launchers) && code == FL_NO; i++)
		code = ask_launcher(&launchers[i], &found, err);
	if (code != FL_NO)
		FL_TRY(code == FL_OK ? fl_rank_complete(&found, rank, size, err) : code);
	if (*rank == FL_UNSET)
		return fl_fail(err, FL_EUSAGE,
			       "no rank: give --rank or FL_RANK, or use a launcher");
	if (*size == FL_UNSET)
		return fl_fail(err, FL_EUSAGE,
			       "no size: give --size or FL_SIZE, or use a launcher");
	return FL_OK;
}
