/* Opening and checking the inputs, each independently and in parallel. */
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/threads.h"
#include "model/file.h"
#include "reduce/job.h"

struct check {
	struct fl_reduce_job *job;
	enum fl_code (*test)(const struct check *check, size_t input, struct fl_error *err);
	const struct fl_model *like;
	uint64_t *layouts;
	bool drops_bad; /* Drop an input that fails and go on, rather than stop. */
	atomic_size_t next;
	atomic_bool has_failed;
	struct fl_error **failures;
};

static void test_inputs(void *context, unsigned thread)
{
	struct check *check = context;
	const struct fl_reduce_result *result = check->job->result;
	struct fl_error err;
	size_t i;

	while ((check->drops_bad || !check->has_failed) && (i = check->next++) < result->count)
		if (!result->verdicts[i].fault && check->test(check, i, &err) != FL_OK) {
			check->failures[i] = fl_alloc(1, sizeof(err));
			*check->failures[i] = err;
			check->has_failed = true;
		}
}

static void drop(struct fl_reduce_job *job, size_t input, const struct fl_error *why)
{
	const char *id = job->reduction->inputs->items[input].id;

	job->result->verdicts[input].fault = fl_strdup(why->message);
	if (id)
		fl_warn(job->reduction->observer, "%s; skipping client %s", why->message, id);
	else
		fl_warn(job->reduction->observer, "%s; skipping it", why->message);
}

/* Opening a model briefly takes up to four descriptors, beside those that open models hold. */
static unsigned threads_for(const struct fl_reduce_job *job)
{
	const unsigned given = job->reduction->threads;
	const size_t affordable = FL_MAX(fl_files_held_max() / 8, 1);

	return (unsigned)FL_MIN(given ? given : fl_default_threads(),
				FL_MIN(affordable, job->result->count));
}

/* Test every good input. With drops_bad, drop those that fail; else return the first error. */
static enum fl_code check_all(struct check *check, struct fl_error *err)
{
	const size_t count = check->job->result->count;
	enum fl_code code = FL_OK;

	check->failures = fl_alloc(count, sizeof(struct fl_error *));
	fl_parallel(threads_for(check->job), test_inputs, check);
	for (size_t i = 0; i < count; i++) {
		if (check->failures[i] && check->drops_bad) {
			drop(check->job, i, check->failures[i]);
		} else if (check->failures[i] && code == FL_OK) {
			*err = *check->failures[i];
			code = err->code;
		}
		free(check->failures[i]);
	}
	free(check->failures);
	return code;
}

static struct fl_model_options options_for(const struct fl_reduce_job *job,
					   const struct fl_model *like)
{
	struct fl_model_options options = { like, job->recipe->has_dtype, job->recipe->dtype };

	if (job->base) /* The base supplies the tensors that are not reduced. */
		options.needed = fl_recipe_filter(job->recipe);
	return options;
}

static enum fl_code check_checksum(struct fl_model *model, const struct fl_reduce_input *input,
				   struct fl_error *err)
{
	char got[FL_CHECKSUM_SIZE], wanted[FL_CHECKSUM_SIZE];
	uint64_t checksum;

	if (!input->has_checksum)
		return FL_OK;
	FL_TRY(fl_model_checksum(model, &checksum, err));
	if (checksum != input->checksum)
		return fl_fail(err, FL_EDATA, "%s: its xxh3 is %s, but its record says %s",
			       fl_model_name(model), fl_print_checksum(got, checksum),
			       fl_print_checksum(wanted, input->checksum));
	return FL_OK;
}

static enum fl_code open_input(struct fl_reduce_job *job, size_t input, const struct fl_model *like,
			       struct fl_error *err)
{
	const struct fl_model_options options = options_for(job, like);

	return fl_model_open(&job->models[input], job->reduction->inputs->items[input].path,
			     &options, err);
}

static enum fl_code admit(const struct check *check, size_t input, struct fl_error *err)
{
	struct fl_reduce_job *job = check->job;

