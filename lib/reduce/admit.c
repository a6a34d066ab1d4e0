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
	bool *combined, *not_finite; /* For each tensor. */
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
	struct fl_model_options options = fl_recipe_model_options(job->recipe, like);

	options.output = job->reduction->output;
	return options;
}

static enum fl_code open_input(struct fl_reduce_job *job, size_t input, const struct fl_model *like,
			       struct fl_error *err)
{
	const struct fl_adjustment *adjustment = &job->adjustment;
	struct fl_model_options options = options_for(job, like);

	if (adjustment->base_rows && adjustment->base_rows[input])
		options.base = adjustment->bases[adjustment->base_rows[input] - 1];
	return fl_model_open(&job->models[input], job->reduction->inputs->items[input].path,
			     &options, err);
}

static enum fl_code admit(const struct check *check, size_t input, struct fl_error *err)
{
	struct fl_reduce_job *job = check->job;

	if (!job->models[input])
		FL_TRY(open_input(job, input, check->like, err));
	return fl_reduce_input_check(&job->reduction->inputs->items[input], job->models[input],
				     err);
}

/* A checksum of what the inputs must agree on. It is never 0. */
static uint64_t checksum_of_needs(const struct fl_layout *layout,
				  const struct fl_model_options *options)
{
	uint64_t checksum = 0;

	for (size_t i = 0; i < layout->count; i++) {
		const struct fl_tensor *tensor = &layout->tensors[i];
		const int free_dimension =
			options->free_dimension ? options->free_dimension(tensor) : -1;

		if (!fl_choice_takes(options->needed, tensor->name))
			continue;
		checksum += fl_dtype_is_float(tensor->dtype) ? 0 : tensor->dtype;
		checksum = fl_checksum(tensor->name, strlen(tensor->name), checksum);
		for (int d = 0; d < (int)tensor->rank; d++)
			if (d != free_dimension)
				checksum =
					fl_checksum(&tensor->shape[d], sizeof(uint64_t), checksum);
	}
	return checksum | 1;
}

/* Store an input's checksum_of_needs. A pipe is left out, since it can be opened only once. */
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
	check->layouts[input] = checksum_of_needs(fl_model_layout(model), &options);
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
	job->reference = check.like;
	job->layout = check.like ? fl_model_layout(check.like) : NULL;
	FL_TRY(fl_adjustment_open(job, err));
	return check_all(&check, err);
}

/* Mark a tensor that is not finite, for drop_unsound to compare across inputs. An adapter's factor
 * cannot be compared, since inputs may differ in its size, so it is refused at once. */
static enum fl_code note_not_finite(void *context, const struct fl_block *block,
				    struct fl_error *err)
{
	const struct check *check = context;

	if (check->job->takes_nan || fl_block_check(block, 1, err) == FL_OK)
		return FL_OK;
	if (!check->job->plan.reduced[block->index])
		return fl_failure(err);
	__atomic_store_n(&check->not_finite[block->index], true, __ATOMIC_RELAXED);
	return FL_OK;
}

static enum fl_code read_through(const struct check *check, size_t input, struct fl_error *err)
{
	const struct fl_sweep sweep = {
		.models = &check->job->models[input],
		.n = 1,
		.wanted = check->combined,
		.threads = 1,
		.context = (void *)check,
		.visit = note_not_finite,
	};

	FL_TRY(fl_sweep(&sweep, err));
	return fl_model_verify(check->job->models[input], err);
}

/* A pass over all good inputs at once. `inputs` gives each row's number among the job's. */
struct comparison {
	struct fl_reduce_job *job;
	size_t *inputs, n;
	const struct fl_block *block;
	bool has_dropped;
};

static void drop_at_fault(void *context, struct fl_fault fault)
{
	struct comparison *comparison = context;
	struct fl_error why;

	if (fault.input == comparison->n ||
	    comparison->job->result->verdicts[comparison->inputs[fault.input]].fault)
		return;
	why.code = fl_block_fault(comparison->block, 0, &fault, &why);
	drop(comparison->job, comparison->inputs[fault.input], &why);
	comparison->has_dropped = true;
}

static enum fl_code compare_block(void *context, const struct fl_block *block, struct fl_error *err)
{
	struct comparison *comparison = context;

	comparison->block = block;
	fl_find_faults(block->tensor->dtype, block->rows,
		       comparison->n + (fl_recipe_needs_base(comparison->job->recipe) != NULL),
		       block->count, drop_at_fault, comparison);
	return FL_OK;
}

/* Only the other inputs, and the base, show whether an infinity is a mask's or a fault. */
static bool drop_unsound(struct fl_reduce_job *job, const bool *not_finite)
{
	const size_t count = job->result->count;
	struct fl_model **models = fl_alloc(count + 1, sizeof(void *));
	struct comparison comparison = { job, fl_alloc(count, sizeof(size_t)) };
	struct fl_error unused;

	for (size_t i = 0; i < count; i++)
		if (!job->result->verdicts[i].fault) {
			models[comparison.n] = job->models[i];
			comparison.inputs[comparison.n++] = i;
		}
	models[comparison.n] = job->base;

	const struct fl_sweep sweep = { .models = models,
					.n = comparison.n +
					     (fl_recipe_needs_base(job->recipe) != NULL),
					.wanted = not_finite,
					.threads = 1,
					.context = &comparison,
					.visit = compare_block };
	const bool is_done = comparison.n > 0 && fl_sweep(&sweep, &unused) == FL_OK;

	free(comparison.inputs);
	free(models);
	return is_done && comparison.has_dropped;
}

bool fl_screen_inputs(struct fl_reduce_job *job)
{
	const size_t count = job->layout->count;
	struct check check = { job, read_through, .drops_bad = true,
			       .combined = fl_alloc(count, sizeof(bool)),
			       .not_finite = fl_alloc(count, sizeof(bool)) };
	struct fl_error unused;

	for (size_t i = 0; i < count; i++)
		check.combined[i] = !job->plan.copied[i];
	check_all(&check, &unused);

	const bool has_dropped = drop_unsound(job, check.not_finite);

	free(check.combined);
	free(check.not_finite);
	return has_dropped || check.has_failed;
}

enum fl_code fl_verify_inputs(struct fl_reduce_job *job, struct fl_error *err)
{
	for (size_t i = 0; i < job->result->count; i++)
		if (!job->result->verdicts[i].fault)
			FL_TRY(fl_model_verify(job->models[i], err));
	for (size_t i = 0; i < job->adjustment.base_count; i++)
		FL_TRY(fl_model_verify(job->adjustment.bases[i], err));
	return job->base ? fl_model_verify(job->base, err) : FL_OK;
}
