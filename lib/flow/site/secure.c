#include "flow/site/secure.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/file.h"
#include "base/maths.h"
#include "base/memory.h"
#include "flow/task/boxes.h"
#include "flow/task/models.h"
#include "flow/task/report.h"
#include "privacy/secure_site.h"
#include "record/field.h"

#define SECRETS "secrets-"

/* Close the secrets, on failure too. */
static enum fl_code open_secrets(struct fl_secure_site *secrets, const struct fl_site *site,
				 uint64_t token, struct fl_error *err)
{
	*secrets = (struct fl_secure_site){
		fl_format("%s/" SECRETS "%016" PRIx64, site->folder.path, token), &site->client.kit,
		site->options->min_sites ? site->options->min_sites : FL_MIN_SITES
	};
	return fl_secure_site_open(secrets, err);
}

struct erasure {
	const struct fl_site *site;
	const struct fl_site_run *run;
};

/* The secrets of a run that another of its name has replaced go too. */
static enum fl_code erase_file(void *context, const char *name, const struct stat *status,
			       struct fl_error *err)
{
	const struct erasure *erasure = context;
	const struct fl_site_run *other;
	struct fl_secure_site secrets;
	uint64_t token;

	if (!fl_text_starts(name, SECRETS) || !fl_parse_checksum(name + strlen(SECRETS), &token))
		return FL_NO;
	STAILQ_FOREACH(other, &erasure->site->folder.runs, all)
		if (other != erasure->run && other->orders.token == token)
			return FL_NO;

	enum fl_code code = open_secrets(&secrets, erasure->site, token, err);

	if (code == FL_OK)
		code = fl_secure_site_erase(&secrets, err);
	fl_secure_site_close(&secrets);
	return code;
}

enum fl_code fl_site_erase_secrets(struct fl_site *site, struct fl_site_run *run,
				   struct fl_error *err)
{
	run->orders.box = (struct fl_label){ 0 };
	return fl_folder_walk(site->folder.path, erase_file, &(struct erasure){ site, run }, err);
}

/* A site that has made its box never makes another under the same keys. */
static enum fl_code repeat_box(const struct fl_site *site, char *note, struct fl_result *result,
			       struct fl_error *err)
{
	const struct fl_task_name name = result->name;
	struct fl_record record;

	FL_TRY(fl_record_parse(&record, note, FL_KEYS_MAX, err));
	FL_TRY(fl_result_parse(result, &record, err));
	result->name = name;
	if (site->ledger && !result->is_guarded)
		return fl_fail(err, FL_EDENIED, "the site made its box before it kept a budget");
	return fl_store_has(&site->folder.store, &result->model) ?
		       FL_OK :
		       fl_fail(err, FL_EDATA, "the site has lost its box");
}

static enum fl_code answer(struct fl_site *site, const struct fl_site_run *run,
			   const struct fl_task *task, struct fl_secure_site *secrets,
			   struct fl_result *result, struct fl_error *err)
{
	const struct fl_mask_plan *plan = &secrets->transcript.plan;
	char *const *letter = &secrets->letters[task->secure_step];

	FL_TRY(open_secrets(secrets, site, run->orders.token, err));
	if (!run->orders.party_count)
		return fl_fail(err, FL_EDENIED, "its orders are not sealed");
	FL_TRY(fl_secure_site_answer(secrets, task->secure_step, task->message, err));
	FL_TRY(fl_task_check_round(task, plan, err));
	if (task->secure_step != FL_SECURE_BOX) {
		result->letter = fl_strdup(*letter);
		return FL_OK;
	}
	if (*letter)
		return repeat_box(site, *letter, result, err);
	FL_TRY(fl_task_check_plan(task, &site->folder.store, plan, err));
	return FL_NO;
}

enum fl_code fl_site_answer(struct fl_site *site, const struct fl_site_run *run,
			    const struct fl_task *task, struct fl_result *result,
			    struct fl_error *err)
{
	struct fl_secure_site secrets;
	const enum fl_code code = answer(site, run, task, &secrets, result, err);

	fl_secure_site_close(&secrets);
	return code <= FL_NO ? code : fl_fail(err, code, FL_SECURE_REFUSAL "%s", err->message);
}

struct masking {
	struct fl_site *site;
	struct fl_secure_site secrets;
	struct fl_task_recipe loaded;
	struct fl_masks masks;
	struct fl_words words;
	struct fl_encoding update;
	char *base, *plain, *box;
};