	if (!job->models[input])
		FL_TRY(open_input(job, input, check->like, err));
	return check_checksum(job->models[input], &job->reduction->inputs->items[input], err);
}

/* Note the checksum of an input's layout. A pipe is left out, since it can be opened only once. */
static enum fl_code read_layout(const struct check *check, size_t input, struct fl_error *err)
{
	const char *path = check->job->reduction->inputs->items[input].path;
	struct fl_model_options options = options_for(check->job, NULL);
	struct fl_model *model;
	struct stat status;

	options.layout_only = true;
	if (fl_text_is(path, "-") || stat(path, &status) != 0 ||
	    !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) ||
	    fl_model_open(&model, path, &options, err) != FL_OK)
		return FL_OK;
	check->layouts[input] = fl_layout_checksum(fl_model_layout(model));
	fl_model_close(model);
	return FL_OK;
}

/* The first input with the commonest layout, so that an odd input does not become the reference. */
static size_t find_commonest_layout(struct fl_reduce_job *job)
{
	const size_t count = job->result->count;
	struct check check = { job, read_layout, .layouts = fl_alloc(count, sizeof(uint64_t)) };
	size_t typical = 0, most = 0;
	struct fl_error unused;

	check_all(&check, &unused);
	for (size_t i = 0; i < count && most < count - i; i++) {
		const uint64_t layout = check.layouts[i];
		size_t votes = 0;

		for (size_t k = i; layout && k < count; k++)
			if (check.layouts[k] == layout) {
				check.layouts[k] = 0;
				votes++;
			}
		if (votes > most) {
			typical = i;
			most = votes;
		}
	}
	free(check.layouts);
	return typical;
}

/* Open the model that the others must match. *reference stays NULL if every input is dropped. */
static enum fl_code open_reference(struct fl_reduce_job *job, const struct fl_model **reference,
				   struct fl_error *err)
{
	const struct fl_model_options options = options_for(job, NULL);
	const size_t count = job->result->count;

	if (job->reduction->base) {
		FL_TRY(fl_model_open(&job->base, job->reduction->base, &options, err));
		*reference = job->base;
		return FL_OK;
	}

	const size_t first = job->recipe->skip_bad ? find_commonest_layout(job) : 0;

	for (size_t i = 0; i < count && !*reference; i++) {
		const size_t input = (first + i) % count;

		if (open_input(job, input, NULL, err) == FL_OK)
			*reference = job->models[input];
		else if (job->recipe->skip_bad)
			drop(job, input, err);
		else
			return fl_failure(err);
	}
	return FL_OK;
}

enum fl_code fl_admit_inputs(struct fl_reduce_job *job, struct fl_error *err)
{
	struct check check = { job, admit, .drops_bad = job->recipe->skip_bad };

	FL_TRY(open_reference(job, &check.like, err));
	job->layout = check.like ? fl_model_layout(check.like) : NULL;
	return check_all(&check, err);
}

static enum fl_code check_block(void *context, const struct fl_block *block, struct fl_error *err)
{
	const struct fl_reduce_job *job = context;

	return job->takes_nan ? FL_OK : fl_block_check(block, 1, err);
}

static enum fl_code screen(const struct check *check, size_t input, struct fl_error *err)
{
	const struct fl_sweep sweep = {
		.models = &check->job->models[input],
		.n = 1,
		.wanted = check->job->reduced,
		.threads = 1,
		.context = check->job,
		.visit = check_block,
	};

	FL_TRY(fl_sweep(&sweep, err));
	return fl_model_verify(check->job->models[input], err);
}

bool fl_screen_inputs(struct fl_reduce_job *job)
{
	struct check check = { job, screen, .drops_bad = true };
	struct fl_error unused;

	check_all(&check, &unused);
	return check.has_failed;
}

enum fl_code fl_verify_inputs(struct fl_reduce_job *job, struct fl_error *err)
{
	for (size_t i = 0; i < job->result->count; i++)
		if (!job->result->verdicts[i].fault)
			FL_TRY(fl_model_verify(job->models[i], err));
	return job->base ? fl_model_verify(job->base, err) : FL_OK;
}
