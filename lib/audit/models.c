#include "audit/models.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/output.h"
#include "reduce/files.h"
#include "reduce/pack/pack.h"

/* The files of one round. The moments are NULL without an optimiser, or before its first step. */
struct round_files {
	struct fl_findings *findings;
	char *base, *result, *moments_before, *moments;
	struct fl_reduce_inputs updates;
	bool lacks_some;
};

static const char *extension_of(const struct fl_findings *findings)
{
	return fl_statement_get(&findings->plan, "extension");
}

/* Keep the first of the worst gaps: a missing file (FL_EDATA) outranks a round that cannot be
 * recomputed (FL_NO). */
static void note_gap(struct fl_findings *findings, const struct fl_error *gap)
{
	if (findings->gap.code < gap->code)
		findings->gap = *gap;
}

static enum fl_code check_file(struct round_files *files, const char *path, const char *wanted,
			       const char *what, struct fl_error *err)
{
	struct fl_findings *findings = files->findings;
	char sha256[FL_DIGEST_TEXT_SIZE];
	const enum fl_code code = path ? fl_print_sha256_path(sha256, path, err) : FL_OK;

	if (code == FL_OK && path && !fl_text_is(sha256, wanted))
		return fl_fail(err, FL_EDATA, "%s: not %s that the history names", path, what);
	if (code != FL_ENOINPUT)
		return code;
	files->lacks_some = true;
	if (fl_statement_has(&findings->entry, "kept", "yes")) {
		fl_error_set(err, FL_EDATA, "run %s: round %u: %s: it was kept, and is gone",
			     findings->run, fl_findings_round(findings), path);
		note_gap(findings, err);
	}
	return FL_OK;
}

static enum fl_code check_files(struct round_files *files, struct fl_error *err)
{
	struct fl_findings *findings = files->findings;
	const struct fl_statement *entry = &findings->entry;

	/* Unless the round was kept, only a saved result is checked. Its other files may be left
	 * from an earlier try at it. */
	if (!fl_statement_has(entry, "kept", "yes"))
		return fl_statement_has(entry, "saved", "yes") ?
			       check_file(files, files->result, fl_statement_get(entry, "result"),
					  "the result", err) :
			       FL_OK;
	FL_TRY(check_file(files, files->base, fl_statement_get(entry, "base"), "the base", err));
	FL_TRY(check_file(files, files->moments_before,
			  fl_statement_get(&findings->previous, "moments"), "the moments", err));
	for (size_t i = 0; i < findings->update_count; i++) {
		const struct fl_audited_update *update = &findings->updates[i];

		if (!update->site)
			continue;

		char *stem = fl_kept_update_stem(findings->options->out,
						 fl_findings_round(findings), update->site);
		char *pack = fl_format("%s" FL_PACK_EXTENSION, stem);
		char *path = fl_format("%s%s", stem, extension_of(findings));

		fl_reduce_inputs_add(&files->updates, access(pack, F_OK) == 0 ? pack : path,
				     update->weight);
		free(stem);
		free(pack);
		free(path);
		FL_TRY(check_file(files, files->updates.items[files->updates.count - 1].path,
				  update->sha256, "the update", err));
	}
	FL_TRY(check_file(files, files->result, fl_statement_get(entry, "result"), "the result",
			  err));
	return check_file(files, files->moments, fl_statement_get(entry, "moments"), "the moments",
			  err);
}

/* Why the round cannot be recomputed, or NULL if it can. */
static const char *obstacle(const struct round_files *files, const struct fl_recipe *recipe)
{
	const struct fl_findings *findings = files->findings;

	if (fl_statement_has(&findings->plan, "secure", "yes"))
		return "its updates were masked";
	if (*fl_statement_get(&findings->plan, "reduce"))
		return "a program of the coordinator's reduced it";
	if (*fl_statement_get(&findings->entry, "ledger") ||
	    (recipe->noise && !recipe->has_noise_seed))
		return "its noise is secret";
	if (!fl_statement_has(&findings->entry, "kept", "yes"))
		return "it ran without --keep-updates";
	if (files->updates.count < findings->update_count)
		return "a client's receipt was erased";
	return files->lacks_some ? "some of its files are gone" : NULL;
}

static enum fl_code compare(const char *path, const char *wanted, const char *what,
			    struct fl_error *err)
{
	char sha256[FL_DIGEST_TEXT_SIZE];

	FL_TRY(fl_print_sha256_path(sha256, path, err));
	return fl_text_is(sha256, wanted) ?
		       FL_OK :
		       fl_fail(err, FL_EDATA, "its updates do not give %s that its entry names",
			       what);
}

