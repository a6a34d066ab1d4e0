#include "privacy/release.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/maths.h"
#include "base/memory.h"
#include "base/threads.h"
#include "privacy/accountant.h"
#include "privacy/gaussian.h"
#include "reduce/sweep.h"

/* Adaptive clipping is that of Andrew and others (2021), with their constants. */
#define CLIENTS_PER_DEVIATION 20
#define CLIP_RATE 0.2

enum fl_code fl_budget_check(const struct fl_budget *budget, const struct fl_recipe *recipe,
			     struct fl_error *err)
{
	const struct {
		const char *name;
		bool is_given, is_needed;
	} options[] = {
		{ "epsilon", budget->epsilon > 0, true },
		{ "delta", budget->delta > 0, true },
		{ "sample-rate", budget->sample_rate > 0 },
		{ "population", budget->population },
		{ "clip-quantile", budget->clip_quantile > 0 },
	};

	for (size_t i = 0; i < FL_COUNT(options); i++)
		if (!budget->ledger && options[i].is_given)
			return fl_fail(err, FL_EUSAGE, "--%s needs --ledger", options[i].name);
		else if (budget->ledger && options[i].is_needed && !options[i].is_given)
			return fl_fail(err, FL_EUSAGE, "--ledger needs --%s", options[i].name);
	if (!budget->ledger)
		return FL_OK;
	if (!recipe->clip)
		return fl_fail(err, FL_EUSAGE, "--ledger needs --clip");
	if (recipe->method.rule != fl_rule_named("mean"))
		return fl_fail(err, FL_EUSAGE, "--op %s does not go with --ledger",
			       recipe->method.rule->name);
	if (recipe->has_noise_seed)
		return fl_fail(err, FL_EUSAGE, "--noise-seed does not go with --ledger");
	if (fl_recipe_has(recipe, "noise") &&
	    (recipe->noise < FL_NOISE_MIN || recipe->noise > FL_NOISE_MAX))
		return fl_fail(err, FL_EUSAGE, "--noise: with --ledger it is from %g to %g",
			       FL_NOISE_MIN, FL_NOISE_MAX);
	return FL_OK;
}

/* The deviation of the noise on the count of unclipped updates, or 0 if that is not released. */
static double count_deviation(const struct fl_release *release)
{
	return release->clip_quantile ? release->expected / CLIENTS_PER_DEVIATION : 0;
}

/* Beside the count, the updates get more noise, so that both together cost what is charged. */
static double update_multiplier(const struct fl_release *release)
{
	const double noise = release->charge.noise, twice = 2 * count_deviation(release);

	return twice ? 1 / sqrt(1 / (noise * noise) - 1 / (twice * twice)) : noise;
}

enum fl_code fl_release_check(const struct fl_release *release, struct fl_error *err)
{
	if (update_multiplier(release) <= FL_NOISE_MAX &&
	    count_deviation(release) * FL_GRID_SCALE <= (double)FL_SIGMA_MAX)
		return FL_OK;
	return fl_fail(
		err, FL_EUSAGE,
		"--clip-quantile: with the noise %g, a round must expect more than %g clients and at most 20 million, not %g",
		release->charge.noise, release->charge.noise * CLIENTS_PER_DEVIATION / 2,
		release->expected);
}

struct noise {
	const struct fl_words *words;
	uint64_t sigma, count_sigma;
	struct fl_digest key;
	_Atomic uint64_t next_block;
	atomic_flag has_failed;
	struct fl_error failure;
};

/* The SHA-256 of all that decides the release, beside its charge. */
static enum fl_code identify(const struct fl_release *release, const struct noise *noise,
			     struct fl_digest *digest, struct fl_error *err)
{
	const struct fl_words *words = noise->words;
	const uint64_t end = words->count + (noise->count_sigma > 0);
	char text[FL_DIGEST_TEXT_SIZE];
	struct fl_buffer line = { 0 };
	enum fl_code code = FL_OK;

	FL_TRY(fl_sha256_path(words->base_path, digest, err));
	fl_put(&line, "occasion", release->occasion ? release->occasion : "");
	fl_put(&line, "base", fl_print_digest(text, digest));
	fl_put_real(&line, "clip", words->recipe->clip);
	fl_put_u64(&line, "sigma", noise->sigma);
	fl_put_u64(&line, "count_sigma", noise->count_sigma);
	fl_put_end(&line);
	for (size_t i = 0; i < words->layout.count; i++)
		fl_buffer_add_byte(&line, words->encoded[i] ? '1' : '0');
	fl_put_end(&line);

	EVP_MD_CTX *hash = fl_sha256_begin();
	uint64_t *values = fl_alloc(FL_WORDS_BLOCK, sizeof(*values));

	fl_sha256_add(hash, line.data, line.size);
	for (uint64_t first = 0; first < end && code == FL_OK; first += FL_WORDS_BLOCK) {
		const size_t count = FL_MIN(end - first, FL_WORDS_BLOCK);

		code = fl_words_read(words, first, count, values, err);
		fl_sha256_add(hash, values, count * sizeof(*values));
	}
	*digest = fl_sha256_end(hash);
	free(values);
	fl_buffer_free(&line);
	return code;
}