static enum fl_code choose_weight(struct masking *masking, const char *report, struct fl_error *err)
{
	const double weight =
		fl_recipe_is_weighted(&masking->loaded.recipe) && !masking->words.is_on_grid ?
			fl_if_nan(fl_report_weight(report), 1) :
			1;

	if (weight != floor(weight) || weight > (double)FL_WHOLE_WEIGHT_MAX)
		return fl_fail(
			err, FL_EDATA,
			"the report: a secure sum needs a whole weight of at most 2^44, not %g",
			weight);
	masking->update.weight = (uint64_t)weight;
	return FL_OK;
}

static enum fl_code write_box(struct masking *masking, struct fl_result *result,
			      struct fl_error *err)
{
	const struct fl_mask_plan *plan = &masking->secrets.transcript.plan;
	struct fl_words *words = &masking->words;
	struct fl_encoding *update = &masking->update;
	uint64_t checksum;

	*words = (struct fl_words){
		&masking->loaded.recipe, fl_field_yes(&plan->head, "grid"), masking->base,
		open(masking->box, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666), masking->box
	};
	if (words->fd < 0)
		return fl_fail_errno(err, "%s", masking->box);
	if (words->is_on_grid && !words->recipe->clip)
		return fl_fail(err, FL_EDATA, "the plan asks for a budget's grid, but has no clip");
	*update = (struct fl_encoding){ .terms = plan->count, .masks = &masking->masks };
	FL_TRY(choose_weight(masking, result->report, err));
	FL_TRY(fl_secure_site_add_masks(&masking->secrets, &masking->masks, err));
	FL_TRY(fl_words_open(words, NULL, err));
	FL_TRY(fl_words_open_update(words, masking->plain, &update->model, err));
	FL_TRY(fl_words_measure(words, update, err));
	FL_TRY(fl_words_add(words, update, err));
	FL_TRY(fl_flush(words->fd, words->name, false, err));
	FL_TRY(fl_checksum_fd(words->fd, words->name, &checksum, err));
	result->model = fl_label_of(checksum, 0, FL_BOX_EXTENSION);
	return FL_OK;
}

/* The box is synced even under --no-sync, as all that the secrets name must be. The secrets are
 * checked again, since another task may have changed them while the trainer worked. */
static enum fl_code mask(struct masking *masking, const struct fl_task *task,
			 struct fl_result *result, struct fl_error *err)
{
	const struct fl_store store = { masking->site->folder.store.folder };
	struct fl_secure_site *secrets = &masking->secrets;
	struct fl_buffer note = { 0 };

	FL_TRY(open_secrets(secrets, masking->site, task->token, err));
	if (!fl_text_is(secrets->messages[FL_SECURE_BOX], task->message) ||
	    secrets->letters[FL_SECURE_BOX])
		return fl_fail(err, FL_EDENIED, FL_SECURE_REFUSAL "the site's keys have changed");
	FL_TRY(fl_task_recipe_load(&masking->loaded, task, err));
	FL_TRY(write_box(masking, result, err));
	FL_TRY(fl_store_adopt(&store, masking->box, &result->model, err));
	FL_TRY(fl_store_sync(&store, err));
	fl_result_put(&note, result);

	const enum fl_code code = fl_secure_site_note_box(secrets, note.data, err);

	fl_buffer_free(&note);
	return code;
}

enum fl_code fl_site_mask(struct fl_site *site, const struct fl_task *task,
			  struct fl_result *result, struct fl_error *err)
{
	const struct fl_store *store = &site->folder.store;
	struct masking masking = { site, .words.fd = -1,
				   .base = fl_store_path(store, &task->inputs[0].model),
				   .plain = fl_store_path(store, &result->model),
				   .box = fl_format("%s/.box.part", store->folder) };
	const enum fl_code code = mask(&masking, task, result, err);

	if (code != FL_OK)
		fl_rename_place(err, masking.plain, "FL_OUTPUT");
	fl_model_close(masking.update.model);
	fl_close(&masking.words.fd);
	fl_words_close(&masking.words);
	fl_masks_free(&masking.masks);
	fl_secure_site_close(&masking.secrets);
	free(masking.loaded.text);
	free(masking.base);
	free(masking.plain);
	free(masking.box);
	return code;
}