/* A site that reduces leaves out bad updates, since nobody has checked them before it. */
static enum fl_code reduce(struct round_files *files, struct fl_recipe *recipe, const char *scratch,
			   struct fl_error *err)
{
	const struct fl_findings *findings = files->findings;
	char *result = fl_format("%s/result%s", scratch, extension_of(findings));
	char *moments = files->moments ? fl_format("%s/moments.safetensors", scratch) : NULL;
	const struct fl_reduction reduction = { recipe,
						&files->updates,
						result,
						files->base,
						files->moments_before,
						moments,
						.quorum = 1,
						.round = fl_findings_round(findings),
						.output_flags = FL_OUTPUT_NO_SYNC };
	enum fl_code code = fl_remove_tree(result, err);

	recipe->skip_bad = fl_statement_has(&findings->plan, "workflow", "swarm");
	files->updates.from_records = true;
	if (code == FL_OK)
		code = fl_reduce_files(&reduction, NULL, err);
	if (code == FL_OK)
		code = compare(result, fl_statement_get(&findings->entry, "result"), "the result",
			       err);
	if (code == FL_OK && moments)
		code = compare(moments, fl_statement_get(&findings->entry, "moments"),
			       "the moments", err);
	free(result);
	free(moments);
	return code;
}

/* A cyclic round has nothing to reduce: its receipts lead from its base to its result. */
static enum fl_code recompute(struct round_files *files, char *rule, const char *scratch,
			      struct fl_error *err)
{
	struct fl_findings *findings = files->findings;
	struct fl_record fields;
	struct fl_recipe recipe;

	FL_TRY(fl_record_parse(&fields, rule, FL_FIELDS_MAX, err));
	FL_TRY(fl_recipe_from_record(&recipe, &fields, err));

	const char *why = obstacle(files, &recipe);

	if (why) {
		fl_warn(findings->options->observer, "run %s: round %u cannot be recomputed: %s",
			findings->run, fl_findings_round(findings), why);
		fl_error_set(err, FL_NO, "run %s: not every round could be recomputed",
			     findings->run);
		note_gap(findings, err);
		return FL_OK;
	}
	if (!fl_statement_has(&findings->plan, "workflow", "cyclic"))
		FL_TRY(reduce(files, &recipe, scratch, err));
	findings->recomputed++;
	return FL_OK;
}

static char *saved_moments(const char *out, const struct fl_statement *entry, uint32_t round)
{
	return *fl_statement_get(entry, "moments") ? fl_format(FL_SAVED_MOMENTS, out, round) : NULL;
}

enum fl_code fl_audit_round_files(struct fl_findings *findings, const char *scratch,
				  struct fl_error *err)
{
	const uint32_t round = fl_findings_round(findings);
	const char *out = findings->options->out, *extension = extension_of(findings);
	struct round_files files = { findings,
				     fl_format(FL_SAVED_ROUND "%s", out, round - 1, extension),
				     fl_format(FL_SAVED_ROUND "%s", out, round, extension),
				     saved_moments(out, &findings->previous, round - 1),
				     saved_moments(out, &findings->entry, round) };
	char *rule = fl_strdup(fl_statement_get(&findings->entry, "rule"));
	enum fl_code code = check_files(&files, err);

	if (code == FL_OK && scratch)
		code = recompute(&files, rule, scratch, err);
	fl_reduce_inputs_free(&files.updates);
	free(files.base);
	free(files.result);
	free(files.moments_before);
	free(files.moments);
	free(rule);
	return code == FL_OK ? FL_OK : fl_fail_at(err, "run %s: round %u", findings->run, round);
}

/* Find the latest round whose result is FOLDER/NAME.EXT. FL_NO if there is no such file. */
static enum fl_code find_round(const struct fl_findings *findings, const char *folder,
			       const char *name, uint32_t *round, struct fl_error *err)
{
	char *path = fl_format("%s/%s%s", folder, name, extension_of(findings));
	char sha256[FL_DIGEST_TEXT_SIZE];
	enum fl_code code = fl_print_sha256_path(sha256, path, err);

	*round = fl_findings_round(findings);
	while (code == FL_OK && !fl_text_is(findings->entries[*round].result, sha256))
		if (!(*round)--)
			code = fl_fail(err, FL_EDATA, "%s: not the result of any round of run %s",
				       path, findings->run);
	free(path);
	return code == FL_ENOINPUT ? FL_NO : code;
}

enum fl_code fl_audit_results(struct fl_findings *findings, const char *folder, bool is_final,
			      struct fl_error *err)
{
	uint32_t round;
	enum fl_code code = find_round(findings, folder, "last", &round, err);

	if (code > FL_NO)
		return code;
	if (is_final && (code == FL_NO || round != fl_findings_round(findings)))
		return fl_fail(err, FL_EDATA, "%s/last%s: %s of run %s", folder,
			       extension_of(findings),
			       code == FL_NO ? "it is gone, and was the result" :
					       "not the result of the last round",
			       findings->run);
	code = find_round(findings, folder, "best", &round, err);
	if (code == FL_OK && !findings->best)
		findings->best = fl_format("that of round %u", round);
	return code == FL_NO ? FL_OK : code;
}
