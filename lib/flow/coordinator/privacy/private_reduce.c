#include "flow/coordinator/privacy/private_reduce.h"

#include "flow/coordinator/privacy/budget.h"
#include "flow/coordinator/privacy/transcript_file.h"
#include "flow/task/boxes.h"
#include "keys/pem.h"

/* If a site revealed a wrong share, all the revealed shares are dropped from the transcript, so
 * that the run's next start can ask other sites for theirs. */
static enum fl_code unmask(struct fl_run *run, struct fl_words *words,
			   const struct fl_reduce_inputs *inputs, struct fl_error *err)
{
	struct fl_transcript *transcript = &run->transcript;
	const enum fl_code code = fl_boxes_unmask(words, inputs, transcript, err);
	struct fl_error second;

	if (code != FL_EDATA)
		return code;
	transcript->lists = FL_SECURE_REVEAL;
	for (size_t site = 0; site < transcript->plan.count; site++)
		fl_secret_free(&transcript->letters[FL_SECURE_REVEAL][site]);
	if (fl_run_store_transcript(run, &second) != FL_OK)
		fl_warn(run->observer, "%s", second.message);
	return code;
}

static enum fl_code reduce_boxes(struct fl_run *run, struct fl_words *words,
				 struct fl_release *release, const struct fl_reduction *reduction,
				 uint64_t *checksum, struct fl_error *err)
{
	struct fl_decoding decoding = { release->expected, 1 };

	FL_TRY(fl_words_open(words, NULL, err));
	FL_TRY(unmask(run, words, reduction->inputs, err));
	FL_TRY(run->ledger ? fl_release_words(release, words, err) :
			     fl_words_decoding(words, reduction->recipe, &decoding, err));
	return fl_words_decode(words, decoding, reduction, checksum, err);
}

/* An update that cannot be clipped adds zero, since a round must not fail for what one client sent.
 * But one that our store has damaged is made again, before anything is charged. */
static enum fl_code reduce_updates(struct fl_run *run, struct fl_release *release,
				   const struct fl_reduction *reduction,
				   struct fl_reduce_result *result, struct fl_error *err)
{
	struct fl_recipe recipe = *reduction->recipe;
	struct fl_reduction lenient = *reduction;

	/* Damage to the store must stop the run, and skip_bad would take it for a bad update. */
	for (size_t i = 0; i < run->view.count; i++)
		if (run->view.turns[i].outcome == FL_REPORT_OK)
			FL_TRY(fl_store_check(&run->store, &run->view.turns[i].model, err));
	recipe.skip_bad = true;
	lenient.recipe = &recipe;
	return fl_release_mean(release, &lenient, result, err);
}

enum fl_code fl_run_reduce_privately(void *context, const struct fl_reduction *reduction,
				     struct fl_reduce_result *result, struct fl_error *err)
{
	struct fl_run *run = context;
	struct fl_release release = fl_run_release(run);
	struct fl_words words = { reduction->recipe, run->ledger != NULL, reduction->base, -1 };
	enum fl_code code = fl_store_check(&run->store, &run->view.base.model, err);

	if (code == FL_OK)
		code = run->view.transcript ? reduce_boxes(run, &words, &release, reduction,
							   &result->checksum, err) :
					      reduce_updates(run, &release, reduction, result, err);
	fl_words_close(&words);
	FL_TRY(code);
	return run->ledger ? fl_run_note_release(run, &release, reduction->recipe->clip, err) :
			     FL_OK;
}