static enum fl_code add_to_blocks(struct noise *noise, uint64_t *values, struct fl_error *err)
{
	const struct fl_words *words = noise->words;

	for (uint64_t block; (block = noise->next_block++) * FL_WORDS_BLOCK < words->count;) {
		const uint64_t first = block * FL_WORDS_BLOCK;
		const size_t count = FL_MIN(words->count - first, FL_WORDS_BLOCK);

		FL_TRY(fl_words_read(words, first, count, values, err));
		fl_add_gaussian(values, count, noise->sigma, &noise->key, block);
		FL_TRY(fl_words_write(words, first, count, values, err));
	}
	return FL_OK;
}

static void add_noise(void *context, unsigned thread)
{
	struct noise *noise = context;
	uint64_t *values = fl_alloc(FL_WORDS_BLOCK, sizeof(*values));
	struct fl_error why;

	if (add_to_blocks(noise, values, &why) != FL_OK &&
	    !atomic_flag_test_and_set(&noise->has_failed))
		noise->failure = why;
	free(values);
}

/* The clip falls if more than the quantile of the updates were within it, and rises otherwise. */
static double adapt_clip(const struct fl_release *release, const struct noise *noise)
{
	uint64_t word = (uint64_t)noise->words->tail.unclipped;

	fl_add_gaussian(&word, 1, noise->count_sigma, &noise->key, UINT64_MAX);

	const double within = 0.5 + (double)(int64_t)word / FL_GRID_SCALE / release->expected;

	return noise->words->recipe->clip * fl_exp(-CLIP_RATE * (within - release->clip_quantile));
}

enum fl_code fl_release_words(struct fl_release *release, struct fl_words *words,
			      struct fl_error *err)
{
	FL_TRY(fl_release_check(release, err));

	struct noise noise = { words, (uint64_t)ceil(update_multiplier(release) * FL_GRID_SCALE),
			       (uint64_t)ceil(count_deviation(release) * FL_GRID_SCALE),
			       .has_failed = ATOMIC_FLAG_INIT };
	struct fl_digest digest;

	FL_TRY(identify(release, &noise, &digest, err));
	FL_TRY(fl_ledger_charge(release->ledger, &release->charge, &digest, &noise.key, err));
	fl_parallel((unsigned)FL_MIN(fl_default_threads(), words->count / FL_WORDS_BLOCK + 1),
		    add_noise, &noise);
	release->next_clip = noise.count_sigma ? adapt_clip(release, &noise) : words->recipe->clip;
	OPENSSL_cleanse(&noise.key, sizeof(noise.key));
	*err = noise.failure;
	return noise.failure.code;
}

/* An input is skipped only for a fault that is found before any of it is added. */
static enum fl_code add_input(struct fl_words *words, const struct fl_reduction *reduction,
			      const struct fl_reduce_input *input, struct fl_verdict *verdict,
			      struct fl_error *err)
{
	struct fl_encoding update = { .weight = 1, .terms = FL_INPUTS_MAX };
	enum fl_code code = fl_words_open_update(words, input->path, &update.model, err);

	if (code == FL_OK)
		code = fl_reduce_input_check(input, update.model, err);
	if (code == FL_OK)
		code = fl_words_measure(words, &update, err);
	if (code == FL_OK) {
		code = fl_words_add(words, &update, err);
	} else if (reduction->recipe->skip_bad) {
		verdict->fault = fl_strdup(err->message);
		fl_warn(reduction->observer, "%s; it adds zero", err->message);
		code = FL_OK;
	}
	fl_model_close(update.model);
	return code;
}

static enum fl_code release_mean(struct fl_release *release, struct fl_words *words,
				 const struct fl_reduction *reduction,
				 struct fl_reduce_result *result, struct fl_error *err)
{
	FL_TRY(fl_words_open(words, NULL, err));
	FL_TRY(fl_choice_check(&reduction->recipe->choice, &words->layout, err));
	for (size_t i = 0; i < result->count; i++) {
		FL_TRY(add_input(words, reduction, &reduction->inputs->items[i],
				 &result->verdicts[i], err));
		fl_progress(reduction->observer, "clipping", i + 1, result->count);
	}
	FL_TRY(fl_release_words(release, words, err));
	if (release->gives_change)
		return fl_words_decode_bare(words, release->expected, reduction->output,
					    &(struct fl_model_output_options){
						    words->base, .flags = reduction->output_flags },
					    &result->checksum, err);
	return fl_words_decode(words, (struct fl_decoding){ release->expected, 1 }, reduction,
			       &result->checksum, err);
}

enum fl_code fl_release_mean(struct fl_release *release, const struct fl_reduction *reduction,
			     struct fl_reduce_result *result, struct fl_error *err)
{
	const size_t count = reduction->inputs->count;
	struct fl_words words = { reduction->recipe, true, reduction->base, -1 };

	*result = (struct fl_reduce_result){ fl_alloc(count, sizeof(struct fl_verdict)), count,
					     release->expected };

	const enum fl_code code = release_mean(release, &words, reduction, result, err);

	fl_words_close(&words);
	return code;
}
